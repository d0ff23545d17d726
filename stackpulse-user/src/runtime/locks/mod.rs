//! Asks a process which locks its threads wait for at this moment, and who holds those. All of it
//! reads the target, and so is for workers only.

mod postgres;
mod pthread;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::interface::{AwaitedLock, LockReader};
use super::memory::Memory;
use super::target::Target;
use crate::sys::clock;
pub use postgres::Postgres;

/// What a thread waited for, if anything that can be told, between two times of the events' clock.
pub struct Sighting {
    pub tid: u32,
    pub during_ns: [u64; 2],
    /// Its owner has the id that we know it by.
    pub lock: Option<AwaitedLock>,
}

/// Reads one process.
pub struct Inspector {
    pid: u32,
    target: Arc<dyn Target>,
    /// For each thread, its id in the process's own namespace.
    own_tids: FxHashMap<u32, Option<u32>>,
}

impl Inspector {
    pub fn new(pid: u32, target: Arc<dyn Target>) -> Self {
        Self { pid, target, own_tids: FxHashMap::default() }
    }

    /// Looks at the `wanted` ones among all the `threads` that are known.
    pub fn look(
        &mut self,
        wanted: &[u32],
        threads: &[u32],
        runtime: Option<&dyn LockReader>,
    ) -> Vec<Sighting> {
        let (target, known) = (&*self.target, std::mem::take(&mut self.own_tids));
        let is_nested = target.own_pid() != self.pid;
        let own_tid = |tid| if is_nested { target.own_tid(tid) } else { Some(tid) };
        let own_tids =
            threads.iter().map(|&it| (it, known.get(&it).copied().unwrap_or_else(|| own_tid(it))));
        self.own_tids = own_tids.collect();
        let ours: FxHashMap<u32, u32> =
            self.own_tids.iter().filter_map(|(&tid, &own)| Some((own?, tid))).collect();

        let of_runtime = runtime.and_then(|it| it.open(target));
        let sight = |&tid: &u32| {
            let (start_ns, own) = (clock::monotonic(), (*self.own_tids.get(&tid)?)?);
            let of_glibc = || pthread::awaited(target.futex_of(tid)?, &Memory::new(target));
            let lock = of_runtime.as_ref().and_then(|read| read(own)).or_else(of_glibc);
            let lock = lock.map(|it| AwaitedLock {
                owner: it.owner.and_then(|own| ours.get(&own).copied()),
                ..it
            });
            Some(Sighting { tid, during_ns: [start_ns, clock::monotonic()], lock })
        };
        wanted.iter().filter_map(sight).collect()
    }
}
