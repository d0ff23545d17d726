//! The changes of a live stream, in bounded memory.

use std::ops::{AddAssign, Neg};

use crate::model::{Change, Sample};

/// Beyond this many, steps that are close in time are summed.
const MAX_STEPS: usize = 1 << 20;
const MIN_GRAIN_NS: u64 = 1 << 16;

/// What is held, or a change of that. Sums saturate, because a spool can claim any weight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    pub weight: i64,
    pub count: i64,
    pub samples: i64,
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.weight = self.weight.saturating_add(other.weight);
        self.count = self.count.saturating_add(other.count);
        self.samples = self.samples.saturating_add(other.samples);
    }
}

impl Neg for Amount {
    type Output = Self;

    fn neg(self) -> Self {
        let [weight, count, samples] =
            [self.weight, self.count, self.samples].map(i64::saturating_neg);
        Self { weight, count, samples }
    }
}

/// At one time, steps come in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Carried,
    /// The program took or gave back.
    Program,
    Killed,
    Exited,
}

#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// On the profile's clock. Only what happened before its start has 0.
    pub time_ns: u64,
    pub cause: Cause,
    /// It is part of its recording's winding up, and so does not count for what was held at the end.
    pub is_aftermath: bool,
    pub entry: u32,
    pub amount: Amount,
}

impl Step {
    pub fn of(sample: &Sample, entry: u32) -> Self {
        let cause = match sample.change {
            Some(Change::Carried) => Cause::Carried,
            Some(Change::Killed) => Cause::Killed,
            Some(Change::Exited) => Cause::Exited,
            _ => Cause::Program,
        };
        let samples = sample.change.map_or(1, Change::sign);
        let (weight, count) = (sample.signed_weight(), samples * i64::from(sample.count));
        let amount = Amount { weight, count, samples };
        Self { time_ns: sample.time_ns, cause, is_aftermath: false, entry, amount }
    }

    /// Its place in time.
    pub fn instant(&self) -> Instant {
        (self.time_ns, self.cause.max(Cause::Program))
    }
}

/// No level is ever seen between two steps of one instant.
pub type Instant = (u64, Cause);

#[derive(Default)]
pub struct Steps {
    pub all: Vec<Step>,
    /// Times are rounded up to multiples of this, once there have been too many.
    grain_ns: u64,
    /// How many the last summing left.
    summed: usize,
}

impl Steps {
    pub fn push(&mut self, step: Step) {
        self.all.push(step);
        if self.all.len() > MAX_STEPS.max(2 * self.summed) {
            self.sum();
            let last_ns = self.all.last().map_or(0, |it| it.time_ns);
            // With many entries, there must be room for each in a few dozen slices.
            while self.all.len() > MAX_STEPS / 2 && self.grain_ns < last_ns / 64 {
                self.grain_ns = (4 * self.grain_ns).max(MIN_GRAIN_NS).max(last_ns >> 18);
                self.sum();
            }
            self.summed = self.all.len();
        }
    }

    /// Puts the steps in order, and leaves one for each entry, time and cause.
    pub fn sum(&mut self) {
        let grain_ns = self.grain_ns.max(1);
        for Step { time_ns, .. } in &mut self.all {
            *time_ns = time_ns.checked_next_multiple_of(grain_ns).unwrap_or(u64::MAX);
        }
        let key = |it: &Step| (it.time_ns, it.cause, it.is_aftermath, it.entry);
        self.all.sort_unstable_by_key(key);
        self.all.dedup_by(|next, kept| {
            let is_same = key(next) == key(kept);
            if is_same {
                kept.amount += next.amount;
            }
            is_same
        });
        self.all.retain(|it| it.amount != Amount::default());
    }
}

/// The total after each instant of `steps`, which are in order.
pub fn levels(steps: &[Step]) -> impl Iterator<Item = (Instant, u64)> {
    steps.chunk_by(|one, next| one.instant() == next.instant()).scan(0_i64, |level, steps| {
        *level = steps.iter().fold(*level, |sum, it| sum.saturating_add(it.amount.weight));
        Some((steps[0].instant(), (*level).max(0) as u64))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_steps_are_summed_and_none_is_lost() {
        let mut steps = Steps::default();
        for number in 0..MAX_STEPS as u64 + 10 {
            let amount = Amount { weight: 3, count: 1, samples: 1 };
            let (time_ns, cause) = (number * 1000, Cause::Program);
            steps.push(Step { time_ns, cause, is_aftermath: false, entry: 0, amount });
        }
        steps.sum();
        assert!(steps.all.len() < MAX_STEPS / 2 && steps.all[0].time_ns == 0);
        assert_eq!(levels(&steps.all).last().unwrap().1, 3 * (MAX_STEPS as u64 + 10));
    }
}
