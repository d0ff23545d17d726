//! A live stream as the page has it: each slice of time holds what the stacks have gained or lost in it.

use std::collections::BTreeMap;

use crate::profile::{Held, Profile, span};

/// A slice is at least this part of the time.
const MAX_SLICES: u64 = 512;

pub fn slice_ns(profile: &Profile, held: &Held) -> u64 {
    let wider = std::iter::successors(Some(profile.timeline.slice_ns), |it| it.checked_mul(2));
    { wider }.find(|&it| held.moment_ns() / MAX_SLICES < it).unwrap_or(u64::MAX)
}

/// Up to the profile's moment. `entries` has the page's entry for each context.
pub fn slices(held: &Held, slice_ns: u64, entries: &[i64]) -> Vec<Vec<i64>> {
    let last = held.moment_ns() / slice_ns;
    let mut sums = vec![BTreeMap::<i64, i64>::new(); last as usize + 1];
    for step in held.steps_to_moment().filter(|it| it.time_ns > 0 || !held.is_growth) {
        let slice = &mut sums[(step.time_ns / slice_ns).min(last) as usize];
        let sum = slice.entry(entries[step.entry as usize]).or_default();
        *sum = sum.saturating_add(step.amount.weight);
    }
    let flat = |sums: BTreeMap<i64, i64>| {
        sums.into_iter().filter(|&(_, sum)| sum != 0).flat_map(<[i64; 2]>::from).collect()
    };
    sums.into_iter().map(flat).collect()
}

pub fn caption(profile: &Profile, held: &Held) -> String {
    let (time_ns, peak) = held.peak();
    format!(
        "Peak: {} after {} · Click the timeline for what was held then, or drag for what grew",
        profile.measure.amount(peak),
        span(time_ns)
    )
}
