//! Applies one event, or turns one raw sample into a recorded one, unless that must wait for a worker.

use std::sync::Arc;

use super::allocation::{CLASS, strip_allocator};
use super::host::{Host, MappedRegion};
use super::interner::Interner;
use super::kernel::KernelFrames;
use super::label_limits::LabelLimits;
use super::locks::{Owners, Variables};
use super::module::RuleContext;
use super::selection::Selection;
use super::streams::Streams;
use super::thread_describer::ThreadDescriber;
use super::tracker::Tracker;
use super::unwinder::Unwinder;
use super::wakers::{Origin, Wakers};
use super::without_bpf::WithoutBpf;
use crate::model::{
    Change, Detail, Event, FrameId, Gil, LabelSet, Link, LinkRole, Loss, LossReason, RawSample,
    Sample, StackUse, State, StreamId, ThreadId, Times, Truncation, UserStack, Wake, WakeCause,
    lock,
};
use crate::runtime::interface::ThreadIds;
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
    pub variables: Variables,
    pub owners: Owners,
    pub selection: Selection,
    pub label_limits: LabelLimits,
    pub progress: Progress,
    /// The events' time at which the recording starts.
    pub start_ns: u64,
    /// The sample in hand, from its leaf.
    pub frames: Vec<FrameId>,
    kernel: KernelFrames,
    pub unwinder: Unwinder,
    wakers: Wakers,
    without_bpf: Option<WithoutBpf>,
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
            threads: ThreadDescriber::new(&host, caller),
            variables: Variables::new(caller, debug_files.clone()),
            owners: Owners::new(host.system(), caller.clone()),
            without_bpf: host.lacks_bpf().then(WithoutBpf::default),
            tracker: Tracker::new(host, caller),
            interner: Interner::default(),
            streams,
            selection: Selection::default(),
            label_limits: LabelLimits::default(),
            progress: Progress::default(),
            start_ns: 0,
            frames: Vec::new(),
            kernel: KernelFrames::new(kernel),
            wakers: Wakers::default(),
            unwinder: Unwinder::new(RuleContext { caller: caller.clone(), debug_files }),
        }
    }

    pub fn event(&mut self, time_ns: u64, event: &Event) -> Result<(), Pending> {
        match *event {
            Event::Map { pid, tid, ref region } => {
                if let Some(process) = self.tracker.get_mut(pid) {
                    self.threads.read_command(pid, process)?;
                }
                self.tracker.map(pid, MappedRegion { region, tid, time_ns })?;
            }
            Event::Exec { pid, ref name } => {
                self.tracker.exec(time_ns, pid, name)?;
                self.owners.forget(pid);
                self.release_all(time_ns, pid, Change::Exited);
                self.streams.residency.iter_mut().for_each(|residency| residency.exec(pid));
            }
            Event::Rename { pid, tid, ref name } => self.tracker.rename(pid, tid, name)?,
            Event::Fork { parent, pid, tid } => self.tracker.fork(time_ns, parent, pid, tid)?,
            Event::Exit { pid, tid } => {
                self.tracker.exit(time_ns, pid, tid)?;
                if !self.streams.holdings.is_empty() && self.tracker.has_ended(pid) {
                    self.release_all(time_ns, pid, Change::Exited);
                }
            }
            Event::Release { pid, trigger, ref keys } => self.release(time_ns, pid, trigger, keys),
            Event::Move { pid, trigger, ref keys, to } => {
                self.relocate(time_ns, pid, trigger, keys, to)
            }
            Event::Shrunk { pid } => {
                self.streams.residency.iter_mut().for_each(|it| it.shrunk(time_ns, pid));
            }
            Event::OutOfMemory { pid } => self.out_of_memory(time_ns, pid),
            Event::Lost { reason, count } => {
                self.lose(time_ns, reason, count);
                if reason == LossReason::Sideband {
                    self.tracker.mark_all_stale(time_ns);
                }
            }
            Event::Times(ref times) => self.times(time_ns, times)?,
            // The pipeline takes these, which need wait for no file.
            Event::Call(_) => {}
            Event::Note(ref note) => self.interner.note(note.clone()),
            Event::KernelMap(ref region) => self.kernel.mapped(region),
            Event::ModuleLoaded => self.kernel.module_loaded(),
            Event::KernelCode { start, end, ref name } => {
                self.kernel.code_changed(start, end, name.clone());
            }
        }
        Ok(())
    }

    fn times(&mut self, time_ns: u64, times: &Times) -> Result<(), Pending> {
        if self.streams.wakes().is_pending(times) {
            return Err(Pending);
        }
        let unattributed = match self.streams.unattributed(times) {
            Some(known) if self.threads.is_current(known.thread) => Some(known),
            _ => self.unattributed(&times.empty_sample(time_ns))?,
        };
        if self.selection.wakers
            && let Some(process) = self.tracker.get_mut(times.pid)
            && let Some(labels) = self.owners.report(times, process)
        {
            self.streams.relabel(times, self.interner.labels(&labels));
        }
        if let Some(unattributed) = unattributed {
            let now_ns = time_ns.saturating_sub(self.start_ns);
            let unattributed = Sample { cpu: times.cpu, ..unattributed };
            self.streams.report(now_ns, times, unattributed, &mut self.interner.batch.samples);
        }
        Ok(())
    }

    /// The pattern for the samples of a thread's time that has no stack.
    pub fn unattributed(&mut self, empty: &RawSample<'_>) -> Result<Option<Sample>, Pending> {
        let process = self.tracker.sampled(empty.time_ns, empty.pid)?;
        let thread = match process.state.threads.get(empty) {
            Some(thread) if self.threads.is_current(thread) => thread,
            _ => self.threads.describe(empty, process, &mut self.interner)?,
        };
        let frame = self.interner.truncated(Truncation::Unattributed);
        let stack = self.interner.stack(&[frame]);
        Ok(stack.map(|stack| Sample::new(StreamId::FIRST, 0, thread, stack, 0)))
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

    /// Starts [`Self::frames`] with a waker's. Returns whether it is a target's thread that is still to be
    /// unwound as any sample is. With `is_ours` it is not.
    pub fn begin_waker(&mut self, sample: &RawSample<'_>, wake: &Wake, is_ours: bool) -> bool {
        let origin = self.wakers.origin(sample.kernel, &self.kernel, &mut self.interner);
        let Some(Origin { cause, frames }) = origin else { return false };
        let kernel = if wake.shows_kernel { &sample.kernel[frames] } else { &[] };
        self.kernel_frames(&RawSample { kernel, ..*sample });
        if cause.is_none() && wake.is_target && !is_ours {
            return true;
        }
        if self.frames.is_empty() || cause.is_none() && !matches!(sample.user, UserStack::None) {
            self.frames.push(self.interner.truncated(Truncation::NotRecorded));
        }
        let thread = self.wakers.outsider(sample, cause, &mut self.interner);
        self.add_waker(sample.time_ns, wake, thread, cause);
        false
    }

    /// Its stack is [`Self::frames`].
    fn add_waker(&mut self, time_ns: u64, wake: &Wake, thread: ThreadId, cause: Option<WakeCause>) {
        let stack = self.interner.stack(&self.frames);
        let link = stack.map(|stack| Link { role: LinkRole::Waker, thread, stack });
        let link = link.map(|link| self.interner.link(link));
        self.streams.wakes().add(
            time_ns.saturating_sub(self.start_ns),
            wake,
            link,
            cause.is_none(),
        );
    }

    /// [`Self::frames`] must hold the sample's kernel frames, and still does after an error.
    pub fn sample(&mut self, sample: &RawSample<'_>) -> Result<StackUse, Pending> {
        let by = ThreadIds { pid: sample.pid, tid: sample.tid };
        loop {
            match self.try_sample(sample) {
                Err(Pending) if self.tracker.open_wanted(sample.time_ns, by)? => {}
                result => return result,
            }
        }
    }

    fn try_sample(&mut self, sample: &RawSample<'_>) -> Result<StackUse, Pending> {
        let Self { interner, frames, .. } = self;
        let process = self.tracker.sampled(sample.time_ns, sample.pid)?;
        let thread = match process.state.threads.get(sample) {
            Some(thread) if self.threads.is_current(thread) => thread,
            _ => self.threads.describe(sample, process, interner)?,
        };
        let own_labels = match sample.user {
            UserStack::Copied(context)
                if !(context.go_labels.is_empty() && context.span.is_empty()) =>
            {
                let (all, time_ns) = (
                    process.state.runtimes.labels(context)?,
                    sample.time_ns.saturating_sub(self.start_ns),
                );
                let kept = self.label_limits.apply(&all, time_ns, interner);
                let of_trigger = sample.detail.labels.into_iter().flat_map(LabelSet::pairs);
                Some(kept.pairs().iter().chain(of_trigger).cloned().collect())
            }
            _ => None,
        };
        let variable =
            sample.detail.futex.map_or(Ok(None), |it| self.variables.name(process, it))?;
        let (outcome, used) = self.unwinder.unwind(sample, process, interner, frames)?;
        let outcome = match outcome {
            Ok(()) if frames.is_empty() && matches!(sample.user, UserStack::None) => {
                Err(Truncation::NotRecorded)
            }
            Err(Truncation::Unmapped) if process.state.is_unscanned => Err(Truncation::Stalled),
            outcome => outcome,
        };
        let outcome = match &mut self.without_bpf {
            Some(lack) => lack.outcome(outcome, process, interner),
            None => outcome,
        };
        let class = strip_allocator(sample, process, frames)?;
        frames.extend(outcome.err().map(|reason| interner.truncated(reason)));

        if let Some(wake) = sample.detail.wake {
            self.add_waker(sample.time_ns, wake, thread, None);
            return Ok(used);
        }
        if let Some(stack) = interner.stack(frames) {
            let RawSample { time_ns, cpu, state, weight, .. } = *sample;
            let time_ns = time_ns.saturating_sub(self.start_ns);
            let unwound = Sample::new(StreamId::FIRST, time_ns, thread, stack, weight);
            let gil = match sample.user {
                UserStack::Copied(context) => process.state.runtimes.gil(context.interpreted),
                _ => None,
            };
            let is_gil_wait = state != State::Running && gil == Some(Gil::Waiting);
            let state = if is_gil_wait { State::GilWait } else { state };
            let Detail { duration_ns, count, labels, .. } = sample.detail;
            let labels = own_labels.as_ref().or(labels);
            let named =
                variable.map(|it| labels.cloned().unwrap_or_default().with(lock::NAME, &it));
            let labels = named.as_ref().or(labels);
            let classed = class.map(|it| labels.cloned().unwrap_or_default().with(CLASS, &it));
            let labels = classed.as_ref().or(labels);
            if self.selection.wakers && state != State::Running {
                self.owners.begin(sample.pid, sample.tid, labels, gil);
            }
            let labels = interner.labels_with_gil(labels, gil);
            let out = &mut interner.batch.samples;
            self.streams.add(
                sample,
                Sample { duration_ns, cpu, state, count, labels, ..unwound },
                out,
            );
        }
        if self.selection.has_cpu(sample.cpu) {
            self.progress.samples += 1;
            self.progress.complete += u64::from(outcome.is_ok());
        }
        if matches!(outcome, Err(Truncation::Unmapped | Truncation::Stalled)) {
            self.tracker.rescan_if_due(sample.time_ns, sample.pid);
        }
        Ok(used)
    }
}
