//! Tells BPF which processes have a language runtime.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use aya::maps::{HashMap, MapData};
use stackpulse_common::runtime::{MAX_PROCESSES, Runtime};

use super::loader::cause;
use super::samplers::Samplers;
use crate::sys::shared::LazyShared;

pub struct Runtimes {
    by_pid: HashMap<MapData, u32, [u8; size_of::<Runtime>()]>,
    samplers: Arc<Samplers>,
    refused: Arc<AtomicU64>,
}

impl Runtimes {
    pub(super) fn new(
        by_pid: HashMap<MapData, u32, [u8; size_of::<Runtime>()]>,
        samplers: Arc<Samplers>,
    ) -> (Self, RuntimeNotes) {
        let notes = RuntimeNotes { samplers: samplers.clone(), refused: Arc::default(), told: 0 };
        (Self { by_pid, samplers, refused: notes.refused.clone() }, notes)
    }

    /// The memory of a runtime's own BPF array, such as `PYTHON_MEMO`.
    pub fn mapped(&self, name: &str) -> Option<Arc<LazyShared>> {
        self.samplers.array(name)
    }

    /// Says what BPF must collect for a process, and has the code for that loaded. Never blocks.
    ///
    /// It fails if the table is full. The process is then sampled like a native one, which the
    /// capture tells its consumer in a note.
    pub fn set(&mut self, pid: u32, runtime: Option<&Runtime>) -> io::Result<()> {
        let Some(&runtime) = runtime else {
            return match self.by_pid.remove(&pid).map_err(cause) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
                result => result,
            };
        };
        let bytes: [u8; size_of::<Runtime>()] = bytemuck::cast(runtime);
        let result = self.by_pid.insert(pid, bytes, 0).map_err(cause);
        self.refused.fetch_add(result.is_err().into(), Relaxed);
        self.samplers.want(runtime.kinds);
        result
    }
}

/// What the user must hear of runtimes that BPF cannot serve.
pub struct RuntimeNotes {
    samplers: Arc<Samplers>,
    refused: Arc<AtomicU64>,
    /// The count of refusals in the last note.
    told: u64,
}

impl RuntimeNotes {
    /// The new ones. Refusals are told when their count has grown tenfold, and in full at the end.
    pub fn take(&mut self, is_last: bool) -> impl Iterator<Item = String> + use<> {
        let count = self.refused.load(Relaxed);
        let refusals = (count > self.told && (is_last || count >= 10 * self.told)).then(|| {
            self.told = count;
            format!(
                "BPF follows the runtimes of {MAX_PROCESSES} processes at once, and has had no room \
                 for {count} more, which it samples as native ones; record fewer processes"
            )
        });
        let failure = self.samplers.take_failure().map(|error| {
            format!("the stacks of a new language runtime stay marked not-recorded: {error}")
        });
        refusals.into_iter().chain(failure)
    }
}
