//! When the probes on the functions that allocate are in place, and what their samples then weigh.
//!
//! The probes stay for as long as their cost fits the budget, so a quiet target is seen whole. After
//! that they come back for a *window* now and then, whose first calls also stand for those of the gap.
//!
//! A target runs slower in a window, so the gap's calls do not follow from its length. They follow
//! from its frees, which are always counted. One that hardly frees needs ever new pages, so there they
//! follow from its page faults, or else from its CPU time.

use std::ops::Range;

use fastrand::Rng;

/// The budget of this much time can be saved up.
const SAVINGS_NS: f64 = 4e9;
/// That of this time is spent in one window, on average.
const CYCLE_NS: f64 = 0.5e9;
/// The probes also cost while they come and go, so a window that spent less would be mostly waste.
const MIN_WINDOW_NS: f64 = 20e6;
/// What the probes add to a call, as a multiple of the time from the one on its entry to that on its
/// return. That time has one trap, and lacks the dearer one by which the kernel steps over the return.
pub const COST_FACTOR: f64 = 4.0;
const FIRST_COST_NS: f64 = 3000.0;
/// How often to look whether the probes are back.
const PLANTING_NS: u64 = 1_000_000;
/// How long a window's calls may take beyond the expected time, since the target has to get a CPU.
const PATIENCE_NS: u64 = 100_000_000;
/// Targets are quiet until they have spent this share of the savings.
const QUIET_SHARE: f64 = 0.1;
/// Fewer in a window, as with huge pages, are too coarse a measure.
const MIN_FAULTS: f64 = 16.0;

/// Totals since the start.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub now_ns: u64,
    pub calls: u64,
    pub frees: u64,
    /// Of the targets.
    pub cpu_ns: u64,
    /// They are dear to read, so [`DutyCycle`] asks for them when it needs them.
    pub faults: Option<u64>,
    pub timed_calls: u64,
    pub timed_ns: u64,
}

impl Counts {
    /// What the probes add to one call that allocates.
    pub fn call_cost_ns(&self) -> f64 {
        match self.timed_calls {
            0 => FIRST_COST_NS,
            calls => (COST_FACTOR * self.timed_ns as f64 / calls as f64).max(1.0),
        }
    }

    fn hardly_frees_since(&self, start: &Self) -> bool {
        4 * (self.frees - start.frees) < self.calls - start.calls
    }
}

/// What is to be, until the next step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Demand {
    /// The probes are in place, and calls are sampled. The next step is due at this count of calls.
    Window {
        number: u64,
        until_call: u64,
    },
    Gap {
        wants_probes: bool,
        until_ns: u64,
    },
}

enum Phase {
    /// A window from which nothing is learnt. A process's usage is known only from its first sample on.
    Quiet,
    /// With the counts from which the target's habits are learnt.
    Window(Counts),
    Gap {
        wanted_credit_ns: f64,
    },
    Planting,
}

/// The calls that stand for a gap too.
#[derive(Default)]
struct Scale {
    calls: Range<u64>,
    /// If the target has not made them by then, it has turned to something else.
    until_ns: u64,
    factor: f64,
}

pub struct DutyCycle {
    /// The budget, as a share of one CPU.
    share: f64,
    credit_ns: f64,
    phase: Phase,
    number: u64,
    last: Counts,
    /// The counts at both ends of the last window.
    window: [Counts; 2],
    scale: Scale,
    /// The calls of all gaps that have ended.
    missed: f64,
    rng: Rng,
}

impl DutyCycle {
    pub fn new(share: f64, start: Counts, rng: Rng) -> Self {
        let (phase, scale) = (Phase::Quiet, Scale::default());
        let credit_ns = Self::most_credit_ns(share);
        Self {
            share,
            credit_ns,
            phase,
            number: 1,
            last: start,
            window: [start; 2],
            scale,
            missed: 0.0,
            rng,
        }
    }

    fn most_credit_ns(share: f64) -> f64 {
        (share * SAVINGS_NS).max(2.0 * MIN_WINDOW_NS)
    }

    /// How many calls like it the call with this number stands for.
    pub fn factor(&self, call: u64, time_ns: u64) -> f64 {
        let Scale { calls, until_ns, factor } = &self.scale;
        if calls.contains(&call) && time_ns < *until_ns { *factor } else { 1.0 }
    }

    /// `has_probes` says whether all of them are in place.
    pub fn step(&mut self, now: Counts, has_probes: bool, faults: impl FnOnce() -> u64) -> Demand {
        let (last, cost_ns) = (std::mem::replace(&mut self.last, now), now.call_cost_ns());
        let most_ns = Self::most_credit_ns(self.share);
        self.credit_ns += self.share * (now.now_ns - last.now_ns) as f64;
        self.credit_ns = self.credit_ns.min(most_ns) - (now.calls - last.calls) as f64 * cost_ns;
        let is_owing = now.calls < self.scale.calls.end && now.now_ns < self.scale.until_ns;
        let quiet_ns = (1.0 - QUIET_SHARE) * most_ns;
        let can_learn =
            |start: Counts| (now.calls - start.calls) as f64 * cost_ns >= MIN_WINDOW_NS / 2.0;
        match self.phase {
            Phase::Quiet if self.credit_ns < quiet_ns => {
                self.phase = Phase::Window(Counts { faults: Some(faults()), ..now });
            }
            Phase::Window(start) if self.credit_ns <= 0.0 && !is_owing && can_learn(start) => {
                // A length that is left to chance keeps step with no target.
                let mean_ns = (self.share * CYCLE_NS).max(MIN_WINDOW_NS);
                self.phase = Phase::Gap { wanted_credit_ns: mean_ns * (0.5 + self.rng.f64()) };
                let faults = now.hardly_frees_since(&start).then(faults);
                self.window = [start, Counts { faults, ..now }];
            }
            Phase::Window(_) if self.credit_ns >= quiet_ns => self.phase = Phase::Quiet,
            Phase::Gap { wanted_credit_ns } if self.credit_ns >= wanted_credit_ns => {
                self.phase = Phase::Planting;
            }
            Phase::Planting if has_probes => self.open_window(self.after_gap(now, faults)),
            _ => {}
        }
        let window = |affordable_ns: f64| Demand::Window {
            number: self.number,
            until_call: now.calls + ((affordable_ns / cost_ns) as u64).max(256),
        };
        match self.phase {
            Phase::Quiet => window(2.0 * QUIET_SHARE * most_ns),
            Phase::Window(_) => window(self.credit_ns),
            Phase::Gap { wanted_credit_ns } => {
                let wait_ns = ((wanted_credit_ns - self.credit_ns) / self.share) as u64;
                let until_ns = now.now_ns.saturating_add(wait_ns.max(PLANTING_NS));
                Demand::Gap { wants_probes: false, until_ns }
            }
            Phase::Planting => {
                Demand::Gap { wants_probes: true, until_ns: now.now_ns + PLANTING_NS }
            }
        }
    }

    /// The share of all calls that are of the last gap, and for which no later call stands yet.
    pub fn share_owed(&self, now: Counts, faults: impl FnOnce() -> u64) -> f64 {
        let is_paused = matches!(self.phase, Phase::Gap { .. } | Phase::Planting);
        let in_gap = if is_paused { self.calls_in_gap(self.after_gap(now, faults)) } else { 0.0 };
        let to_come = self.scale.calls.end.saturating_sub(now.calls) as f64;
        let owed = in_gap + to_come * (self.scale.factor - 1.0);
        owed / (in_gap + self.missed + now.calls as f64).max(1.0)
    }

    fn after_gap(&self, now: Counts, faults: impl FnOnce() -> u64) -> Counts {
        Counts { faults: self.window[1].faults.is_some().then(faults), ..now }
    }

    fn calls_in_gap(&self, now: Counts) -> f64 {
        let [start, end] = self.window;
        let calls = (end.calls - start.calls) as f64;
        if !end.hardly_frees_since(&start) {
            return calls * (now.frees - end.frees) as f64
                / (end.frees - start.frees).max(1) as f64;
        }
        let cpu_ns = |from: Counts, to: Counts| (to.cpu_ns - from.cpu_ns) as f64;
        let probes_ns =
            |from: Counts, to: Counts| (to.calls - from.calls) as f64 * now.call_cost_ns();
        let faults = |from: Counts, to: Counts| Some((to.faults? - from.faults?) as f64);
        // The probes' cost is known only roughly, so where it is much of the time, the rest is unknown.
        if 4.0 * probes_ns(start, end) > cpu_ns(start, end)
            && let Some((in_window, in_gap)) = faults(start, end).zip(faults(end, now))
            && in_window >= MIN_FAULTS
        {
            return calls * in_gap / in_window;
        }
        let own_ns =
            |from, to| (cpu_ns(from, to) - probes_ns(from, to)).max(cpu_ns(from, to) / 4.0);
        calls * own_ns(end, now) / own_ns(start, end).max(1e6)
    }

    fn open_window(&mut self, now: Counts) {
        let [start, end] = self.window;
        let (calls, missed) = ((end.calls - start.calls) as f64, self.calls_in_gap(now));
        self.missed += missed;
        let planned = (self.credit_ns.max(MIN_WINDOW_NS / 2.0) / now.call_cost_ns()).ceil();
        let expected_ns = (end.now_ns - start.now_ns) as f64 * planned / calls.max(planned);
        log::debug!(
            "the next {planned} allocations stand for {missed:.0} more; each costs {:.0} ns",
            now.call_cost_ns()
        );
        self.scale = Scale {
            calls: now.calls..now.calls + planned as u64,
            until_ns: now.now_ns + 4 * expected_ns as u64 + PATIENCE_NS,
            factor: 1.0 + missed / planned,
        };
        (self.phase, self.number) = (Phase::Window(now), self.number + 1);
    }
}

#[cfg(test)]
mod tests;
