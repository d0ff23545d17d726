//! From events and raw samples to batches, on the thread that drains the rings.
//!
//! ```text
//! Source -> Pipeline -> Processor -> Output -> the writer's thread -> Sink
//!             |  ^        |  ^          `----> the namer's thread --^
//!             v  |        v  |
//!            Backlog     workers: files, /proc, a target's memory
//! ```
//!
//! Nothing here reads a target or waits for the output. When a process needs something that a worker
//! has yet to bring, its events and samples wait in the [`Backlog`], and other processes' go on.

mod adoption;
mod allocation;
mod backlog;
mod cgroups;
mod code_map;
mod containers;
mod file_quota;
mod heap_sites;
mod holdings;
pub mod host;
mod intake;
mod interner;
mod kernel;
mod label_limits;
mod loader;
mod locks;
mod mapper;
mod memory_events;
mod memory_sink;
mod module;
mod modules;
mod moved_code;
#[cfg(test)]
mod mutations;
mod naming;
mod output;
mod parked_sample;
mod poller;
mod processor;
mod program;
#[cfg(all(test, target_arch = "x86_64"))]
mod replay;
mod residency;
mod resources;
mod rule_cache;
mod selection;
mod sink;
mod slow_calls;
mod streams;
mod thread_describer;
mod thread_time;
mod threads;
mod tracker;
mod unwinder;
mod wakers;
mod watch;
mod without_bpf;

use std::sync::Arc;
use std::time::Duration;

pub use interner::Requests;
pub use memory_sink::MemorySink;
pub use output::Output;
pub use processor::Progress;
pub use selection::Selection;
pub use sink::{Mark, Sink};
pub use slow_calls::SlowCalls;
pub use streams::{Route, Streams};

use crate::model::{Batch, PeriodChange, Tables};
use crate::runtime::watcher::Subject;
use crate::symbolize::DebugFiles;
use crate::symbolize::kernel::KernelLayout;
use crate::sys::worker::{Caller, Pending};
use backlog::{Backlog, Item};
use host::Host;
use poller::Poller;
use processor::Processor;
use residency::Residency;

/// How soon we ask again for what a worker has yet to bring.
const RETRY: Duration = Duration::from_millis(2);

pub struct Pipeline<H> {
    /// A child of ours that has yet to run its command. Its samples until then are of our code.
    pub launching: Option<u32>,
    /// The output can take no more, so samples are only counted.
    pub is_discarding: bool,
    pub slow_calls: Option<SlowCalls>,
    processor: Processor<H>,
    backlog: Backlog,
    poller: Poller,
    caller: Caller,
}

impl<H: Host> Pipeline<H> {
    pub fn new(
        host: H,
        kernel: KernelLayout,
        debug_files: Arc<DebugFiles>,
        streams: Streams,
    ) -> Self {
        let caller = Caller::new(host.workers());
        let processor = Processor::new(host, &caller, kernel, debug_files, streams);
        Self {
            launching: None,
            is_discarding: false,
            slow_calls: None,
            processor,
            backlog: Backlog::default(),
            poller: Poller::default(),
            caller,
        }
    }

    /// The events' time at which the recording starts.
    pub fn start_ns(&self) -> u64 {
        self.processor.start_ns
    }

    pub fn start_at(&mut self, time_ns: u64) {
        self.processor.start_ns = time_ns;
    }

    /// Waits are cut at this time of the events. The last scan, which follows, gets their locks' owners.
    pub fn stop_at(&mut self, time_ns: u64) {
        self.processor.streams.stop_at(time_ns.saturating_sub(self.processor.start_ns));
        if self.processor.selection.wakers {
            self.wait_for(|it| it.resume().and_then(|()| it.processor.owners.await_workers()));
            self.processor.owners.look_at_all();
            self.wait_for(|it| it.processor.owners.await_workers());
        }
    }

    pub fn select(&mut self, selection: Selection) {
        self.processor.threads.keeps_commands = selection.command_lines;
        self.processor.streams.select(&selection);
        self.processor.selection = selection;
    }

    /// Has [`Self::poll`] read these in each process that has them. `period_ns` is the timer's.
    pub fn watch(&mut self, subjects: Vec<Subject>, period_ns: u64) {
        (self.poller.subjects, self.poller.period_ns) = (subjects, period_ns);
    }

    /// Returns when it should be called again at the latest.
    pub fn poll(&mut self) -> Option<u64> {
        let is_waiting = |pid| self.is_discarding || self.backlog.queue_of(pid).is_some();
        self.poller.poll(&mut self.processor, &self.caller, is_waiting)
    }

    pub fn progress(&self) -> Progress {
        self.processor.progress
    }

    pub fn knows(&self, pid: u32) -> bool {
        self.processor.tracker.knows(pid)
    }

    pub fn note(&mut self, note: String) {
        self.processor.interner.note_on_recording(note);
    }

    /// Starts to follow processes that are already running.
    pub fn attach(&mut self, pids: impl IntoIterator<Item = u32>) {
        for pid in pids {
            self.caller.renew_allowance();
            self.processor.tracker.attach(0, pid);
        }
    }

    /// Waits until those are scanned or have stalled. Returns the ones that we may not read.
    pub fn await_attached(&mut self) -> Vec<u32> {
        self.wait_for(|pipeline| pipeline.processor.tracker.resume_scans());
        std::mem::take(&mut self.processor.tracker.hidden)
    }

    /// From now on, `trigger` fires at this period.
    pub fn change_period(&mut self, now_ns: u64, trigger: usize, period: u64) {
        self.poller.period_ns = period;
        let Processor { streams, interner, start_ns, .. } = &mut self.processor;
        let time_ns = now_ns.saturating_sub(*start_ns);
        let changes =
            streams.paced_by(trigger).map(|stream| PeriodChange { time_ns, stream, period });
        interner.batch.periods.extend(changes);
    }

    /// Goes on with what has waited for workers. It is called once after each visit to the rings.
    pub fn resume(&mut self) -> Result<(), Pending> {
        self.caller.renew_allowance();
        let processor = &mut self.processor;
        let _ = processor.tracker.resume_scans();
        self.backlog.resume(|item| match item {
            Item::Event(time_ns, event) => processor.event(*time_ns, event).is_ok(),
            Item::Sample(parked) => {
                processor.frames.clone_from(&parked.kernel_frames);
                parked.with_raw(|sample| processor.sample(sample)).is_ok()
            }
        });
        // A command that is about to start has only our own memory.
        if let Some(mut residency) =
            processor.streams.residency.take_if(|_| self.launching.is_none())
        {
            residency.poll(processor, |pid| self.backlog.queue_of(pid).is_some());
            processor.streams.residency = Some(residency);
        }
        self.processor.owners.look();
        if self.backlog.is_empty() { Ok(()) } else { Err(Pending) }
    }

    /// Whether nothing waits for a worker.
    pub fn is_caught_up(&self) -> bool {
        self.backlog.is_empty() && !self.processor.tracker.is_scanning()
    }

    /// How long it can be until the next visit to the rings.
    pub fn max_delay(&self) -> Duration {
        if self.is_caught_up() {
            let residency =
                self.processor.streams.residency.iter().filter(|_| self.launching.is_none());
            let registry = self.processor.tracker.mapper.registry.max_delay();
            residency.map(Residency::max_delay).fold(registry, Duration::min)
        } else if self.caller.has_allowance() {
            RETRY
        } else {
            Duration::ZERO
        }
    }

    /// Frames that wait for [`Self::take`] keep their files open.
    pub fn holds_many_files(&self) -> bool {
        let capacity = self.processor.tracker.mapper.modules.quota.capacity();
        self.processor.interner.requests.len() > capacity / 2
    }

    /// Frees what can be read again. No later stack or name is the worse for it.
    pub fn empty_caches(&mut self) {
        self.processor.tracker.empty_caches();
        self.processor.interner.forget_stacks();
    }

    /// Hands over what has gathered, and the frames in it that need names.
    pub fn take(&mut self, now_ns: u64) -> (Batch, Requests) {
        self.next_batch(now_ns, false)
    }

    fn next_batch(&mut self, now_ns: u64, is_last: bool) -> (Batch, Requests) {
        let (start_ns, done_ns) = (self.start_ns(), self.done_until(now_ns));
        if self.backlog.is_empty() {
            self.processor.release_vanished(now_ns);
        }
        let Processor { tracker, interner, streams, threads, selection, variables, owners, .. } =
            &mut self.processor;
        tracker.sweep(done_ns);
        tracker.mapper.registry.flush(done_ns, interner);
        threads.sweep();
        variables.sweep();
        owners.sweep(|pid| tracker.knows(pid));
        streams.sweep(&mut interner.batch.samples);
        // A thread's time is shared out among its samples on all CPUs, so only now can some go.
        interner.batch.samples.retain(|sample| selection.has_cpu(sample.cpu));
        self.slow_calls.iter_mut().for_each(|calls| calls.settle(interner, start_ns, is_last));
        interner.take()
    }

    /// The time, up to `now_ns`, from before which nothing is waiting.
    pub fn done_until(&self, now_ns: u64) -> u64 {
        self.backlog.oldest_ns().map_or(now_ns, |oldest_ns| oldest_ns.min(now_ns))
    }

    /// No more samples will come. Waits for what is pending, which each deadline bounds, and returns
    /// the last batch.
    pub fn end(&mut self, now_ns: u64) -> (Batch, Requests) {
        self.wait_for(Self::resume);
        self.poller.end(now_ns, &mut self.processor);
        self.wait_for(|Self { processor, .. }| {
            processor.tracker.mapper.registry.finish(&mut processor.interner)
        });
        if let Some(mut residency) =
            self.processor.streams.residency.take_if(|_| self.launching.is_none())
        {
            residency.finish(&mut self.processor);
        }
        self.processor.streams.close(&mut self.processor.interner.batch.samples);
        self.next_batch(now_ns, true)
    }

    /// Ends this pipeline, and returns its last batch with one that goes on from `now_ns`. That one
    /// knows no id and no file, and scans the processes again.
    pub fn renew(
        mut self,
        now_ns: u64,
        kernel: KernelLayout,
        debug_files: Arc<DebugFiles>,
    ) -> (Self, (Batch, Requests)) {
        self.wait_for(Self::resume);
        let (subjects, period_ns) = (self.poller.subjects.clone(), self.poller.period_ns);
        self.poller.end(now_ns, &mut self.processor);
        let streams = self.processor.streams.hand_over(&mut self.processor.interner.batch.samples);
        let last = self.end(now_ns);
        let Processor { mut tracker, progress, selection, .. } = self.processor;
        tracker.sweep(u64::MAX);
        let pids = tracker.pids();
        let mut next = Self::new(tracker.mapper.host, kernel, debug_files, streams);
        (next.processor.progress, next.processor.start_ns) = (progress, now_ns);
        next.select(selection);
        next.slow_calls = self.slow_calls;
        next.watch(subjects, period_ns);
        next.attach(pids);
        let note = next.processor.streams.residency.as_mut().and_then(Residency::renew);
        next.processor.interner.batch.notes.extend(note);
        (next, last)
    }

    /// Whether a renewed pipeline needs [`Self::carry_over`].
    pub fn holds_anything(&self) -> bool {
        !self.processor.streams.holdings.is_empty()
    }

    /// Restates what the live streams held before the renewal. `tables` are the old pipeline's.
    pub fn carry_over(&mut self, tables: &Tables) {
        self.processor.streams.holdings.carry_over(tables, &mut self.processor.interner);
    }

    fn wait_for(&mut self, mut work: impl FnMut(&mut Self) -> Result<(), Pending>) {
        self.caller.renew_allowance();
        while work(self).is_err() {
            if self.caller.has_allowance() {
                std::thread::sleep(RETRY);
            }
            self.caller.renew_allowance();
        }
    }
}
