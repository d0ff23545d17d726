//! Chooses the periods of a CPU's clocks, so that its samples never keep step with a target.
//!
//! A `cpu-clock` event fires on a fixed grid, and BPF cannot move that. Only user space can, by setting
//! a period, which is too costly to do for each sample. So a CPU has two clocks, which share the rate in
//! a random proportion that is drawn anew for each round of about 16 samples. Any two samples are then
//! as good as independent of a period in the target, while the two rates add up to the one that was
//! asked for. So all samples weigh the same, and any stretch of time has its due, give or take two.

use fastrand::Rng;

pub const CLOCKS: usize = 2;

/// The mean length of a round. Longer ones cost less, but a clock that happens to be in step stays so.
const ROUND_PERIODS: u64 = 16;
const SHORTEST_MEAN_ROUND_NS: u64 = 250_000_000;
/// After a round that ran far too long, the next ones are not bent to make up for it.
const MAX_OWED: f64 = 2.0;

/// How long the next round is to last. It is random too, since no sample follows right on its start.
pub fn round_ns(period_ns: u64, rng: &mut Rng) -> u64 {
    let mean_ns = (ROUND_PERIODS * period_ns).max(SHORTEST_MEAN_ROUND_NS);
    mean_ns / 2 + rng.u64(..mean_ns)
}

/// The state of one CPU.
pub struct Jitter {
    round: Option<Round>,
    /// How many more samples were due than have fired.
    owed: f64,
}

#[expect(clippy::struct_field_names, reason = "names carry their unit")]
struct Round {
    start_ns: u64,
    period_ns: u64,
    clocks_ns: [u64; CLOCKS],
}

impl Default for Jitter {
    /// The end of the recording will cut a round short, which costs half a sample on average.
    fn default() -> Self {
        Self { round: None, owed: 0.5 }
    }
}

impl Jitter {
    /// Begins a round of `length_ns`, with a sample every `period_ns` on average. Returns the periods
    /// that the clocks must be given now.
    pub fn begin_round(
        &mut self,
        now_ns: u64,
        length_ns: u64,
        period_ns: u64,
        rng: &mut Rng,
    ) -> [u64; CLOCKS] {
        if let Some(last) = &self.round {
            let elapsed_ns = now_ns - last.start_ns;
            let fired: u64 = last.clocks_ns.iter().map(|clock_ns| elapsed_ns / clock_ns).sum();
            let due = elapsed_ns as f64 / last.period_ns as f64;
            self.owed = (self.owed + due - fired as f64).clamp(-MAX_OWED, MAX_OWED);
        }
        let due = (length_ns as f64 / period_ns as f64 + self.owed).max(0.0);
        let share = 0.25 + rng.f64() / 2.0;
        // A new period restarts the clock (`__perf_event_period` in `kernel/events/core.c`), so each
        // round loses half a tick of each on average.
        let clocks_ns = [share, 1.0 - share].map(|it| (length_ns as f64 / (it * due + 0.5)) as u64);
        self.round = Some(Round { start_ns: now_ns, period_ns, clocks_ns });
        clocks_ns
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000_000;

    /// When a CPU is sampled, if each round begins up to 5 ms late.
    fn instants(period_ns: u64, end_ns: u64, rng: &mut Rng) -> Vec<u64> {
        let (mut jitter, mut now_ns, mut all) = (Jitter::default(), 0, Vec::new());
        while now_ns < end_ns {
            let length_ns = round_ns(period_ns, rng);
            let next_ns = end_ns.min(now_ns + length_ns + rng.u64(..5_000_000));
            for clock_ns in jitter.begin_round(now_ns, length_ns, period_ns, rng) {
                all.extend((now_ns + clock_ns..=next_ns).step_by(clock_ns as usize));
            }
            now_ns = next_ns;
        }
        all
    }

    #[test]
    fn the_total_has_no_bias_and_each_second_has_its_due() {
        let mut rng = Rng::with_seed(1);
        for rate in [1, 19, 99, 100, 999] {
            let mut total = 0;
            for _ in 0..100 {
                let all = instants(SECOND / rate, 20 * SECOND, &mut rng);
                let in_one = all.iter().filter(|&&time_ns| time_ns / SECOND == 7).count();
                assert!(in_one.abs_diff(rate as usize) <= 4, "{in_one} in a second at {rate} Hz");
                total += all.len() as u64;
            }
            assert!(total.abs_diff(100 * 20 * rate) < 30, "{total} at {rate} Hz");
        }
    }

    #[test]
    fn a_share_of_periodic_work_errs_about_as_independent_samples_would() {
        let mut rng = Rng::with_seed(2);
        for rate in [19, 99, 100] {
            let period_ns = SECOND / rate;
            for turn_ns in [period_ns / 10, period_ns / 2, period_ns, 2 * period_ns, SECOND] {
                let errors = [(); 200].map(|()| {
                    let all = instants(period_ns, 10 * SECOND, &mut rng);
                    let in_part = all.iter().filter(|&&it| (it % turn_ns) * 5 / turn_ns == 2);
                    let due = all.len() as f64 * 0.2;
                    (in_part.count() as f64 - due) / (due * 0.8).sqrt()
                });
                let mean = errors.iter().sum::<f64>() / 200.0;
                let spread = (errors.iter().map(|it| it * it).sum::<f64>() / 200.0).sqrt();
                assert!(mean.abs() < 0.25 && spread < 1.2, "{rate}, {turn_ns}: {mean} ± {spread}");
            }
        }
    }
}
