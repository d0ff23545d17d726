//! Makes samples of a clock's ticks, so that they never keep step with a target.
//!
//! A clock fires on a fixed grid of its thread's CPU time, and nothing can change the period of one
//! that was inherited (`_perf_ioctl` in `kernel/events/core.c`). So the clocks run faster than was
//! asked for, by a factor that is drawn at random and so fits no period of the target. The surplus is
//! dropped by chance, and each sample that is kept weighs the period that was asked for.

use fastrand::Rng;

/// Chance is bent so that what it owes is made up within about this many samples. With far fewer, the
/// samples that are kept would fall back on a grid of the period that was asked for.
const CATCH_UP: f64 = 16.0;

pub struct Ticks {
    /// The clocks' period.
    pub tick_ns: u64,
    /// The samples' mean period. Never shorter.
    period_ns: u64,
    /// How many more samples were due than were kept.
    owed: f64,
    /// The part of a lost sample that is not yet counted.
    lost: f64,
    rng: Rng,
}

impl Ticks {
    /// The kernel allows no period below `shortest_ns`.
    pub fn new(period_ns: u64, shortest_ns: u64, mut rng: Rng) -> Self {
        let tick_ns = rng.u64(period_ns * 75 / 100..=period_ns * 95 / 100);
        let tick_ns = tick_ns.max(shortest_ns).min(period_ns);
        Self { tick_ns, period_ns, owed: 0.0, lost: 0.5, rng }
    }

    pub fn period_ns(&self) -> u64 {
        self.period_ns
    }

    pub fn set_period(&mut self, period_ns: u64) {
        self.period_ns = period_ns.max(self.tick_ns);
    }

    fn kept_share(&self) -> f64 {
        self.tick_ns as f64 / self.period_ns as f64
    }

    /// Whether the next tick is a sample.
    pub fn keeps(&mut self) -> bool {
        let share = self.kept_share();
        let is_kept = self.rng.f64() < share * (1.0 + self.owed / CATCH_UP);
        self.owed += share - f64::from(is_kept);
        is_kept
    }

    /// How many samples are lost with these ticks.
    pub fn lose(&mut self, ticks: u64) -> u64 {
        self.lost += ticks as f64 * self.kept_share();
        let whole = self.lost as u64;
        self.lost = self.lost.fract();
        whole
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000_000;

    fn instants(mut ticks: Ticks, end_ns: u64) -> Vec<u64> {
        (ticks.tick_ns..end_ns).step_by(ticks.tick_ns as usize).filter(|_| ticks.keeps()).collect()
    }

    #[test]
    fn the_total_is_that_of_the_period_whatever_the_clock() {
        for (seed, slower) in (0..60).zip([1, 1, 10].into_iter().cycle()) {
            let mut ticks = Ticks::new(SECOND / 100, 0, Rng::with_seed(seed));
            ticks.set_period(slower * SECOND / 100);
            assert!(ticks.lose(slower * SECOND / ticks.tick_ns).abs_diff(100) <= 1);
            let count = instants(ticks, slower * 20 * SECOND).len();
            assert!(count.abs_diff(2000) <= 10, "{count} with seed {seed}");
        }
    }

    #[test]
    fn a_share_of_periodic_work_errs_about_as_independent_samples_would() {
        for period_ns in [19, 99, 100].map(|rate| SECOND / rate) {
            for turn_ns in [period_ns / 10, period_ns / 2, period_ns, 2 * period_ns, SECOND] {
                let error = |seed| {
                    let all = instants(Ticks::new(period_ns, 0, Rng::with_seed(seed)), 10 * SECOND);
                    let in_part = all.iter().filter(|&&it| (it % turn_ns) * 5 / turn_ns == 2);
                    let due = all.len() as f64 * 0.2;
                    (in_part.count() as f64 - due) / (due * 0.8).sqrt()
                };
                let errors: Vec<f64> = (0..400).map(error).collect();
                let mean = errors.iter().sum::<f64>() / 400.0;
                let far_off = errors.iter().filter(|it| it.abs() > 3.0).count();
                assert!(mean.abs() < 0.25 && far_off <= 8, "{turn_ns}: {mean}, {far_off}");
            }
        }
    }
}
