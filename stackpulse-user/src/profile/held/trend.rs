//! Tells memory that keeps growing from memory that was taken once, or that comes and goes.
//!
//! The floor at some time is the least that is held from then on, so it only ever rises. A leak
//! raises it again and again. A buffer raises it once, and churn not at all.

use super::Held;
use super::steps::Amount;

/// The time is cut into this many parts.
pub const PARTS: usize = 12;
/// Growth is steady if the floor rises in so many parts.
const MIN_RISES: usize = 4;
/// And if it is more than this many standard deviations of the sampling.
const MIN_DEVIATIONS: f64 = 2.0;

#[derive(Clone, Default)]
pub struct Trend {
    /// At the profile's moment.
    pub held: Amount,
    /// At the start of each part, and at the end.
    pub floors: [u64; PARTS + 1],
    /// The most that was ever held.
    pub peak: u64,
}

impl Trend {
    fn rises(&self) -> [u64; PARTS] {
        std::array::from_fn(|part| self.floors[part + 1] - self.floors[part])
    }

    /// How far the floor has risen.
    pub fn growth(&self) -> u64 {
        self.floors[PARTS] - self.floors[0]
    }

    /// Whether its growth is steady, and has not ended.
    pub fn keeps_growing(&self) -> bool {
        self.steady_growth() > 0 && self.floors[PARTS] > self.floors[PARTS / 3 * 2]
    }

    /// Its growth without the excess of the few largest rises, and 0 unless it is steady.
    pub fn steady_growth(&self) -> u64 {
        let mut rises = self.rises();
        let usual = *rises.select_nth_unstable(PARTS - MIN_RISES).1;
        let steady = rises.iter().map(|&rise| rise.min(usual)).fold(0, u64::saturating_add);
        // A pool of n samples that are replaced again and again wanders by √n of them.
        let deviation = self.held.weight as f64 / (self.held.samples.max(1) as f64).sqrt();
        let is_real = self.growth() as f64 >= MIN_DEVIATIONS * deviation;
        if is_real { steady } else { 0 }
    }
}

impl Held {
    /// One for each of `count` groups. `groups` has each context's.
    pub fn trends(&self, groups: &[u32], count: usize) -> Vec<Trend> {
        let mut trends = vec![Trend::default(); count];
        let steps: Vec<_> = self.steps_to_moment().collect();
        let part_ns = self.moment_ns() / PARTS as u64 + 1;
        // The lowest level of each group in each part, and then its last.
        let mut rest = &steps[..];
        for part in 0..=PARTS {
            let end_ns = part_ns.saturating_mul(part as u64);
            let (own, later) = rest.split_at(rest.partition_point(|it| it.time_ns <= end_ns));
            for steps in own.chunk_by(|one, next| one.instant() == next.instant()) {
                let group = |entry: u32| groups[entry as usize] as usize;
                steps.iter().for_each(|step| trends[group(step.entry)].held += step.amount);
                for step in steps {
                    let Trend { held, floors, peak } = &mut trends[group(step.entry)];
                    let level = held.weight.max(0) as u64;
                    *peak = level.max(*peak);
                    floors[..part].last_mut().into_iter().for_each(|it| *it = level.min(*it));
                }
            }
            trends.iter_mut().for_each(|it| it.floors[part] = it.held.weight.max(0) as u64);
            rest = later;
        }
        for Trend { floors, .. } in &mut trends {
            (0..PARTS).rev().for_each(|part| floors[part] = floors[part].min(floors[part + 1]));
        }
        trends
    }
}
