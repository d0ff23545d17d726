//! The ids under which a process's threads are recorded.

use rustc_hash::FxHashMap;

use crate::model::{RawSample, ThreadId};

/// Threads that are sampled after their exit come back here, so the map is emptied now and then.
const MAX_EXITS: u32 = 10_000;

#[derive(Default)]
pub struct Threads {
    /// The name and the cgroup for which each id was made.
    ids: FxHashMap<u32, ([u8; 16], u64, ThreadId)>,
    exits: u32,
}

impl Threads {
    pub fn get(&self, sample: &RawSample<'_>) -> Option<ThreadId> {
        let &(comm, cgroup, id) = self.ids.get(&sample.tid)?;
        ((comm, cgroup) == (sample.comm, sample.cgroup)).then_some(id)
    }

    pub fn insert(&mut self, sample: &RawSample<'_>, id: ThreadId) {
        self.ids.insert(sample.tid, (sample.comm, sample.cgroup, id));
    }

    pub fn exit(&mut self, tid: u32) {
        self.ids.remove(&tid);
        self.exits += 1;
        if self.exits > MAX_EXITS {
            *self = Self::default();
        }
    }
}
