//! Samples that no trigger fires: has the runtimes' watchers read their processes at intervals.
//!
//! The intervals are random, so that they never keep step with a target, and as long as it takes to
//! keep all readings together within a share of one CPU.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::host::Host;
use super::processor::Processor;
use super::program::Program;
use super::watch::Watch;
use crate::model::{FrameId, FrameKind, LossReason, Sample, StreamId, Symbol};
use crate::runtime::interface::{FrameSink, ThreadIds};
use crate::runtime::watcher::{Stack, StackFrame, Subject};
use crate::sys::clock;
use crate::sys::worker::{Caller, Pending, Unready};

/// The readings take one part in so many of a CPU's time.
const CPU_SHARE: u64 = 125;
const MIN_INTERVAL_NS: u64 = 10_000_000;
const MAX_INTERVAL_NS: u64 = 5_000_000_000;
/// While no reading has found anything, as in each Python process that does without asyncio.
const IDLE_INTERVAL_NS: u64 = 100_000_000;
/// How soon we ask again for a reading that is under way.
const RETRY_NS: u64 = 2_000_000;
/// No other sample lasts longer, and readers rely on that.
const MAX_DURATION_NS: u64 = 1_000_000_000;
/// Beyond this many we start afresh.
const MAX_FRAMES: usize = 1 << 16;

#[derive(Default)]
pub struct Poller {
    pub subjects: Vec<Subject>,
    /// The timer's. Readings come half as often at most.
    pub period_ns: u64,
    /// `None` while no process has a watcher.
    due_ns: Option<u64>,
    /// How many instances of runtimes have been asked for watchers.
    instances: Option<u64>,
    frames: FxHashMap<(&'static str, Arc<Symbol>), FrameId>,
}

impl Poller {
    /// Does what is due, and returns when more is. A process that `is_waiting` for a worker may have
    /// changed its mappings.
    pub fn poll<H: Host>(
        &mut self,
        processor: &mut Processor<H>,
        caller: &Caller,
        is_waiting: impl Fn(u32) -> bool,
    ) -> Option<u64> {
        if self.subjects.is_empty() {
            return None;
        }
        let (now_ns, instances) = (clock::monotonic(), processor.tracker.mapper.registry.count());
        if Some(instances) == self.instances && self.due_ns.is_none_or(|due_ns| now_ns < due_ns) {
            return self.due_ns;
        }
        // Those that are there at the first poll were there from the start.
        let since_ns =
            if self.instances.replace(instances).is_none() { processor.start_ns } else { now_ns };
        let (mut due, mut cost_ns) = (Vec::new(), 0);
        for (pid, process) in processor.tracker.living() {
            for &subject in &self.subjects {
                let Program { watches, runtimes, .. } = &mut process.state;
                let is_known = |runtime| {
                    watches.iter().any(|it| (it.subject, it.runtime) == (subject, runtime))
                };
                let new = runtimes.watchers(subject, is_known).into_iter();
                watches
                    .extend(new.map(|watcher| Watch::new(subject, watcher, pid, since_ns, caller)));
            }
            cost_ns += process.state.watches.iter().map(Watch::cost_ns).sum::<u64>();
            due.extend(process.state.watches.iter().any(|it| it.due_ns <= now_ns).then_some(pid));
        }
        for pid in due.into_iter().filter(|&pid| !is_waiting(pid)) {
            let Ok(process) = processor.tracker.sampled(now_ns, pid) else { continue };
            // Only a thread's sample tells its cgroup.
            let is_described = process.state.cgroup_id.is_some();
            let tid = process.threads.iter().copied().min().unwrap_or(pid);
            let mut watches = std::mem::take(&mut process.state.watches);
            for watch in watches.iter_mut().filter(|watch| watch.due_ns <= now_ns) {
                let others_ns = cost_ns - watch.cost_ns();
                let is_ready = is_described || watch.subject == Subject::Heap;
                let read = is_ready.then(|| self.read(watch, (pid, tid), processor));
                match read.unwrap_or(Err(Unready::Stalled)) {
                    Ok(true) => watch.due_ns = now_ns + self.interval_ns(watch, others_ns),
                    Ok(false) => watch.due_ns = u64::MAX,
                    Err(Unready::Pending) => {}
                    Err(Unready::Stalled) => watch.due_ns = now_ns + IDLE_INTERVAL_NS,
                }
            }
            if let Some(process) = processor.tracker.get_mut(pid) {
                process.state.watches = watches;
            }
        }
        let watches = processor.tracker.living().flat_map(|(_, process)| &process.state.watches);
        self.due_ns = watches.map(|watch| watch.due_ns.max(now_ns + RETRY_NS)).min();
        self.due_ns
    }

    fn interval_ns(&self, watch: &Watch, others_cost_ns: u64) -> u64 {
        // If it went by the last reading, what follows an empty one would weigh more than its due.
        let least_ns = if watch.has_found { MIN_INTERVAL_NS } else { IDLE_INTERVAL_NS };
        let affordable_ns = (others_cost_ns + watch.cost_ns()).saturating_mul(CPU_SHARE);
        let mean_ns = affordable_ns.max(2 * self.period_ns).clamp(least_ns, MAX_INTERVAL_NS);
        fastrand::u64(mean_ns / 2..mean_ns * 3 / 2)
    }

    /// Returns whether another reading is worth it.
    fn read<H: Host>(
        &mut self,
        watch: &mut Watch,
        (pid, tid): (u32, u32),
        processor: &mut Processor<H>,
    ) -> Result<bool, Unready> {
        let done = watch.reading(&processor.tracker.mapper.system, pid, tid)?;
        let (start_ns, time_ns) = (clock::thread_cpu(), done.time_ns);
        let sample = |(stack, count): &(Stack, u64)| {
            self.sample(stack, *count, (pid, time_ns), processor).transpose()
        };
        let samples: Result<Vec<Sample>, Pending> =
            done.reading.stacks.iter().filter_map(sample).collect();
        let sites = done.reading.heap.iter();
        let sites: Result<Vec<_>, Pending> =
            sites.map(|site| self.sample(&site.stack, 0, (pid, time_ns), processor)).collect();
        let (Ok(samples), Ok(sites)) = (samples, sites) else {
            let _ = processor.tracker.open_wanted(time_ns, ThreadIds { pid, tid });
            return Err(Unready::Pending);
        };
        watch.has_found |= !samples.is_empty();
        watch.last = samples;
        add_samples(watch, time_ns, processor);
        let is_first = !std::mem::replace(&mut watch.was_read, true);
        let Some(done) = watch.finish(clock::thread_cpu() - start_ns) else { return Ok(true) };
        processor.add_heap_sites((pid, time_ns), done.reading.heap.iter().zip(sites), is_first);
        processor.lose(time_ns, LossReason::Changed, done.reading.changed);
        if let Some(note) = done.reading.note {
            let name = processor.tracker.get_mut(pid).map(|process| process.name.clone());
            processor.interner.note(format!("{}: {note}", name.unwrap_or_default()));
        }
        Ok(!done.reading.is_last)
    }

    /// It has no stream and no time yet.
    fn sample<H: Host>(
        &mut self,
        stack: &Stack,
        weight: u64,
        (pid, time_ns): (u32, u64),
        processor: &mut Processor<H>,
    ) -> Result<Option<Sample>, Pending> {
        let Processor {
            tracker,
            threads,
            unwinder,
            frames,
            interner,
            label_limits,
            start_ns,
            progress,
            ..
        } = processor;
        let Some(process) = tracker.get_mut(pid) else { return Ok(None) };
        let thread = threads.for_tasks(pid, &stack.thread, process, interner)?;
        let mut truncation = stack.truncation;
        frames.clear();
        for frame in &stack.frames {
            match *frame {
                StackFrame::Native { pc, is_return } => {
                    if let Err(reason) = unwinder.add_frames_at(
                        (pc, is_return),
                        time_ns,
                        process,
                        interner,
                        frames,
                    )? {
                        truncation = Some(reason);
                        break;
                    }
                }
                StackFrame::Interpreted { image, ref symbol } => {
                    frames.push(self.frame(image, symbol, interner));
                }
            }
        }
        frames.extend(truncation.map(|reason| interner.truncated(reason)));
        progress.samples += 1;
        progress.complete += u64::from(truncation.is_none());
        let labels = label_limits.apply(&stack.labels, time_ns.saturating_sub(*start_ns), interner);
        let labels = (!labels.pairs().is_empty()).then(|| interner.labels(&labels));
        let sample =
            interner.stack(frames).map(|id| Sample::new(StreamId::FIRST, 0, thread, id, weight));
        Ok(sample.map(|sample| Sample { state: stack.state, labels, ..sample }))
    }

    fn frame(
        &mut self,
        image: &'static str,
        symbol: &Arc<Symbol>,
        sink: &mut dyn FrameSink,
    ) -> FrameId {
        if self.frames.len() >= MAX_FRAMES {
            self.frames.clear();
        }
        *self.frames.entry((image, symbol.clone())).or_insert_with(|| {
            let frame = sink.add(FrameKind::Interpreted, image, symbol.line.into(), false);
            sink.set_name(frame, Symbol::clone(symbol), None);
            frame
        })
    }

    /// Has each last reading stand for the rest of the time, too.
    pub fn end<H: Host>(&mut self, now_ns: u64, processor: &mut Processor<H>) {
        let watches =
            processor.tracker.living().flat_map(|(_, it)| std::mem::take(&mut it.state.watches));
        for mut watch in watches.collect::<Vec<_>>() {
            add_samples(&mut watch, now_ns, processor);
        }
        *self = Self::default();
    }
}

/// Adds the samples of the last reading, for the time from the one before it until `end_ns`.
fn add_samples<H: Host>(watch: &mut Watch, end_ns: u64, processor: &mut Processor<H>) {
    let passed_ns = end_ns.saturating_sub(watch.covered_ns);
    watch.covered_ns += passed_ns;
    let end_ns = end_ns.saturating_sub(processor.start_ns);
    match watch.subject {
        Subject::Heap => {}
        Subject::Tasks { .. } => {
            let duration_ns = passed_ns.min(MAX_DURATION_NS);
            for sample in watch.last.iter().filter(|_| passed_ns > 0) {
                let (time_ns, weight) =
                    (end_ns.saturating_sub(duration_ns), sample.weight.saturating_mul(passed_ns));
                let sample = Sample { time_ns, duration_ns, weight, count: 0, ..*sample };
                processor.streams.add_wait(sample, &mut processor.interner.batch.samples);
            }
        }
    }
}
