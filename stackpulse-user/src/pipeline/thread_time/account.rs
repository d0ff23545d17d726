//! One thread's time. Each nanosecond that its clock reports goes one of three ways: to a wait that
//! stands for itself, to a [`Pool`] that samples share, or to `[unattributed]`.

use super::pool::{Pool, Stretch};
use super::turns::Turns;
use super::wakes::{Awaited, Part, Wakes};
use crate::model::{Sample, State, Times, Wait};

/// By their codes, as in [`Times::totals`].
const STATES: [State; 4] = [State::Running, State::Sleeping, State::DiskWait, State::Runnable];

/// Which time is counted.
#[derive(Clone, Copy)]
pub struct Scope {
    /// The timer's period, or `None` if its samples do not cover all time on a CPU. That time is
    /// then left out, and any samples keep their weights.
    pub period_ns: Option<u64>,
    /// The end of the recording. Its last scan comes later, and sees more of each wait.
    pub end_ns: u64,
    /// Unless it is 0, shorter waits are left out, and so is all waiting that was not reported.
    pub min_wait_ns: u64,
    /// Whether the turns of a wait for the GIL become one.
    pub merges_turns: bool,
    /// Whether a sample stays where it was seen, since that time tells which call it was in.
    pub keeps_times: bool,
}

#[derive(Default)]
pub struct Account {
    /// `None` before the first report.
    opened_ns: Option<u64>,
    /// `None` also from a renewal until the next report.
    identity: Option<Identity>,
    /// The time of the last report, or without one, of the first sample.
    heard_ns: u64,
    /// All time before this has gone its way.
    covered_ns: u64,
    by_state: [StateTime; 4],
    /// The stack of the wait that the next report is about.
    fresh: Option<Sample>,
    /// The last wait that was reported with a weight.
    wait: Option<CountedWait>,
    turns: Turns,
}

struct Identity {
    comm: [u8; 16],
    cgroup: u64,
    unattributed: Sample,
}

#[derive(Default)]
struct CountedWait {
    since_ns: u64,
    /// With its stack, if that is known.
    sample: Option<Sample>,
    /// As [`Wait::spent`].
    counted: [u64; 2],
}

impl CountedWait {
    /// What is new of its sleep, and of its wait for a CPU.
    fn advance(
        &mut self,
        now_ns: u64,
        wait: &Wait,
        is_gil: bool,
        scope: Scope,
    ) -> [Option<(State, Stretch)>; 2] {
        let ends = [(wait.state, now_ns.saturating_sub(wait.spent[1])), (State::Runnable, now_ns)];
        std::array::from_fn(|part| {
            let ((state, end_ns), spent) = (ends[part], wait.spent[part]);
            // Turns are measured once they are merged.
            (is_gil || spent >= scope.min_wait_ns).then(|| {
                let length = spent.saturating_sub(self.counted[part]);
                self.counted[part] += length;
                (state, Stretch::new(&(end_ns.saturating_sub(length)..end_ns), length))
            })
        })
    }
}

#[derive(Default)]
struct StateTime {
    /// All that has gone its way, and how much of that went to the pool.
    counted: u64,
    pooled: u64,
    pool: Pool,
}

impl Account {
    pub fn heard_ns(&self) -> u64 {
        self.heard_ns
    }

    pub fn unattributed(&self, times: &Times) -> Option<Sample> {
        let Identity { comm, cgroup, unattributed } = *self.identity.as_ref()?;
        let is_same =
            (self.opened_ns, comm, cgroup) == (Some(times.opened_ns), times.comm, times.cgroup);
        is_same.then_some(unattributed)
    }

    pub fn add(&mut self, sample: Sample) {
        if self.heard_ns == 0 {
            self.heard_ns = sample.time_ns;
        }
        if sample.state == State::Running {
            self.time_in(State::Running).pool.add_estimate(sample);
        } else {
            self.fresh = Some(sample);
        }
    }

    /// The one with the stack of the wait that `times` is about to report.
    pub fn sample_of(&mut self, times: &Times) -> Option<&mut Sample> {
        let since_ns = times.wait?.since_ns;
        let known = self.wait.as_mut().filter(|it| it.since_ns == since_ns);
        self.fresh.as_mut().or(known.and_then(|it| it.sample.as_mut()))
    }

    fn time_in(&mut self, state: State) -> &mut StateTime {
        &mut self.by_state[usize::from(state.code())]
    }

    pub fn report(
        &mut self,
        now_ns: u64,
        times: &Times,
        unattributed: Sample,
        scope: Scope,
        wakes: &Wakes,
        out: &mut Vec<Sample>,
    ) {
        let fresh = self.fresh.take();
        // The id has a new owner, and the last report of the old one was lost.
        if self.opened_ns.is_some_and(|it| it != times.opened_ns) {
            std::mem::take(self).settle_all(scope, wakes, out);
        }
        let wait_ns = times.wait.map_or(0, |wait| wait.spent[0] + wait.spent[1]);
        let wait_start_ns = now_ns.saturating_sub(wait_ns);
        if self.opened_ns.replace(times.opened_ns).is_none() {
            self.covered_ns = wait_start_ns.saturating_sub(times.totals.iter().sum());
        }
        self.identity = Some(Identity { comm: times.comm, cgroup: times.cgroup, unattributed });
        self.heard_ns = now_ns;
        // A scan's report can be overtaken by those of later waits.
        if times.wait.zip(self.wait.as_ref()).is_some_and(|(it, last)| it.since_ns < last.since_ns)
        {
            return;
        }

        let before_wait = self.covered_ns.min(wait_start_ns)..wait_start_ns;
        for (index, state) in STATES.into_iter().enumerate() {
            let is_counted = if state == State::Running {
                scope.period_ns.is_some()
            } else {
                scope.min_wait_ns == 0
            };
            if !is_counted {
                continue;
            }
            let time = &mut self.by_state[index];
            // What has been counted of the current wait is not in the totals yet. But a thread that
            // is still in that wait has nothing new in them either.
            let new = times.totals[index].saturating_sub(time.counted);
            let by_chance = times.by_chance[index].saturating_sub(time.pooled).min(new);
            (time.counted, time.pooled) = (time.counted + new, time.pooled + by_chance);
            let [by_chance, missed] = [by_chance, new - by_chance]
                .map(|weight| Stretch::new(&before_wait, weight).before(scope.end_ns));
            time.pool.add_time(by_chance);
            out.extend(missed.as_sample(Sample { state, ..unattributed }));
        }
        self.covered_ns = self.covered_ns.max(wait_start_ns);
        if let Some(wait) = times.wait.filter(|wait| wait.one_in != 0) {
            self.count_wait(now_ns, (times.tid, &wait), (fresh, unattributed), scope, wakes, out);
            self.covered_ns = self.covered_ns.max(now_ns);
        }
        self.pass_on_turns(wait_start_ns, scope, wakes, out);
    }

    /// Counts what the wait has lasted since its last report.
    fn count_wait(
        &mut self,
        now_ns: u64,
        (tid, wait): (u32, &Wait),
        (fresh, unattributed): (Option<Sample>, Sample),
        scope: Scope,
        wakes: &Wakes,
        out: &mut Vec<Sample>,
    ) {
        let mut known =
            self.wait.take().filter(|it| it.since_ns == wait.since_ns).unwrap_or_default();
        (known.since_ns, known.sample) = (wait.since_ns, fresh.or(known.sample));
        let sample = known.sample.unwrap_or(unattributed);
        let (id, is_gil) = ((tid, wait.since_ns), sample.state == State::GilWait);
        let awaited = Awaited { id, futex: wait.futex, is_gil };
        for (state, stretch) in known.advance(now_ns, wait, is_gil, scope).into_iter().flatten() {
            self.count_time(wait, state, stretch, scope);
            let shown = match state {
                // A waiter for the GIL wakes every 5 ms only to look at it, so its wait for a CPU is a
                // part of that for the lock.
                _ if is_gil => State::GilWait,
                State::Runnable if wait.is_throttled => State::Throttled,
                _ => state,
            };
            let sample = stretch.before(scope.end_ns).as_sample(Sample { state: shown, ..sample });
            let Some(sample) = sample else { continue };
            let during = sample.time_ns..sample.time_ns + sample.duration_ns;
            let part = Part { sample, during, wait: awaited, one_in: wait.one_in, state };
            if is_gil && scope.merges_turns {
                self.turns.add(part, wakes);
            } else {
                self.pass_on(part, wakes, out);
            }
        }
        self.wait = Some(known);
    }

    fn count_time(&mut self, wait: &Wait, state: State, stretch: Stretch, scope: Scope) {
        let time = self.time_in(state);
        time.counted += stretch.weight;
        if wait.one_in != 1 {
            time.pooled += stretch.weight;
            time.pool.add_time(stretch.before(scope.end_ns));
        }
    }

    fn pass_on_turns(&mut self, known_ns: u64, scope: Scope, wakes: &Wakes, out: &mut Vec<Sample>) {
        while let Some(turn) = self.turns.take_due(known_ns, scope.min_wait_ns, wakes) {
            self.pass_on(turn, wakes, out);
        }
    }

    /// Links a part of a wait to those that it was spent for. A wait for a CPU is nobody's.
    fn pass_on(&mut self, part: Part, wakes: &Wakes, out: &mut Vec<Sample>) {
        let Part { sample, during, wait, one_in, state } = part;
        let has_waker = wait.is_gil || state != State::Runnable;
        if one_in != 1 {
            let link = if has_waker { wakes.draw(wait, &during) } else { None };
            let weight = sample.weight.saturating_mul(one_in.into());
            self.time_in(state).pool.add_estimate(Sample { weight, link, ..sample });
        } else if has_waker {
            wakes.divide(wait, during, sample, out);
        } else {
            out.push(sample);
        }
    }

    /// Settles the pools that have gathered enough.
    pub fn settle_ripe(&mut self, now_ns: u64, scope: Scope, out: &mut Vec<Sample>) {
        self.settle(
            scope,
            |pool, state| pool.is_ripe(now_ns, state, scope.period_ns.unwrap_or(0)),
            out,
        );
    }

    pub fn settle_all(&mut self, scope: Scope, wakes: &Wakes, out: &mut Vec<Sample>) {
        self.pass_on_turns(u64::MAX, scope, wakes, out);
        self.settle(scope, |_, _| true, out);
    }

    fn settle(
        &mut self,
        scope: Scope,
        is_due: impl Fn(&Pool, State) -> bool,
        out: &mut Vec<Sample>,
    ) {
        for (StateTime { pool, .. }, state) in self.by_state.iter_mut().zip(STATES) {
            if is_due(pool, state) {
                let pool = std::mem::take(pool);
                match &self.identity {
                    Some(Identity { unattributed, .. }) => {
                        let unattributed = Sample { state, ..*unattributed };
                        let period_ns = scope.period_ns.unwrap_or(0);
                        pool.settle(unattributed, period_ns, scope.keeps_times, out);
                    }
                    // It has no clock, as when there are too many threads.
                    None => out.extend(pool.into_estimates()),
                }
            }
        }
    }

    /// Forgets the ids of its thread and its stacks. Its pools must be settled.
    pub fn renew(&mut self) {
        (self.identity, self.fresh, self.heard_ns, self.covered_ns) = (None, None, 0, 0);
        self.wait.iter_mut().for_each(|wait| wait.sample = None);
    }
}
