//! Each sample that lasted, and the whole waits that those are pieces of.

use std::ops::Range;

use super::kind::{LockKind, Primitive};
use crate::model::{Sample, State, Thread, WakeCause};
use crate::profile::entry::Context;
use crate::profile::interner::Interner;

/// A spool keeps whole microseconds, and no thread leaves one wait for the next in that time.
const MAX_GAP_NS: u64 = 1000;
/// Between two turns of one wait, a thread only waits for a CPU.
const MAX_TURN_GAP_NS: u64 = 100_000_000;

/// What some pieces have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Source {
    pub context: Context,
    /// It passes the filter. The others only explain those that do.
    pub is_kept: bool,
    pub(super) awaited: Primitive,
    /// What the waker released.
    pub(super) released: Option<LockKind>,
    pub(super) is_timed_out: bool,
    /// These three number the threads and processes of all hosts, whatever they were called.
    pub(super) process: u32,
    pub(super) thread: u32,
    pub(super) waker: Option<u32>,
}

impl Source {
    /// Whether its thread was held up, and did not just have nothing to do.
    pub fn is_held_up(&self) -> bool {
        match self.awaited.kind {
            _ if self.context.state == State::GilWait => true,
            Some(LockKind::Join) => false,
            kind => kind.is_some_and(LockKind::is_held) || !self.context.is_idle,
        }
    }

    /// Whether a thread ended the wait through a lock.
    pub(super) fn is_released(&self) -> bool {
        self.released.is_some_and(LockKind::is_lock)
    }

    /// Whether its waker released the same kind of lock. A release that ends by jumping to the system
    /// call has no frame of its own.
    pub(super) fn is_handed_over(&self) -> bool {
        self.released.is_some_and(|it| it == LockKind::Futex || Some(it) == self.awaited.kind)
    }

    /// Whether the timer only ended a turn of the wait. Up to JDK 23, one of a monitor's waiters polls
    /// it: see `_Responsible` in
    /// <https://github.com/openjdk/jdk/blob/jdk-21-ga/src/hotspot/share/runtime/objectMonitor.cpp>.
    pub(super) fn goes_on(&self) -> bool {
        self.is_timed_out && self.awaited.kind == Some(LockKind::JavaMonitor)
    }

    /// Neither on a CPU nor waiting for one.
    pub fn is_blocked(&self) -> bool {
        matches!(self.context.state, State::Sleeping | State::DiskWait | State::GilWait)
    }
}

/// One sample.
#[derive(Clone, Copy)]
pub struct Piece {
    pub start_ns: u64,
    pub duration_ns: u64,
    pub weight: u64,
    pub count: u32,
    pub source: u32,
}

impl Piece {
    /// Until it is gathered, its source is the `entry` of a tally.
    pub(in crate::profile) fn of(sample: &Sample, entry: u32) -> Self {
        let Sample { time_ns: start_ns, duration_ns, weight, count, .. } = *sample;
        Self { start_ns, duration_ns, weight, count, source: entry }
    }

    pub fn end_ns(&self) -> u64 {
        self.start_ns.saturating_add(self.duration_ns)
    }

    pub(super) fn stands_for_itself(&self) -> bool {
        self.weight.abs_diff(self.duration_ns) <= MAX_GAP_NS
    }

    /// Of two that one thread spent in one state: whether they are pieces of one wait.
    pub(super) fn leads_to(&self, next: &Self) -> bool {
        let are_exact = self.stands_for_itself() && next.stands_for_itself();
        are_exact && self.end_ns().abs_diff(next.start_ns) <= MAX_GAP_NS
    }
}

/// A whole wait or call.
pub struct Interval {
    pub start_ns: u64,
    pub duration_ns: u64,
    /// How many it stands for. One that was picked from many stands for those.
    pub count: f64,
    /// That of its last piece that passes the filter, or else of its last.
    pub source: u32,
    pub pieces: Range<usize>,
}

impl Interval {
    pub fn end_ns(&self) -> u64 {
        self.start_ns.saturating_add(self.duration_ns)
    }
}

#[derive(Default)]
pub struct Intervals {
    pub sources: Vec<Source>,
    /// By thread, state and time.
    pub pieces: Vec<Piece>,
    /// In the same order. Time on a CPU, and that of many waits together, is in none of them.
    pub whole: Vec<Interval>,
    /// By thread, the pieces of each of its states.
    runs: Vec<Vec<Range<usize>>>,
    /// By process and tid.
    threads: Interner<(u32, u32)>,
}

impl Intervals {
    pub fn source(&self, index: u32) -> &Source {
        &self.sources[index as usize]
    }

    pub fn kept(&self) -> impl Iterator<Item = &Interval> {
        self.whole.iter().filter(|it| self.source(it.source).is_kept)
    }

    pub fn pieces_of(&self, interval: &Interval) -> impl Iterator<Item = &Piece> {
        self.pieces[interval.pieces.clone()].iter().filter(|it| self.source(it.source).is_kept)
    }

    pub(super) fn weights_by_source(&self) -> Vec<u64> {
        let mut weights = vec![0_u64; self.sources.len()];
        for piece in &self.pieces {
            let weight = &mut weights[piece.source as usize];
            *weight = weight.saturating_add(piece.weight);
        }
        weights
    }

    pub fn weight_of(&self, interval: &Interval) -> u64 {
        self.pieces_of(interval).map(|it| it.weight).fold(0, u64::saturating_add)
    }

    pub(super) fn last_piece(&self, interval: &Interval) -> &Piece {
        &self.pieces[interval.pieces.end - 1]
    }

    /// The number of the thread `tid` in one of the processes.
    pub(super) fn thread_of(&self, process: u32, tid: u32) -> Option<u32> {
        self.threads.find(&(process, tid))
    }

    /// Whether the thread's own time was recorded.
    pub(super) fn is_recorded(&self, thread: u32) -> bool {
        !self.runs[thread as usize].is_empty()
    }

    /// For each state, the pieces of a thread that reach into `time`.
    pub(super) fn during(&self, thread: u32, time: Range<u64>) -> impl Iterator<Item = &[Piece]> {
        self.runs[thread as usize].iter().map(move |run| {
            let run = &self.pieces[run.clone()];
            let run = &run[..run.partition_point(|it| it.start_ns < time.end)];
            let first = run.partition_point(|it| it.start_ns <= time.start).saturating_sub(1);
            let is_over = run.get(first).is_some_and(|it| it.end_ns() <= time.start);
            &run[first + usize::from(is_over)..]
        })
    }

    /// Drops from the filter's choice all but the intervals of at least this length.
    pub(super) fn keep_from(&mut self, least_ns: u64) {
        let count = self.sources.len() as u32;
        self.sources.extend_from_within(..);
        self.sources[count as usize..].iter_mut().for_each(|it| it.is_kept = false);
        self.pieces.iter_mut().for_each(|it| it.source += count);
        for interval in &mut self.whole {
            if interval.duration_ns < least_ns {
                interval.source += count;
            } else {
                self.pieces[interval.pieces.clone()].iter_mut().for_each(|it| it.source -= count);
            }
        }
    }

    fn join(&mut self, run: Range<usize>, has_waits: bool, is_time: bool) {
        let Self { sources, pieces, whole, .. } = self;
        let is_next_turn = |one: &Piece, next: &Piece| {
            let [own, other] = [one, next].map(|it| &sources[it.source as usize]);
            own.goes_on()
                && own.context.stack == other.context.stack
                && one.stands_for_itself()
                && next.stands_for_itself()
                && next.start_ns.checked_sub(one.end_ns()).is_some_and(|it| it <= MAX_TURN_GAP_NS)
        };
        let mut start = run.start;
        for parts in pieces[run]
            .chunk_by(|one, next| has_waits && one.leads_to(next) || is_next_turn(one, next))
        {
            let (first, mut last) = (parts[0], parts[parts.len() - 1]);
            let pieces = start..start + parts.len();
            start = pieces.end;
            let is_running = sources[first.source as usize].context.state == State::Running;
            let is_sum = first.weight < first.duration_ns && !first.stands_for_itself();
            if has_waits && (is_running || is_sum) {
                continue;
            }
            let count = match is_time {
                true if first.stands_for_itself() => 1.0,
                true => first.weight as f64 / first.duration_ns as f64,
                false => first.count.into(),
            };
            let duration_ns = last.end_ns() - first.start_ns;
            last = *parts.iter().rfind(|it| sources[it.source as usize].is_kept).unwrap_or(&last);
            let (start_ns, source) = (first.start_ns, last.source);
            whole.push(Interval { start_ns, duration_ns, count, source, pieces });
        }
    }
}

/// Gathers the pieces of any number of recordings.
#[derive(Default)]
pub struct Gatherer {
    sources: Interner<Source>,
    /// By host and pid; by process and tid.
    processes: Interner<(String, u32)>,
    threads: Interner<(u32, u32)>,
    pieces: Vec<Piece>,
}

impl Gatherer {
    /// Returns the number of the source. Each thread comes with what its stack ends in.
    pub fn source(
        &mut self,
        (context, is_kept): (Context, bool),
        host: &str,
        (waiter, awaited): (&Thread, Primitive),
        waker: Option<(&Thread, Primitive)>,
    ) -> u32 {
        let mut number = |thread: &Thread| {
            let process = self.processes.intern((host.into(), thread.pid));
            (process, self.threads.intern((process, thread.tid)))
        };
        let ((process, thread), released) = (number(waiter), waker.and_then(|it| it.1.kind));
        let is_timed_out = waker.and_then(|it| WakeCause::of(it.0)) == Some(WakeCause::Timer);
        let waker = waker.map(|it| number(it.0).1);
        self.sources.intern(Source {
            context,
            is_kept,
            awaited,
            released,
            is_timed_out,
            process,
            thread,
            waker,
        })
    }

    /// `sources` has one for each entry of the tally that the pieces are from.
    pub fn add(&mut self, pieces: Vec<Piece>, sources: &[u32]) {
        let renumber = |piece: Piece| Piece { source: sources[piece.source as usize], ..piece };
        self.pieces.extend(pieces.into_iter().map(renumber));
    }

    pub fn finish(self, has_waits: bool, is_time: bool) -> Intervals {
        let Self { sources, threads, mut pieces, .. } = self;
        let sources = sources.into_vec();
        let run_of = |piece: &Piece| {
            let source = &sources[piece.source as usize];
            (source.thread, source.context.state.code())
        };
        pieces.sort_unstable_by_key(|it| (run_of(it), it.start_ns));
        let (mut runs, mut start) = (vec![Vec::new(); threads.len()], 0);
        for run in pieces.chunk_by(|one, next| run_of(one) == run_of(next)) {
            runs[run_of(&run[0]).0 as usize].push(start..start + run.len());
            start += run.len();
        }
        let all = runs.concat();
        let mut intervals = Intervals { sources, pieces, whole: Vec::new(), runs, threads };
        all.into_iter().for_each(|run| intervals.join(run, has_waits, is_time));
        intervals
    }
}
