//! From events and raw samples to batches. It never waits for the output or for names.

use std::sync::Arc;
use std::time::Duration;

mod code_map;
pub mod host;
mod interleave;
mod interner;
mod kernel;
mod memory_sink;
mod modules;
#[cfg(test)]
mod mutations;
mod output;
mod rule_cache;
mod runtimes;
mod thread_time;
mod threads;
mod tracker;

use crate::model::{
    Abi, Batch, Consumer, Event, FrameId, Loss, LossReason, RawSample, Sample, StackUse, State,
    StreamId, Thread, ThreadId, Truncation, UserStack, until_nul,
};
use crate::symbolize::DebugFiles;
use crate::symbolize::kernel::KernelLayout;
use crate::sys::cgroup::container_id;
use crate::unwind::{follow, walk};
use code_map::CodeMap;
use host::Host;
use interleave::Interleaver;
use interner::Interner;
pub use interner::Requests;
use kernel::KernelFrames;
pub use memory_sink::MemorySink;
pub use output::{Mark, Output, Sink};
pub use thread_time::ThreadTimes;
use tracker::{Process, Tracker};

/// The counts so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub samples: u64,
    pub complete: u64,
    pub lost: u64,
}

pub struct Pipeline<H> {
    pub tracker: Tracker<H>,
    pub progress: Progress,
    /// The events' time at which the recording starts.
    pub start_ns: u64,
    /// A child of ours that has yet to run its command. Its samples until then are of our code.
    pub launching: Option<u32>,
    /// Where samples get their weights, if waits are recorded.
    pub thread_times: Option<ThreadTimes>,
    interner: Interner,
    kernel: KernelFrames,
    interleaver: Interleaver,
    debug_files: Arc<DebugFiles>,
    /// The sample in hand, from its leaf.
    frames: Vec<FrameId>,
}

impl<H: Host> Pipeline<H> {
    pub fn new(host: H, kernel: KernelLayout, debug_files: Arc<DebugFiles>) -> Self {
        Self {
            tracker: Tracker::new(host),
            progress: Progress::default(),
            start_ns: 0,
            launching: None,
            thread_times: None,
            interner: Interner::default(),
            kernel: KernelFrames::new(kernel),
            interleaver: Interleaver::default(),
            debug_files,
            frames: Vec::new(),
        }
    }

    pub fn note(&mut self, note: String) {
        self.interner.note(note);
    }

    /// No more samples will come. The next batch has the names that runtimes gave late.
    pub fn end(&mut self, now_ns: u64) {
        if let Some(thread_times) = &mut self.thread_times {
            thread_times.sweep(None, &mut self.interner.batch.samples);
        }
        self.tracker.registry.flush(now_ns, true, &mut self.interner);
    }

    /// Takes away the thread_times, for a pipeline that goes on from this one.
    pub fn take_thread_times(&mut self) -> Option<ThreadTimes> {
        let mut thread_times = self.thread_times.take()?;
        thread_times.renew(&mut self.interner.batch.samples);
        Some(thread_times)
    }

    /// How long samples may wait in their rings.
    pub fn patience(&self) -> Duration {
        if self.tracker.registry.is_urgent() { Duration::from_millis(100) } else { Duration::MAX }
    }

    /// Hands over what has gathered, and the frames in it that need names.
    pub fn take(&mut self, now_ns: u64) -> (Batch, Requests) {
        self.tracker.sweep(now_ns);
        self.tracker.registry.flush(now_ns, false, &mut self.interner);
        if let Some(thread_times) = &mut self.thread_times {
            thread_times.sweep(
                Some(now_ns.saturating_sub(self.start_ns)),
                &mut self.interner.batch.samples,
            );
        }
        let samples = Vec::with_capacity(self.interner.batch.samples.len() * 5 / 4);
        let batch =
            std::mem::replace(&mut self.interner.batch, Batch { samples, ..Batch::default() });
        (batch, std::mem::take(&mut self.interner.requests))
    }

    fn lose(&mut self, time_ns: u64, reason: LossReason, count: u64) {
        let loss =
            Loss { time_ns: time_ns.saturating_sub(self.start_ns), stream: None, reason, count };
        self.progress.lost += loss.samples();
        match self.interner.batch.losses.iter_mut().find(|known| known.reason == reason) {
            Some(known) => known.count = known.count.saturating_add(count),
            None if count > 0 => self.interner.batch.losses.push(loss),
            None => {}
        }
        if reason == LossReason::Sideband {
            self.tracker.distrust(time_ns);
        }
    }
}

impl<H: Host> Consumer for Pipeline<H> {
    fn event(&mut self, time_ns: u64, event: Event) {
        match event {
            Event::Map { pid, tid, region } => self.tracker.map(time_ns, pid, tid, &region),
            Event::Exec { pid, name } => {
                self.launching.take_if(|launching| *launching == pid);
                self.tracker.exec(time_ns, pid, &name);
            }
            Event::Rename { pid, tid, name } => self.tracker.rename(pid, tid, &name),
            Event::Fork { parent, pid, tid } => self.tracker.fork(time_ns, parent, pid, tid),
            Event::Exit { pid, tid } => self.tracker.exit(time_ns, pid, tid),
            Event::Lost { reason, count } => {
                self.launching.take_if(|_| reason == LossReason::Sideband);
                self.lose(time_ns, reason, count);
            }
            Event::Times(times) => {
                if let Some(thread_times) = &mut self.thread_times {
                    let samples = &mut self.interner.batch.samples;
                    thread_times.report(time_ns.saturating_sub(self.start_ns), &times, samples);
                }
            }
            Event::Note(note) => self.note(note),
            Event::KernelMap(region) => self.kernel.mapped(&region),
            Event::ModuleLoaded => self.kernel.module_loaded(),
            Event::KernelCode { start, end, name } => self.kernel.code_changed(start, end, name),
        }
    }

    fn sample(&mut self, sample: &RawSample<'_>) -> StackUse {
        if self.launching == Some(sample.pid) {
            return StackUse::default();
        }
        let Self { interner, frames, .. } = self;
        let (process, host) = self.tracker.sampled(sample.time_ns, sample.pid);
        let thread = process
            .state
            .threads
            .get(sample)
            .unwrap_or_else(|| new_thread(sample, process, host, interner));

        frames.clear();
        // Only a thread on a CPU was stopped at an instruction. The others have called the scheduler.
        let kernel = (usize::from(sample.state != State::Running)..).zip(sample.kernel);
        frames.extend(
            kernel.map(|(depth, &address)| self.kernel.frame(interner, address, depth > 0)),
        );
        let mut sites = CodeMap {
            mappings: &process.mappings,
            time_ns: sample.time_ns,
            interner,
            debug_files: &self.debug_files,
            runtimes: &process.state.runtimes,
            // It only picks rules, which a ready chain does not need.
            abi: if let UserStack::Copied(context) = sample.user {
                context.abi
            } else {
                Abi::X86_64
            },
            last: None,
        };
        let (outcome, used) = match sample.user {
            UserStack::None if frames.is_empty() => {
                (Err(Truncation::NotRecorded), StackUse::default())
            }
            UserStack::None => (Ok(()), StackUse::default()),
            UserStack::Missing(reason) => (Err(reason), StackUse::default()),
            UserStack::Copied(context) if !context.interpreted.is_empty() => {
                self.interleaver.walk(context, &mut sites, frames)
            }
            UserStack::Copied(context) => walk(context, &mut sites, |frame, _| frames.push(frame)),
            UserStack::Chain { addresses, end } => (
                follow(addresses, end, &mut sites, |frame| frames.push(frame)),
                StackUse::default(),
            ),
        };
        let outcome = match sample.user {
            UserStack::Copied(context) => context.outcome(outcome),
            _ => outcome,
        };
        frames.extend(outcome.err().map(|reason| interner.truncated(reason)));

        if let Some(stack) = interner.stack(frames) {
            let (time_ns, RawSample { cpu, state, weight, .. }) =
                (sample.time_ns.saturating_sub(self.start_ns), *sample);
            let unwound = Sample {
                cpu,
                state,
                ..Sample::new(StreamId::FIRST, time_ns, thread, stack, weight)
            };
            match &mut self.thread_times {
                Some(thread_times) => thread_times.add(sample.tid, unwound),
                None => interner.batch.samples.push(unwound),
            }
        }
        self.progress.samples += 1;
        self.progress.complete += u64::from(outcome.is_ok());
        if outcome == Err(Truncation::Unmapped) {
            self.tracker.doubt(sample.time_ns, sample.pid);
        }
        used
    }
}

#[cold]
fn new_thread(
    sample: &RawSample<'_>,
    process: &mut Process,
    host: &mut impl Host,
    interner: &mut Interner,
) -> ThreadId {
    let name: Arc<str> = String::from_utf8_lossy(until_nul(&sample.comm)).into();
    if matches!(sample.user, UserStack::Missing(Truncation::Unsupported)) {
        interner.note(format!("{name} has no user frames: 32-bit Arm code cannot be unwound"));
    }
    let cgroup = host.cgroup(sample.cgroup, sample.pid).unwrap_or_default();
    let id = interner.thread(Thread {
        pid: sample.pid,
        tid: sample.tid,
        process: if sample.tid == sample.pid || process.name.is_empty() {
            name.clone()
        } else {
            process.name.clone()
        },
        name,
        executable: process.executable.clone().unwrap_or_default(),
        container: container_id(&cgroup).unwrap_or_default().into(),
        cgroup,
    });
    process.state.threads.insert(sample, id);
    id
}
