//! Labels each sample that was taken within a timed call `call=slow` or `call=fast`, and copies the slow
//! calls to streams of their own.
//!
//! Which a call is, is known only at its end. So the samples of a thread wait here while it is in one.

use std::collections::VecDeque;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::interner::Interner;
use crate::model::{
    Abi, CALL_LABEL, CallEvent, LabelSet, LabelSetId, RawSample, Runner, Sample, StreamId,
    UserStack,
};

/// A call that an exception has left may seem to go on for ever. Its thread's samples wait this long,
const MAX_WAIT_NS: u64 = 60_000_000_000;
/// and only so many.
const MAX_WAITING: usize = 1 << 18;
/// A sample can come this long after its call has ended: a wait's weight is settled late.
const MAX_LATE_NS: u64 = 10_000_000_000;
const MAX_LABEL_SETS: usize = 1 << 16;

pub struct SlowCalls {
    limit_ns: u64,
    /// Those of time on and off the CPU, and of other events.
    labelled: Vec<StreamId>,
    /// For each function, the stream of all its calls and that of the slow ones.
    calls: Vec<[StreamId; 2]>,
    /// The fast calls and the slow ones, each in order, without those within others.
    ended: FxHashMap<Runner, [Vec<Range<u64>>; 2]>,
    /// The start of the oldest call.
    in_progress: FxHashMap<Runner, u64>,
    known_until_ns: u64,
    /// By thread, in order: when it was sampled, and in which goroutine.
    goroutines: FxHashMap<u32, Vec<(u64, Runner)>>,
    waiting: Vec<Sample>,
    tables: Tables,
}

/// What the ids of one pipeline stand for.
#[derive(Default)]
struct Tables {
    tids: Vec<u32>,
    /// The latest ones.
    label_sets: VecDeque<LabelSet>,
    forgotten: usize,
}

impl Tables {
    fn add(&mut self, label_sets: &[LabelSet]) {
        self.label_sets.extend(label_sets.iter().cloned());
    }

    fn trim(&mut self) {
        self.forgotten +=
            self.label_sets.drain(..self.label_sets.len().saturating_sub(MAX_LABEL_SETS)).count();
    }

    fn with_label(
        &self,
        own: Option<LabelSetId>,
        is_slow: bool,
        interner: &mut Interner,
    ) -> Option<LabelSetId> {
        let (none, value) = (LabelSet::default(), if is_slow { "slow" } else { "fast" });
        let set = own
            .map_or(Some(&none), |id| self.label_sets.get(id.index().checked_sub(self.forgotten)?));
        set.map(|set| interner.labels(&set.with(CALL_LABEL, value))).or(own)
    }
}

impl SlowCalls {
    pub fn new(limit_ns: u64, labelled: Vec<StreamId>, calls: Vec<[StreamId; 2]>) -> Self {
        let (ended, in_progress, goroutines, waiting, tables) = Default::default();
        Self {
            limit_ns,
            labelled,
            calls,
            ended,
            in_progress,
            known_until_ns: 0,
            goroutines,
            waiting,
            tables,
        }
    }

    pub(super) fn event(&mut self, event: &CallEvent) {
        match event {
            CallEvent::Ended(runner, times_ns) => {
                let is_slow = times_ns.end - times_ns.start >= self.limit_ns;
                let calls = &mut self.ended.entry(*runner).or_default()[usize::from(is_slow)];
                calls.truncate(calls.partition_point(|inner| inner.start < times_ns.start));
                calls.push(times_ns.clone());
            }
            CallEvent::InProgress { time_ns, starts_ns } => {
                self.known_until_ns = *time_ns;
                self.in_progress.clear();
                for &(runner, start_ns) in starts_ns {
                    let oldest_ns = self.in_progress.entry(runner).or_insert(start_ns);
                    *oldest_ns = start_ns.min(*oldest_ns);
                }
            }
        }
    }

    /// Notes the goroutine of a sample of Go.
    pub(super) fn observe(&mut self, sample: &RawSample<'_>) {
        if let UserStack::Copied(context) = sample.user
            && context.go.is_some()
            && sample.detail.duration_ns == 0
        {
            let address = context.registers[if context.abi == Abi::Aarch64 { 28 } else { 14 }];
            let seen = self.goroutines.entry(sample.tid).or_default();
            let place = seen.partition_point(|&(time_ns, _)| time_ns <= sample.time_ns);
            seen.insert(place, (sample.time_ns, Runner::Goroutine { pid: sample.pid, address }));
        }
    }

    fn runners(&self, tid: u32, time_ns: u64) -> impl Iterator<Item = Runner> + use<> {
        let seen = self.goroutines.get(&tid).map_or(&[][..], Vec::as_slice);
        let last = seen[..seen.partition_point(|&(own_ns, _)| own_ns <= time_ns)].last();
        [Runner::Thread(tid)].into_iter().chain(last.map(|&(_, goroutine)| goroutine))
    }

    /// Time without a stack can begin in a call and go on long after it.
    fn is_within(&self, runner: Runner, time_ns: u64, duration_ns: u64, is_slow: bool) -> bool {
        let calls = self.ended.get(&runner).map_or(&[][..], |calls| &calls[usize::from(is_slow)]);
        calls
            .get(calls.partition_point(|call| call.end <= time_ns))
            .is_some_and(|it| it.contains(&time_ns) && duration_ns <= it.end - time_ns)
    }

    /// Takes the batch's samples, and puts in those that need wait no longer. With `is_last` that is
    /// all, and the ids start anew.
    pub(super) fn settle(&mut self, interner: &mut Interner, start_ns: u64, is_last: bool) {
        self.tables.tids.extend(interner.batch.threads.iter().map(|thread| thread.tid));
        self.tables.add(&interner.batch.label_sets);
        let known_sets = interner.batch.label_sets.len();
        let mut samples = std::mem::take(&mut self.waiting);
        let excess = samples.len().saturating_sub(MAX_WAITING);
        samples.append(&mut interner.batch.samples);
        for (index, mut sample) in samples.into_iter().enumerate() {
            let mut slow_stream = None;
            let is_slow =
                if let Some(&[_, slow]) = self.calls.iter().find(|it| it[0] == sample.stream) {
                    slow_stream = Some(slow).filter(|_| sample.duration_ns >= self.limit_ns);
                    Some(slow_stream.is_some())
                } else if self.labelled.contains(&sample.stream) {
                    let (tid, time_ns) =
                        (self.tables.tids[sample.thread.index()], start_ns + sample.time_ns);
                    let any = |test: &dyn Fn(Runner) -> bool| self.runners(tid, time_ns).any(test);
                    let is_undecided = time_ns >= self.known_until_ns
                        || self.known_until_ns - time_ns < MAX_WAIT_NS
                            && any(&|runner| {
                                self.in_progress.get(&runner).is_some_and(|&it| it <= time_ns)
                            });
                    let kind = [true, false].into_iter().find(|&it| {
                        any(&|runner| self.is_within(runner, time_ns, sample.duration_ns, it))
                    });
                    if is_undecided && kind != Some(true) && !is_last && index >= excess {
                        self.waiting.push(sample);
                        continue;
                    }
                    kind
                } else {
                    None
                };
            if let Some(is_slow) = is_slow {
                sample.labels = self.tables.with_label(sample.labels, is_slow, interner);
            }
            interner.batch.samples.push(sample);
            interner.batch.samples.extend(slow_stream.map(|stream| Sample { stream, ..sample }));
        }
        self.tables.add(&interner.batch.label_sets[known_sets..]);
        self.tables.trim();
        if is_last {
            self.tables = Tables::default();
        }
        self.forget_past(start_ns);
    }

    fn forget_past(&mut self, start_ns: u64) {
        let waiting_ns = self.waiting.iter().map(|sample| start_ns + sample.time_ns);
        let since_ns = waiting_ns.fold(self.known_until_ns.saturating_sub(MAX_LATE_NS), u64::min);
        self.ended.retain(|_, lists| {
            lists.iter_mut().for_each(|calls| calls.retain(|call| call.end >= since_ns));
            lists.iter().any(|calls| !calls.is_empty())
        });
        self.goroutines.retain(|_, seen| {
            seen.retain(|&(time_ns, _)| time_ns >= since_ns);
            !seen.is_empty()
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Occasion, StackId, State, Stream, Thread, ThreadId, Times, Wait};
    use crate::pipeline::{Route, Streams};

    const MS: u64 = 1_000_000;

    /// A thread runs and then sleeps, 100 ms each. Chance takes few samples, and at uneven times.
    #[test]
    fn wall_time_is_labelled_by_when_it_was_seen() {
        let calls = Stream::new("calls:f", Stream::NANOSECONDS, 1);
        let all = [Stream::new("wall", Stream::NANOSECONDS, 1), calls.of_slow_ones(), calls];
        let route = Route { is_accounted: true, ..Route::default() };
        let (mut streams, mut interner) =
            (Streams::new(vec![route], &all, Some(25 * MS)), Interner::default());
        interner.batch.threads.push(Thread { tid: 7, ..Thread::default() });
        let out = &mut interner.batch.samples;
        let at = |ms, stack, state| Sample {
            state,
            ..Sample::new(StreamId::FIRST, ms * MS, ThreadId(0), StackId(stack), 25 * MS)
        };
        let (pid, comm, cgroup, cpu, opened_ns) = Default::default();
        let clock = |occasion, slept_ms: u64, wait| {
            let totals = [100 * MS, slept_ms * MS, 0, 0];
            Times {
                pid,
                tid: 7,
                comm,
                cgroup,
                cpu,
                opened_ns,
                occasion,
                totals,
                by_chance: totals,
                wait,
            }
        };
        let raw = clock(Occasion::Poll, 0, None);
        let (raw, no_stack) = (raw.empty_sample(0), at(0, 0, State::Running));
        for (ms, stack) in [(2, 1), (5, 2), (8, 3), (60, 4)] {
            streams.add(&raw, at(ms, stack, State::Running), out);
        }
        streams.report(100 * MS, &clock(Occasion::Poll, 0, None), no_stack, out);
        let (state, spent) = (State::Sleeping, [MS, 0]);
        let wait =
            Wait { since_ns: 1, state, spent, one_in: 100, is_throttled: false, futex: None };
        streams.add(&raw, at(111, 5, state), out);
        streams.report(111 * MS, &clock(Occasion::Wait, 10, Some(wait)), no_stack, out);
        streams.report(200 * MS, &clock(Occasion::End, 100, None), no_stack, out);
        // It begins in a call, and outlasts it.
        out.push(Sample { duration_ns: 25 * MS, ..at(210, 0, State::Running) });

        let mut calls = SlowCalls::new(20 * MS, vec![StreamId::FIRST], Vec::new());
        for ms in [4..6, 20..55, 70..95, 109..112, 130..170, 209..211] {
            calls.event(&CallEvent::Ended(Runner::Thread(7), ms.start * MS..ms.end * MS));
        }
        calls.settle(&mut interner, 0, true);
        let (batch, _) = interner.take();
        let label = |id: LabelSetId| batch.label_sets[id.index()].get(CALL_LABEL);
        let found: Vec<_> = batch
            .samples
            .iter()
            .map(|it| (it.stack.0, it.weight / MS, it.labels.and_then(label)))
            .collect();
        let fast = Some("fast");
        assert_eq!(
            found,
            [
                (1, 25, None),
                (2, 25, fast),
                (3, 25, None),
                (4, 25, None),
                (5, 100, fast),
                (0, 25, None)
            ]
        );
    }

    #[test]
    fn a_sample_waits_for_the_end_of_its_outermost_call() {
        let (mut interner, runner) = (Interner::default(), Runner::Thread(7));
        let mut calls = SlowCalls::new(100, vec![StreamId::FIRST], Vec::new());
        let mut sets = Vec::new();
        let mut settle = |calls: &mut SlowCalls, interner: &mut Interner| {
            calls.settle(interner, 1000, false);
            let (batch, _) = interner.take();
            sets.extend(batch.label_sets);
            let label = |id: LabelSetId| sets[id.index()].pairs()[0].1.to_string();
            batch
                .samples
                .iter()
                .map(|it| (it.time_ns, it.labels.map(label).unwrap_or_default()))
                .collect::<Vec<_>>()
        };
        interner.batch.threads.push(Thread { tid: 7, ..Thread::default() });
        let at = |time_ns| Sample::new(StreamId::FIRST, time_ns, ThreadId(0), StackId(0), 1);
        interner.batch.samples.extend([5, 15, 25, 45].map(at));
        calls.event(&CallEvent::Ended(runner, 1010..1020));
        calls.event(&CallEvent::Ended(runner, 1040..1050));
        calls.event(&CallEvent::InProgress { time_ns: 1060, starts_ns: vec![(runner, 1030)] });
        assert_eq!(
            settle(&mut calls, &mut interner),
            [(5, String::new()), (15, "fast".into()), (25, String::new())]
        );

        calls.event(&CallEvent::Ended(runner, 1030..1200));
        calls.event(&CallEvent::InProgress { time_ns: 1300, starts_ns: Vec::new() });
        assert_eq!(settle(&mut calls, &mut interner), [(45, "slow".into())]);
    }
}
