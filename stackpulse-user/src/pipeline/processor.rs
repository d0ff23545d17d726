//! Applies one event, or turns one raw sample into a recorded one, unless that must wait for a worker.

use std::sync::Arc;

use super::host::{Host, MappedRegion};
use super::interner::Interner;
use super::kernel::KernelFrames;
use super::module::RuleContext;
use super::streams::Streams;
use super::thread_describer::ThreadDescriber;
use super::tracker::Tracker;
use super::unwinder::Unwinder;
use crate::model::{
    Event, FrameId, Loss, LossReason, RawSample, Sample, StackUse, State, StreamId, Truncation,
    UserStack,
};
use crate::symbolize::DebugFiles;
use crate::symbolize::kernel::KernelLayout;
use crate::sys::worker::{Caller, Pending};

/// The counts so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub samples: u64,
    pub complete: u64,
    pub lost: u64,
}

pub struct Processor<H> {
    pub tracker: Tracker<H>,
    pub interner: Interner,
    pub streams: Streams,
    pub threads: ThreadDescriber,
    pub progress: Progress,
    /// The events' time at which the recording starts.
    pub start_ns: u64,
    /// The sample in hand, from its leaf.
    pub frames: Vec<FrameId>,
    kernel: KernelFrames,
    unwinder: Unwinder,
}

impl<H: Host> Processor<H> {
    pub fn new(
        host: H,
        caller: &Caller,
        kernel: KernelLayout,
        debug_files: Arc<DebugFiles>,
        streams: Streams,
    ) -> Self {
        Self {
            threads: ThreadDescriber::new(host.system(), caller.clone()),
            tracker: Tracker::new(host, caller),
            interner: Interner::default(),
            streams,
            progress: Progress::default(),
            start_ns: 0,
            frames: Vec::new(),
            kernel: KernelFrames::new(kernel),
            unwinder: Unwinder::new(RuleContext { caller: caller.clone(), debug_files }),
        }
    }

    pub fn event(&mut self, time_ns: u64, event: &Event) -> Result<(), Pending> {
        match *event {
            Event::Map { pid, tid, ref region } => {
                self.tracker.map(pid, MappedRegion { region, tid, time_ns })?;
            }
            Event::Exec { pid, ref name } => self.tracker.exec(time_ns, pid, name)?,
            Event::Rename { pid, tid, ref name } => self.tracker.rename(pid, tid, name)?,
            Event::Fork { parent, pid, tid } => self.tracker.fork(time_ns, parent, pid, tid)?,
            Event::Exit { pid, tid } => self.tracker.exit(time_ns, pid, tid)?,
            Event::Lost { reason, count } => {
                self.lose(time_ns, reason, count);
                if reason == LossReason::Sideband {
                    self.tracker.mark_all_stale(time_ns);
                }
            }
            Event::Times(ref times) => {
                let now_ns = time_ns.saturating_sub(self.start_ns);
                self.streams.report(now_ns, times, &mut self.interner.batch.samples);
            }
            Event::Note(ref note) => self.interner.note(note.clone()),
            Event::KernelMap(ref region) => self.kernel.mapped(region),
            Event::ModuleLoaded => self.kernel.module_loaded(),
            Event::KernelCode { start, end, ref name } => {
                self.kernel.code_changed(start, end, name.clone());
            }
        }
        Ok(())
    }

    pub fn lose(&mut self, time_ns: u64, reason: LossReason, count: u64) {
        let time = time_ns.saturating_sub(self.start_ns);
        let loss = Loss { time_ns: time, stream: None, reason, count };
        self.progress.lost += loss.samples();
        match self.interner.batch.losses.iter_mut().find(|known| known.reason == reason) {
            Some(known) => known.count = known.count.saturating_add(count),
            None if count > 0 => self.interner.batch.losses.push(loss),
            None => {}
        }
    }

    /// Starts [`Self::frames`] anew, with a sample's kernel frames.
    pub fn kernel_frames(&mut self, sample: &RawSample<'_>) {
        // Only a thread on a CPU was stopped at an instruction. The others have called the scheduler.
        let kernel = (usize::from(sample.state != State::Running)..).zip(sample.kernel);
        let frame = |(depth, &address)| self.kernel.frame(&mut self.interner, address, depth > 0);
        self.frames.clear();
        self.frames.extend(kernel.map(frame));
    }

    /// [`Self::frames`] must hold the sample's kernel frames, and still does after an error.
    pub fn sample(&mut self, sample: &RawSample<'_>) -> Result<StackUse, Pending> {
        let Self { interner, frames, .. } = self;
        let process = self.tracker.sampled(sample.time_ns, sample.pid)?;
        let thread = match process.state.threads.get(sample) {
            Some(thread) => thread,
            None => self.threads.describe(sample, process, interner)?,
        };
        let (outcome, used) = self.unwinder.unwind(sample, process, interner, frames)?;
        let outcome = match outcome {
            Ok(()) if frames.is_empty() && matches!(sample.user, UserStack::None) => {
                Err(Truncation::NotRecorded)
            }
            Err(Truncation::Unmapped) if process.state.is_unscanned => Err(Truncation::Stalled),
            outcome => outcome,
        };
        frames.extend(outcome.err().map(|reason| interner.truncated(reason)));

        if let Some(stack) = interner.stack(frames) {
            let RawSample { time_ns, cpu, state, weight, trigger, tid, .. } = *sample;
            let time_ns = time_ns.saturating_sub(self.start_ns);
            let unwound = Sample::new(StreamId::FIRST, time_ns, thread, stack, weight);
            let out = &mut interner.batch.samples;
            self.streams.add(trigger, tid, Sample { cpu, state, ..unwound }, out);
        }
        self.progress.samples += 1;
        self.progress.complete += u64::from(outcome.is_ok());
        if matches!(outcome, Err(Truncation::Unmapped | Truncation::Stalled)) {
            self.tracker.rescan_if_due(sample.time_ns, sample.pid);
        }
        Ok(used)
    }
}
