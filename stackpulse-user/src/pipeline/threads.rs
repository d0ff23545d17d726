//! The ids under which a process's threads are recorded.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::model::{RawSample, ThreadId};

/// Threads that are sampled after their exit come back here, so the map is emptied now and then.
const MAX_EXITS: u32 = 10_000;
/// How long a runtime's name for a thread is trusted. A new thread often gets its name a little
/// after its start, so the time grows with the thread's age.
const MIN_TRUST_NS: u64 = 5_000_000;
const MAX_TRUST_NS: u64 = 1_000_000_000;

#[derive(Default)]
pub struct Threads {
    known: FxHashMap<u32, Known>,
    exits: u32,
    /// Those that stand for tasks, by their names.
    pub for_tasks: FxHashMap<Arc<str>, ThreadId>,
}

/// A thread's id, and what that was made from.
struct Known {
    id: ThreadId,
    comm: [u8; 16],
    cgroup: u64,
    runtime_name: Option<Arc<str>>,
    since_ns: u64,
    /// When to ask its runtime again.
    until_ns: u64,
}

impl Known {
    fn fits(&self, sample: &RawSample<'_>) -> bool {
        (self.comm, self.cgroup) == (sample.comm, sample.cgroup)
    }
}

fn trusted_until(since_ns: u64, now_ns: u64) -> u64 {
    now_ns.saturating_add(now_ns.saturating_sub(since_ns).clamp(MIN_TRUST_NS, MAX_TRUST_NS))
}

impl Threads {
    pub fn get(&self, sample: &RawSample<'_>) -> Option<ThreadId> {
        let known = self.known.get(&sample.tid)?;
        (known.fits(sample) && sample.time_ns < known.until_ns).then_some(known.id)
    }

    /// The thread's id, if that holds with what its runtime now says. A runtime forgets a thread
    /// that has ended, so `None` changes no name, and is filled with the last one.
    pub fn renew(
        &mut self,
        sample: &RawSample<'_>,
        runtime_name: &mut Option<Arc<str>>,
    ) -> Option<ThreadId> {
        let known = self.known.get_mut(&sample.tid).filter(|known| known.fits(sample))?;
        *runtime_name = runtime_name.take().or_else(|| known.runtime_name.clone());
        (known.runtime_name == *runtime_name).then(|| {
            known.until_ns = trusted_until(known.since_ns, sample.time_ns);
            known.id
        })
    }

    pub fn insert(&mut self, sample: &RawSample<'_>, runtime_name: Option<Arc<str>>, id: ThreadId) {
        let RawSample { comm, cgroup, time_ns, tid, .. } = *sample;
        // A thread that is renamed for each request is not asked more often for that.
        let since_ns = self.known.get(&tid).map_or(time_ns, |known| known.since_ns);
        let until_ns = trusted_until(since_ns, time_ns);
        self.known.insert(tid, Known { id, comm, cgroup, runtime_name, since_ns, until_ns });
    }

    pub fn exit(&mut self, tid: u32) {
        self.known.remove(&tid);
        self.exits += 1;
        if self.exits > MAX_EXITS {
            *self = Self::default();
        }
    }
}
