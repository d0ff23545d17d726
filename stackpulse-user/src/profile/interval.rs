//! Cuts a sample that is an interval, such as a wait, into parts that add up to it exactly.

use std::ops::Range;

use crate::model::{Sample, Stream};

/// The lowest rate is 1 Hz. A heavy sample can reach this far beyond the end of its spool.
pub const MAX_SPREAD_NS: u64 = 2_000_000_000;

/// A weight that is spread evenly over some time.
#[derive(Clone, Copy)]
pub(super) struct Interval {
    start_ns: u64,
    end_ns: u64,
    weight: u64,
}

impl Interval {
    /// `None` for an instant.
    #[inline]
    pub fn new(start_ns: u64, duration_ns: u64, weight: u64) -> Option<Self> {
        let end_ns = start_ns.saturating_add(duration_ns);
        (end_ns > start_ns).then_some(Self { start_ns, end_ns, weight })
    }

    pub fn last_ns(self) -> u64 {
        self.end_ns - 1
    }

    pub fn length_ns(self) -> u64 {
        self.end_ns - self.start_ns
    }

    /// Both neighbours of a cut round it in the same way, so nothing is lost between them.
    fn weight_in(self, part: Range<u64>) -> u64 {
        let length = u128::from(self.end_ns - self.start_ns);
        let until = |time: u64| u128::from(self.weight) * u128::from(time - self.start_ns) / length;
        (until(part.end) - until(part.start)) as u64
    }

    /// The start and the weight of each part, when it is cut at the multiples of `step_ns`.
    pub fn parts(self, step_ns: u64) -> impl Iterator<Item = (u64, u64)> {
        (self.start_ns / step_ns..=self.last_ns() / step_ns).map(move |index| {
            let start = index * step_ns;
            let part = start.max(self.start_ns)..start.saturating_add(step_ns).min(self.end_ns);
            (part.start, self.weight_in(part))
        })
    }
}

/// Makes an interval of a timer's sample that was taken at a lowered rate, since as an instant it would
/// be a spike. A CPU's samples come from two clocks, so two periods hold about two of them.
#[inline]
pub fn spread_if_heavy(sample: &mut Sample, stream: &Stream) {
    let is_heavy = sample.weight / 2 >= stream.period && sample.weight <= MAX_SPREAD_NS / 2;
    if is_heavy && sample.duration_ns == 0 && stream.is_timed() {
        sample.duration_ns = 2 * sample.weight;
        sample.time_ns -= sample.time_ns % sample.duration_ns;
    }
}

/// Leaves the part of `sample` that is in `range`, and tells whether there is one.
#[inline]
pub fn clip(sample: &mut Sample, range: &Range<u64>) -> bool {
    let Some(whole) = Interval::new(sample.time_ns, sample.duration_ns, sample.weight) else {
        return range.contains(&sample.time_ns);
    };
    let part = whole.start_ns.max(range.start)..whole.end_ns.min(range.end);
    if !part.is_empty() && part != (whole.start_ns..whole.end_ns) {
        (sample.time_ns, sample.duration_ns) = (part.start, part.end - part.start);
        sample.weight = whole.weight_in(part.clone());
    }
    !part.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{StackId, StreamId, ThreadId};

    #[test]
    fn parts_add_up_to_the_whole_at_any_scale() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let [time_ns, duration_ns, weight, cut] =
                [(); 4].map(|()| rng.u64(..u64::MAX) >> rng.u32(..64));
            let instant = Sample::new(StreamId(0), time_ns, ThreadId(0), StackId(0), weight);
            let parts = [0..cut, cut..u64::MAX].map(|range| {
                let mut part = Sample { duration_ns, ..instant };
                if clip(&mut part, &range) { part.weight } else { 0 }
            });
            assert_eq!(parts[0] + parts[1], weight);
            if let Some(interval) = Interval::new(time_ns, duration_ns, weight) {
                let parts = interval.parts(duration_ns / rng.u64(1..20) + 1);
                assert_eq!(parts.map(|(_, weight)| weight).sum::<u64>(), weight);
            }
        }
    }
}
