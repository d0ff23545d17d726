//! What only a process's memory tells of a wait: the lock's owner, and a runtime's name for it.
//!
//! That memory is read long after most waits are over. So a worker looks at the threads that have
//! waited lately, and notes when. What it saw goes only to a wait that was in progress just then.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::model::{Gil, LabelSet, Occasion, State, Times, lock};
use crate::pipeline::host::System;
use crate::pipeline::module::Content;
use crate::pipeline::program::Process;
use crate::runtime::interface::LockReader;
use crate::runtime::locks::{Inspector, Postgres, Sighting};
use crate::sys::clock;
use crate::sys::worker::{Caller, Lane, Offloaded, Pending, Unready};

/// The least time between two rounds.
const ROUND_NS: u64 = 100_000_000;
/// A round looks at this many threads. The others stay due.
const MAX_PER_ROUND: usize = 256;
/// The last round looks at this many, due or not.
const MAX_IN_LAST_ROUND: usize = 4096;
/// A native lock's owner matters only to a wait that may never end.
const LONG_WAIT_NS: u64 = 50_000_000;

pub struct Owners {
    system: Arc<dyn System>,
    caller: Caller,
    processes: FxHashMap<u32, Watched>,
    postgres: Option<Arc<Postgres>>,
    round_ns: u64,
}

struct Watched {
    threads: FxHashMap<u32, Waiter>,
    runtime: Option<Arc<dyn LockReader>>,
    inspection: Offloaded<Inspection>,
}

#[derive(Default)]
struct Inspection {
    inspector: Option<Inspector>,
    sightings: Vec<Sighting>,
}

#[derive(Default)]
struct Waiter {
    /// Those of the last wait with a stack.
    labels: LabelSet,
    /// Of the last wait that made it due.
    since_ns: u64,
    is_due: bool,
    /// The latest first. The thread may have gone on to another wait before its report of the last is read.
    sightings: [Option<Sighting>; 2],
}

impl Owners {
    pub fn new(system: Arc<dyn System>, caller: Caller) -> Self {
        Self { system, caller, processes: FxHashMap::default(), postgres: None, round_ns: 0 }
    }

    fn watched(&mut self, pid: u32) -> &mut Watched {
        self.processes.entry(pid).or_insert_with(|| Watched {
            threads: FxHashMap::default(),
            runtime: None,
            inspection: Offloaded::new(
                Inspection::default(),
                self.caller.clone(),
                Lane::Process(pid),
            ),
        })
    }

    /// Notes the labels of the wait that the thread's next report is about.
    pub fn begin(&mut self, pid: u32, tid: u32, labels: Option<&LabelSet>, gil: Option<Gil>) {
        let labels = labels.cloned().unwrap_or_default();
        let labels = gil.map(|it| labels.with(Gil::LABEL, it.name())).unwrap_or(labels);
        self.watched(pid).threads.entry(tid).or_default().labels = labels;
    }

    /// Returns the labels of the reported wait, if it was looked at.
    pub fn report(&mut self, times: &Times, process: &Process) -> Option<LabelSet> {
        if times.occasion == Occasion::End {
            let threads = &mut self.processes.get_mut(&times.pid)?.threads;
            threads.remove(&times.tid);
            threads.is_empty().then(|| self.forget(times.pid));
            return None;
        }
        if self.watched(times.pid).runtime.is_none() {
            let runtime = process.state.runtimes.lock_reader().or_else(|| self.postgres(process));
            self.watched(times.pid).runtime = runtime;
        }
        let watched = self.watched(times.pid);
        watched.collect();
        let waiter = watched.threads.entry(times.tid).or_default();
        let wait = times.wait.filter(|it| it.state == State::Sleeping)?;
        let is_new = std::mem::replace(&mut waiter.since_ns, wait.since_ns) != wait.since_ns;
        let is_long = wait.futex.is_some() && wait.spent[0] >= LONG_WAIT_NS;
        let is_during = |it: &&Sighting| {
            wait.since_ns <= it.during_ns[0] && it.during_ns[1] - wait.since_ns <= wait.spent[0]
        };
        let sighting = waiter.sightings.iter().flatten().find(is_during);
        let seen = sighting.and_then(|it| it.lock.as_ref());
        // A lock can change hands while a thread waits for it.
        waiter.is_due |= match sighting {
            Some(_) => seen.is_some_and(|it| it.owner.is_some()),
            None => is_long || (is_new && watched.runtime.is_some()),
        };
        sighting?;
        let name = seen.and_then(|it| Some((lock::NAME, it.name.clone()?)));
        let owner = seen.and_then(|it| Some((lock::OWNER, it.owner?.to_string())));
        Some(
            name.into_iter()
                .chain(owner)
                .fold(waiter.labels.clone(), |all, (key, value)| all.with(key, &value)),
        )
    }

    fn postgres(&mut self, process: &Process) -> Option<Arc<dyn LockReader>> {
        let path = process.executable.as_deref().filter(|it| it.ends_with(Postgres::PROGRAM))?;
        let (elf, bias) = process.mappings.contents().find_map(|content| match content {
            Content::File { module, bias } if module.region.path.as_os_str() == path => {
                Some((module.loaded.file.elf.clone()?, *bias))
            }
            _ => None,
        })?;
        self.postgres.take_if(|known| !known.is(&elf, bias));
        Some(self.postgres.get_or_insert_with(|| Arc::new(Postgres::new(elf, bias))).clone())
    }

    /// The process has ended, or runs another program.
    pub fn forget(&mut self, pid: u32) {
        self.processes.remove(&pid);
    }

    /// Keeps the processes that are `known`. The report of a thread's end can be lost.
    pub fn sweep(&mut self, known: impl Fn(u32) -> bool) {
        self.processes.retain(|&pid, _| known(pid));
    }

    /// Has workers look at the threads that are due, if it is time.
    pub fn look(&mut self) {
        if self.processes.is_empty() {
            return;
        }
        let now_ns = clock::monotonic();
        if now_ns >= self.round_ns + ROUND_NS {
            self.round_ns = now_ns;
            self.start_round(MAX_PER_ROUND, |it| it.is_due);
        }
    }

    /// The recording is about to end, and a deadlock may have come since the last reports.
    pub fn look_at_all(&mut self) {
        self.start_round(MAX_IN_LAST_ROUND, |_| true);
    }

    fn start_round(&mut self, mut room: usize, is_wanted: impl Fn(&Waiter) -> bool) {
        for (&pid, watched) in &mut self.processes {
            if !watched.collect() {
                continue;
            }
            let wanted = watched.threads.iter_mut().filter(|it| is_wanted(it.1)).take(room);
            let wanted = wanted.map(|(&tid, waiter)| {
                waiter.is_due = false;
                tid
            });
            let wanted: Vec<u32> = wanted.collect();
            let Some(&first) = wanted.first() else { continue };
            room -= wanted.len();
            let threads: Vec<u32> = watched.threads.keys().copied().collect();
            let (system, runtime) = (self.system.clone(), watched.runtime.clone());
            // What is not done at once is collected later.
            let _ = watched.inspection.run(move |Inspection { inspector, sightings }| {
                if inspector.is_none() {
                    *inspector = system.target(pid, first).ok().map(|it| Inspector::new(pid, it));
                }
                let seen =
                    inspector.as_mut().map(|it| it.look(&wanted, &threads, runtime.as_deref()));
                *sightings = seen.unwrap_or_default();
            });
        }
    }

    /// `Pending` while one is still looking, unless it has stalled.
    pub fn await_workers(&mut self) -> Result<(), Pending> {
        self.processes
            .values_mut()
            .try_for_each(|it| it.inspection.get().map(drop).or_else(Unready::give_up))
    }
}

impl Watched {
    /// Takes what a worker has seen. Returns whether none is at work.
    fn collect(&mut self) -> bool {
        let Ok(inspection) = self.inspection.get() else { return false };
        for sighting in inspection.sightings.drain(..) {
            if let Some(waiter) = self.threads.get_mut(&sighting.tid) {
                waiter.sightings = [Some(sighting), waiter.sightings[0].take()];
            }
        }
        true
    }
}
