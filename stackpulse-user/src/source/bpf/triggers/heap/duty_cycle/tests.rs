//! A made-up target, at a budget of 5%.

use super::*;

/// What BPF's timing makes of the probes' cost.
const COST_NS: u64 = 2500;
const BATCH: u64 = 50;

#[derive(Clone, Copy, Debug)]
struct Habit {
    /// The CPU time between two calls.
    work_ns: u64,
    /// It sleeps for what is left of this.
    period_ns: u64,
    frees: bool,
    /// Of new pages, for each call.
    bytes: u64,
    /// What the probes really add to a call.
    cost_ns: u64,
}

const PLAIN: Habit =
    Habit { work_ns: 1000, period_ns: 0, frees: false, bytes: 0, cost_ns: COST_NS };

struct Outcome {
    /// The estimated calls over the true ones.
    ratio: f64,
    owed: f64,
    /// The probes' share of a CPU.
    share: f64,
}

/// The reader steps only when it is due, and knows the target's usage from its first sample on.
fn simulate(habit: Habit, seconds: u64) -> Outcome {
    let (mut now, mut made, mut estimated) = (Counts::default(), 0, 0.0);
    let mut cycle = DutyCycle::new(0.05, now, Rng::with_seed(1));
    let (mut demand, mut is_known) = (cycle.step(now, true, || 0), false);
    // The probes follow a demand 5 ms late.
    let (mut has_probes, mut agreed_ns) = (true, 0);
    while now.now_ns < seconds * 1_000_000_000 {
        let wants_probes = !matches!(demand, Demand::Gap { wants_probes: false, .. });
        if wants_probes == has_probes || now.now_ns > agreed_ns + 5_000_000 {
            (has_probes, agreed_ns) = (wants_probes, now.now_ns);
        }
        if matches!(demand, Demand::Window { .. }) {
            estimated += BATCH as f64 * cycle.factor(now.calls, now.now_ns);
        }
        let cpu_ns = habit.work_ns + u64::from(has_probes) * habit.cost_ns;
        now.now_ns += BATCH * cpu_ns.max(habit.period_ns);
        now.cpu_ns += BATCH * cpu_ns * u64::from(is_known);
        now.calls += BATCH * u64::from(has_probes);
        now.frees += BATCH * u64::from(habit.frees);
        (now.timed_calls, now.timed_ns) = (1, (COST_NS as f64 / COST_FACTOR) as u64);
        made += BATCH;
        let is_due = match demand {
            Demand::Window { until_call, .. } => now.calls >= until_call,
            Demand::Gap { until_ns, .. } => now.now_ns >= until_ns,
        };
        if is_due {
            (demand, is_known) = (cycle.step(now, has_probes, || made * habit.bytes / 4096), true);
        }
    }
    Outcome {
        ratio: estimated / made as f64,
        owed: cycle.share_owed(now, || made * habit.bytes / 4096),
        share: (now.calls * habit.cost_ns) as f64 / now.now_ns as f64,
    }
}

#[test]
fn a_busy_target_is_probed_within_the_budget_and_its_calls_add_up() {
    for (work_ns, period_ns) in [(1000, 0), (20_000, 0), (1000, 5000)] {
        for frees in [false, true] {
            let habit = Habit { work_ns, period_ns, frees, ..PLAIN };
            let Outcome { ratio, share, .. } = simulate(habit, 60);
            assert!((0.96..1.04).contains(&ratio), "{habit:?}: {ratio}");
            assert!((0.045..0.055).contains(&share), "{habit:?}: {share}");
        }
    }
}

#[test]
fn a_target_that_only_grows_adds_up_whatever_the_probes_cost() {
    for work_ns in [100, 1000] {
        for cost_ns in [COST_NS / 2, COST_NS, 2 * COST_NS] {
            let habit = Habit { work_ns, bytes: 32, cost_ns, ..PLAIN };
            let Outcome { ratio, owed, .. } = simulate(habit, 2);
            assert!((ratio + owed - 1.0).abs() < 0.03, "{habit:?}: {ratio} and {owed}");
        }
    }
}

#[test]
fn the_first_gap_is_right_though_the_cpu_time_is_known_late() {
    let Outcome { ratio, owed, .. } = simulate(PLAIN, 1);
    assert!((ratio + owed - 1.0).abs() < 0.03, "{ratio} and {owed}");
}

#[test]
fn a_quiet_target_is_seen_whole() {
    let Outcome { ratio, .. } = simulate(Habit { period_ns: 100_000, frees: true, ..PLAIN }, 60);
    assert!((ratio - 1.0).abs() < f64::EPSILON, "{ratio}");
}
