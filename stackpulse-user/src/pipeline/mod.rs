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

mod backlog;
mod code_map;
pub mod host;
mod interner;
mod kernel;
mod loader;
mod mapper;
mod memory_sink;
mod module;
mod modules;
#[cfg(test)]
mod mutations;
mod naming;
mod output;
mod parked_sample;
mod processor;
mod program;
#[cfg(all(test, target_arch = "x86_64"))]
mod replay;
mod rule_cache;
mod sink;
mod streams;
mod thread_describer;
mod thread_time;
mod threads;
mod tracker;
mod unwinder;

use std::sync::Arc;
use std::time::Duration;

pub use interner::Requests;
pub use memory_sink::MemorySink;
pub use output::Output;
pub use processor::Progress;
pub use sink::{Mark, Sink};
pub use streams::{Route, Streams};

use crate::model::{Batch, Consumer, Event, LossReason, PeriodChange, RawSample, StackUse};
use crate::symbolize::DebugFiles;
use crate::symbolize::kernel::KernelLayout;
use crate::sys::worker::{Caller, Pending};
use backlog::{Backlog, Item};
use host::{Host, MappedRegion};
use parked_sample::ParkedSample;
use processor::Processor;

/// How soon we ask again for what a worker has yet to bring.
const RETRY: Duration = Duration::from_millis(2);
/// How long samples may wait in their rings while what explains them does not last.
const URGENT: Duration = Duration::from_millis(100);

pub struct Pipeline<H> {
    /// A child of ours that has yet to run its command. Its samples until then are of our code.
    pub launching: Option<u32>,
    /// The output can take no more, so samples are only counted.
    pub is_discarding: bool,
    processor: Processor<H>,
    backlog: Backlog,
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
            processor,
            backlog: Backlog::default(),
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

    pub fn progress(&self) -> Progress {
        self.processor.progress
    }

    pub fn knows(&self, pid: u32) -> bool {
        self.processor.tracker.knows(pid)
    }

    pub fn note(&mut self, note: String) {
        self.processor.interner.note(note);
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
        if self.backlog.is_empty() { Ok(()) } else { Err(Pending) }
    }

    /// Whether nothing waits for a worker.
    pub fn is_caught_up(&self) -> bool {
        self.backlog.is_empty() && !self.processor.tracker.is_scanning()
    }

    /// How long it can be until the next visit to the rings.
    pub fn max_delay(&self) -> Duration {
        let tracker = &self.processor.tracker;
        if !self.is_caught_up() {
            if self.caller.has_allowance() { RETRY } else { Duration::ZERO }
        } else if tracker.mapper.registry.is_urgent() {
            URGENT
        } else {
            Duration::MAX
        }
    }

    /// Hands over what has gathered, and the frames in it that need names.
    pub fn take(&mut self, now_ns: u64) -> (Batch, Requests) {
        let done_ns = self.done_until(now_ns);
        let Processor { tracker, interner, streams, threads, start_ns, .. } = &mut self.processor;
        tracker.sweep(done_ns);
        tracker.mapper.registry.flush(done_ns, interner);
        threads.searches.sweep();
        streams.sweep(Some(done_ns.saturating_sub(*start_ns)), &mut interner.batch.samples);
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
        self.wait_for(|Self { processor, .. }| {
            processor.tracker.mapper.registry.finish(&mut processor.interner)
        });
        self.processor.streams.sweep(None, &mut self.processor.interner.batch.samples);
        self.take(now_ns)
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
        let streams = self.processor.streams.hand_over(&mut self.processor.interner.batch.samples);
        let last = self.end(now_ns);
        let Processor { mut tracker, progress, .. } = self.processor;
        tracker.sweep(u64::MAX);
        let pids = tracker.pids();
        let mut next = Self::new(tracker.mapper.host, kernel, debug_files, streams);
        (next.processor.progress, next.processor.start_ns) = (progress, now_ns);
        next.attach(pids);
        (next, last)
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

impl<H: Host> Consumer for Pipeline<H> {
    fn event(&mut self, time_ns: u64, event: Event) {
        // The process or thread that it must be in order with, and the one that depends on it.
        let (subject, dependent) = match event {
            Event::Fork { parent, pid, tid }
                if pid == tid && self.processor.tracker.mapper.host.includes_children() =>
            {
                (Some(parent), pid)
            }
            Event::Map { pid, .. }
            | Event::Exec { pid, .. }
            | Event::Rename { pid, .. }
            | Event::Fork { pid, .. }
            | Event::Exit { pid, .. } => (Some(pid), pid),
            Event::Times(ref times) => (Some(times.tid), times.tid),
            _ => (None, 0),
        };
        self.launching.take_if(|launching| match event {
            Event::Exec { pid, .. } => pid == *launching,
            Event::Lost { reason, .. } => reason == LossReason::Sideband,
            _ => false,
        });
        let waiting =
            subject.and_then(|id| self.backlog.queue_of(id).or(self.backlog.queue_of(dependent)));
        if waiting.is_none() && self.processor.event(time_ns, &event).is_ok() {
            return;
        }
        let queue = waiting.or(subject).unwrap_or(dependent);
        if !self.backlog.takes_event(queue) {
            // A thread's next report has its totals again.
            if !matches!(event, Event::Times(_)) {
                self.processor.lose(time_ns, LossReason::Sideband, 1);
                self.processor.tracker.mark_stale(dependent);
            }
            return;
        }
        if let Event::Map { tid, ref region, .. } = event {
            self.processor.tracker.prefetch(queue, MappedRegion { region, tid, time_ns });
        }
        self.backlog.push(queue, dependent, Item::Event(time_ns, event));
    }

    fn sample(&mut self, sample: &RawSample<'_>) -> Option<StackUse> {
        if self.launching == Some(sample.pid) {
            return None;
        }
        if self.is_discarding {
            self.processor.lose(sample.time_ns, LossReason::Unwritten, 1);
            return None;
        }
        self.processor.kernel_frames(sample);
        let waiting = self.backlog.queue_of(sample.pid);
        if waiting.is_none()
            && let Ok(used) = self.processor.sample(sample)
        {
            return Some(used);
        }
        let queue = waiting.unwrap_or(sample.pid);
        match self.backlog.room(queue) {
            Some(room) => {
                let parked = ParkedSample::new(sample, &self.processor.frames, room);
                self.backlog.push(queue, sample.tid, Item::Sample(parked));
            }
            None => self.processor.lose(sample.time_ns, LossReason::Backlog, 1),
        }
        None
    }
}
