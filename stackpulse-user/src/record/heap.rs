//! What `--mode heap` needs of a recording.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::{Error, Options, Target, expected_runtimes};
use crate::model::Stream;
use crate::probe::heap::{AllocatorFinder, Preload, Search};
use crate::source::bpf::triggers::heap::{Allocations, OperandTable};
use crate::symbolize::DebugFiles;
use crate::sys::procfs;

const MAX_OVERHEAD: f64 = 0.05;

/// What is settled when it is first asked, and then holds for each spool of the recording.
#[derive(Clone, Debug, Default)]
pub struct HeapState {
    is_java: OnceLock<bool>,
    preload: OnceLock<Arc<Preload>>,
}

impl Options {
    /// `stream`, and after `allocated` also `live`, where that can be true.
    pub(super) fn with_live(&self, stream: Stream) -> impl Iterator<Item = Stream> + use<> {
        let has_live = stream.name == Stream::ALLOCATED && !self.is_java();
        let live = has_live.then(|| Stream::live(stream.period));
        [stream].into_iter().chain(live)
    }

    /// Whether the target is nothing but JVMs, of whose objects none is seen to be freed.
    fn is_java(&self) -> bool {
        let is = |name: &str, path: &Path| path.file_name() == Some(OsStr::new(name));
        *self.heap.is_java.get_or_init(|| match &self.target {
            Target::Command { words, .. } => {
                words.first().is_some_and(|it| is("java", it.as_ref()))
            }
            Target::Processes(pids) => pids.iter().all(|&pid| {
                let regions = procfs::regions(pid).ok().flatten().unwrap_or_default();
                regions.iter().any(|region| is("libjvm.so", &region.path))
            }),
            Target::Cgroup(_) | Target::All => false,
        })
    }

    pub(super) fn allocations(&self) -> Result<Allocations, Error> {
        let search = match self.target {
            _ if self.is_java() => Search::Java(self.launched_program().and_then(jvm_of)),
            Target::Command { .. } => {
                let failed = |error| Error::system("write the library for --mode heap", error);
                let preload = Preload::write().map_err(failed)?;
                Search::Launched(self.heap.preload.get_or_init(|| preload.into()).path())
            }
            Target::Processes(_) => Search::Attached,
            Target::Cgroup(_) | Target::All => Search::Everything,
        };
        // A command's first moments, and its one large block, are left to chance only on request.
        let may_pause =
            self.max_overhead.is_some() || matches!(search, Search::Attached | Search::Everything);
        let operands = Arc::<OperandTable>::default();
        let debug_files = DebugFiles::new(&self.symbols.symbol_dirs).into();
        let finder = Arc::new(AllocatorFinder { search, operands: operands.clone(), debug_files });
        Ok(Allocations {
            finder,
            operands,
            max_overhead: self.max_overhead.unwrap_or(MAX_OVERHEAD),
            may_pause,
        })
    }

    /// The library that the command must load, once there are [`Self::allocations`].
    pub(super) fn preload(&self) -> Option<&Preload> {
        self.heap.preload.get().map(Arc::as_ref)
    }
}

/// The `libjvm.so` that a launcher will most likely load.
fn jvm_of(java: &Path) -> Option<PathBuf> {
    // JDK 8 has a folder for each architecture.
    const FOLDERS: [&str; 5] =
        ["lib", "jre/lib/amd64", "jre/lib/aarch64", "lib/amd64", "lib/aarch64"];
    let java = expected_runtimes::find(java.as_os_str())?.canonicalize().ok()?;
    let home = java.parent()?.parent()?;
    FOLDERS.iter().map(|folder| home.join(folder).join("server/libjvm.so")).find(|it| it.exists())
}
