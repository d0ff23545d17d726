//! The only code that sees every sample.

use super::{Detail, Interner, Timeline, Total};
use crate::model::{Sample, StackId, State, ThreadId};

/// One recording's samples, summed by their ids.
pub struct Tally {
    pub(super) keys: Interner<(ThreadId, StackId, State)>,
    pub(super) totals: Vec<Total>,
    pub(super) timeline: Timeline,
}

impl Tally {
    pub fn new(detail: Detail) -> Self {
        Self { keys: Interner::default(), totals: Vec::new(), timeline: Timeline::new(detail) }
    }

    /// Counts a sample, at a time on the profile's clock.
    #[inline]
    pub fn add(&mut self, sample: &Sample, time_ns: u64) {
        let entry = self.keys.intern((sample.thread, sample.stack, sample.state));
        let total = Total { samples: 1, weight: sample.weight };
        match self.totals.get_mut(entry as usize) {
            Some(sum) => *sum += total,
            None => self.totals.push(total),
        }
        self.timeline.add(time_ns, entry, sample.weight);
    }
}
