//! Describes a thread when it is first sampled.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::host::System;
use super::interner::Interner;
use super::program::Process;
use crate::model::{RawSample, Thread, ThreadId, Truncation, UserStack, until_nul};
use crate::sys::cgroup::container_id;
use crate::sys::worker::{Caller, Calls, Lane, Pending};

/// Beyond this many we start afresh.
const MAX_CGROUPS: usize = 10_000;

pub struct ThreadDescriber {
    system: Arc<dyn System>,
    /// Their paths, by id. Empty if unknown.
    cgroups: FxHashMap<u64, Arc<str>>,
    pub searches: Calls<u64, Option<Arc<str>>>,
}

impl ThreadDescriber {
    pub fn new(system: Arc<dyn System>, caller: Caller) -> Self {
        Self { system, cgroups: FxHashMap::default(), searches: Calls::new(caller) }
    }

    #[cold]
    pub fn describe(
        &mut self,
        sample: &RawSample<'_>,
        process: &mut Process,
        interner: &mut Interner,
    ) -> Result<ThreadId, Pending> {
        let cgroup = self.cgroup(sample.cgroup, sample.pid)?;
        let name: Arc<str> = String::from_utf8_lossy(until_nul(&sample.comm)).into();
        if matches!(sample.user, UserStack::Missing(Truncation::Unsupported)) {
            interner.note(format!("{name} has no user frames: 32-bit Arm code cannot be unwound"));
        }
        let is_main = sample.tid == sample.pid || process.name.is_empty();
        let id = interner.thread(Thread {
            pid: sample.pid,
            tid: sample.tid,
            process: if is_main { name.clone() } else { process.name.clone() },
            name,
            executable: process.executable.clone().unwrap_or_default(),
            container: container_id(&cgroup).unwrap_or_default().into(),
            cgroup,
        });
        process.state.threads.insert(sample, id);
        Ok(id)
    }

    fn cgroup(&mut self, id: u64, pid: u32) -> Result<Arc<str>, Pending> {
        if let Some(path) = self.cgroups.get(&id) {
            return Ok(path.clone());
        }
        let system = self.system.clone();
        let path = match self.searches.get(id, Lane::Cgroups, move || system.cgroup(id, pid)) {
            Ok(path) => path.unwrap_or_default(),
            Err(unready) => return unready.give_up().map(|()| Arc::default()),
        };
        if self.cgroups.len() >= MAX_CGROUPS {
            self.cgroups.clear();
        }
        Ok(self.cgroups.entry(id).or_insert(path).clone())
    }
}
