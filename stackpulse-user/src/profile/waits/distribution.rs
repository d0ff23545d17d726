//! How long some waits or calls were.

use super::intervals::Interval;

/// Each interval counts for as many as it stands for, so sampling shifts no percentile.
pub struct Distribution<'a> {
    /// The shortest first.
    sorted: Vec<&'a Interval>,
    pub count: f64,
}

impl<'a> Distribution<'a> {
    pub fn new(mut intervals: Vec<&'a Interval>) -> Self {
        intervals.sort_unstable_by_key(|it| (it.duration_ns, it.start_ns));
        Self { count: intervals.iter().map(|it| it.count).sum(), sorted: intervals }
    }

    /// The longest first.
    pub fn intervals(&self) -> impl Iterator<Item = &'a Interval> {
        self.sorted.iter().rev().copied()
    }

    /// The least length that this share of them does not exceed, or 0 of none.
    pub fn percentile_ns(&self, share: f64) -> u64 {
        let mut seen = 0.0;
        let reaches = |it: &&&Interval| {
            seen += it.count;
            seen >= share * self.count
        };
        self.sorted.iter().find(reaches).map_or(self.longest_ns(), |it| it.duration_ns)
    }

    pub fn longest_ns(&self) -> u64 {
        self.sorted.last().map_or(0, |it| it.duration_ns)
    }

    /// Those of each length from 1, 2 or 5 times a power of ten to the next. Empty ones are left out.
    pub fn histogram(&self) -> impl Iterator<Item = ([u64; 2], &[&'a Interval])> {
        let bounds = |interval: &Interval| {
            let power = 10_u64.pow(interval.duration_ns.max(1).ilog10());
            let factors = match interval.duration_ns / power {
                ..2 => [1, 2],
                2..5 => [2, 5],
                _ => [5, 10],
            };
            factors.map(|factor| power.saturating_mul(factor))
        };
        let buckets = self.sorted.chunk_by(move |one, next| bounds(one) == bounds(next));
        buckets.map(move |bucket| (bounds(bucket[0]), bucket))
    }
}
