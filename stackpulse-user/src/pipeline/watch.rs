//! One subject of one process, which a worker reads again and again.

use std::sync::Arc;

use super::host::System;
use crate::model::Sample;
use crate::runtime::target::Target;
use crate::runtime::watcher::{Reading, Subject, Watcher};
use crate::sys::clock;
use crate::sys::worker::{Caller, ClosedByWorker, Lane, Offloaded, Unready};

/// Roughly what it takes to wake this thread and a worker, which neither's own timing includes.
const HANDOVER_NS: u64 = 40_000;

pub struct Watch {
    pub subject: Subject,
    /// The index of its runtime.
    pub runtime: usize,
    pub due_ns: u64,
    /// The time up to which its samples account for the process.
    pub covered_ns: u64,
    /// The samples of the last reading, each with how many it stands for as its weight.
    pub last: Vec<Sample>,
    pub was_read: bool,
    pub has_found: bool,
    /// The CPU time of the last two readings.
    costs_ns: [u64; 2],
    reader: Offloaded<Reader>,
}

/// What goes to the worker.
struct Reader {
    watcher: Box<dyn Watcher>,
    target: Option<ClosedByWorker<Arc<dyn Target>>>,
    done: Option<Done>,
}

pub struct Done {
    pub reading: Reading,
    /// When it began.
    pub time_ns: u64,
    pub cost_ns: u64,
}

impl Watch {
    pub fn new(
        subject: Subject,
        (runtime, watcher): (usize, Box<dyn Watcher>),
        pid: u32,
        since_ns: u64,
        caller: &Caller,
    ) -> Self {
        let reader = Reader { watcher, target: None, done: None };
        let reader = Offloaded::new(reader, caller.clone(), Lane::Process(pid));
        Self {
            subject,
            runtime,
            due_ns: since_ns,
            covered_ns: since_ns,
            last: Vec::new(),
            was_read: false,
            has_found: false,
            costs_ns: [0; 2],
            reader,
        }
    }

    /// What a reading costs. A single costly one has only filled caches.
    pub fn cost_ns(&self) -> u64 {
        self.costs_ns[0].min(self.costs_ns[1])
    }

    /// The reading that is in hand, or else a new one. It stays in hand until [`Self::finish`].
    /// `tid` is a living thread.
    pub fn reading(
        &mut self,
        system: &Arc<dyn System>,
        pid: u32,
        tid: u32,
    ) -> Result<&Done, Unready> {
        if self.reader.get()?.done.is_none() {
            let system = system.clone();
            self.reader.run(move |reader| reader.read(&*system, pid, tid))?;
        }
        self.reader.get()?.done.as_ref().ok_or(Unready::Stalled)
    }

    /// `cost_ns` is what it took to make samples of it.
    pub fn finish(&mut self, cost_ns: u64) -> Option<Done> {
        let done = self.reader.get().ok()?.done.take()?;
        self.costs_ns = [self.costs_ns[1], done.cost_ns + cost_ns + HANDOVER_NS];
        Some(done)
    }
}

impl Reader {
    fn read(&mut self, system: &dyn System, pid: u32, tid: u32) {
        let (time_ns, start_ns) = (clock::monotonic(), clock::thread_cpu());
        if self.target.is_none() {
            self.target = system.target(pid, tid).ok().map(Into::into);
        }
        let reading = self.target.as_deref().map(|target| self.watcher.read(&**target));
        let cost_ns = clock::thread_cpu() - start_ns;
        self.done = Some(Done { reading: reading.unwrap_or_default(), time_ns, cost_ns });
    }
}
