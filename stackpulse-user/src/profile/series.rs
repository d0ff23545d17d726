//! A profile's total over time, in slices fine enough to show a brief spike in a long history.

use std::ops::Range;

use super::timeline::{MIN_SLICE_NS, Timeline};

pub struct Series {
    slice_ns: u64,
    /// By slice. A timeline bounds their number.
    weights: Vec<u64>,
}

impl Default for Series {
    fn default() -> Self {
        Self { slice_ns: MIN_SLICE_NS, weights: Vec::new() }
    }
}

impl Series {
    /// Adds the events of the entries that are `kept`.
    pub(super) fn add(&mut self, timeline: &mut Timeline, kept: &[Option<u32>]) {
        timeline.close();
        while self.slice_ns < timeline.slice_ns {
            self.slice_ns = self.slice_ns.saturating_mul(2);
            let sum = |pair: &[u64]| pair.iter().copied().fold(0, u64::saturating_add);
            self.weights = self.weights.chunks(2).map(sum).collect();
        }
        for event in timeline.events.iter().filter(|it| kept[it.entry as usize].is_some()) {
            let slice = (event.time_ns / self.slice_ns) as usize;
            self.weights.resize(self.weights.len().max(slice + 1), 0);
            self.weights[slice] = self.weights[slice].saturating_add(event.weight);
        }
    }
}

/// Answers for any range of time. A slice's weight is spread over the part of it that was recorded,
/// so none falls into a gap.
pub struct Load<'a> {
    pub slice_ns: u64,
    recorded: &'a [Range<u64>],
    /// The sums of all that comes before each slice, and before each of `recorded`.
    weights_before: Vec<u64>,
    recorded_before: Vec<u64>,
}

fn running_sums(values: impl Iterator<Item = u64>) -> Vec<u64> {
    let sums = values.scan(0_u64, |sum, value| {
        *sum = sum.saturating_add(value);
        Some(*sum)
    });
    std::iter::once(0).chain(sums).collect()
}

impl<'a> Load<'a> {
    pub fn new(series: &Series, recorded: &'a [Range<u64>]) -> Self {
        Self {
            slice_ns: series.slice_ns,
            recorded,
            weights_before: running_sums(series.weights.iter().copied()),
            recorded_before: running_sums(recorded.iter().map(|it| it.end - it.start)),
        }
    }

    pub fn recorded_ns(&self, time: &Range<u64>) -> u64 {
        let until = |time_ns: u64| {
            let index = self.recorded.partition_point(|it| it.end <= time_ns);
            let part = self.recorded.get(index).map_or(0, |it| time_ns.saturating_sub(it.start));
            self.recorded_before[index] + part
        };
        until(time.end) - until(time.start)
    }

    pub fn weight(&self, time: &Range<u64>) -> u64 {
        self.weight_until(time.end) - self.weight_until(time.start)
    }

    /// The weight for each recorded nanosecond. Of CPU time, that is the number of busy CPUs.
    pub fn rate(&self, time: &Range<u64>) -> f64 {
        self.weight(time) as f64 / self.recorded_ns(time).max(1) as f64
    }

    fn weight_until(&self, time_ns: u64) -> u64 {
        let slice = (time_ns / self.slice_ns).min(self.weights_before.len() as u64 - 1) as usize;
        let before = self.weights_before[slice];
        let Some(after) = self.weights_before.get(slice + 1) else { return before };
        let start = slice as u64 * self.slice_ns;
        let [part, whole] = [time_ns, start.saturating_add(self.slice_ns)]
            .map(|end| u128::from(self.recorded_ns(&(start..end))));
        before + (u128::from(after - before) * part / whole.max(1)) as u64
    }
}
