//! A live stream's level does not add up over time, but its integral does. So the index holds that,
//! in the stream's unit times seconds, and a chart's rate is then the mean level.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::cells::Cells;
use super::rows::{Key, Row, Rows};
use crate::profile::measure::Total;

const SECOND_NS: i128 = 1_000_000_000;

/// A change of what is held, at a time that counts from 1970.
pub struct Step {
    pub key: Key,
    pub time_ns: u64,
    pub amount: i64,
}

/// Adds what all `steps` of one spool held during `time`. Only those that are `charted` get cells.
pub fn integrate(
    mut steps: Vec<Step>,
    time: &Range<u64>,
    (rows, cells): (&mut Rows, Option<&mut Cells>),
    charted: impl Fn(Key) -> bool,
) {
    steps.retain(|step| step.time_ns < time.end && !time.is_empty());
    steps.iter_mut().for_each(|step| step.time_ns = step.time_ns.max(time.start));
    let seconds = |area: i128| u64::try_from((area / SECOND_NS).max(0)).unwrap_or(u64::MAX);

    let mut areas = FxHashMap::<Key, i128>::default();
    for &Step { key, time_ns, amount } in &steps {
        let area = areas.entry(key).or_default();
        *area = area.saturating_add(i128::from(amount) * i128::from(time.end - time_ns));
    }
    for (key, area) in areas {
        let total = Total { weight: seconds(area), ..Total::default() };
        rows.add(Row { key, total, count: 0, duration_ns: 0 });
    }

    let Some(cells) = cells else { return };
    steps.retain(|step| charted(step.key));
    steps.sort_by_key(|step| (step.key.group, step.time_ns));
    for steps in steps.chunk_by(|one, next| one.key.group == next.key.group) {
        let (mut level, mut area) = (0_i64, 0_i128);
        let ends = steps[1..].iter().map(|next| next.time_ns).chain([time.end]);
        for (step, end_ns) in steps.iter().zip(ends) {
            let (before, length) = (seconds(area), end_ns - step.time_ns);
            level = level.saturating_add(step.amount);
            area = area.saturating_add(i128::from(level.max(0)) * i128::from(length));
            cells.add(step.key.group, step.time_ns, length, seconds(area) - before);
        }
    }
}
