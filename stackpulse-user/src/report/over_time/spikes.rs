//! Finds the times at which the load stands out from that around them.

use std::ops::Range;

use super::periods::Period;
use crate::profile::Load;

const MAX_SPIKES: usize = 3;
/// The usual load is the median of this many periods on each side, so a daily cycle is no spike.
const SURROUNDINGS: usize = 4;
const MIN_RATIO: f64 = 1.5;
/// Of the sampling. There are a few thousand windows, and chance should give none of them this many.
const MIN_DEVIATIONS: f64 = 6.0;

pub struct Spike {
    pub time: Range<u64>,
    /// As [`Load::rate`].
    pub usual: f64,
}

/// The highest first. `sample_weight` is that of an average sample.
pub fn find(load: &Load<'_>, periods: &[Period], sample_weight: f64) -> Vec<Spike> {
    let mut candidates = Vec::new();
    for (index, period) in periods.iter().enumerate() {
        let around =
            periods.iter().take(index + SURROUNDINGS + 1).skip(index.saturating_sub(SURROUNDINGS));
        let mut rates: Vec<f64> =
            around.flat_map(|it| &it.windows).map(|it| load.rate(it)).collect();
        rates.sort_by(f64::total_cmp);
        let usual = rates[rates.len() / 2];
        for window in &period.windows {
            let (rate, length) = (load.rate(window), load.recorded_ns(window) as f64);
            let deviation = ((usual * length).max(sample_weight) * sample_weight).sqrt() / length;
            if rate > usual * MIN_RATIO && rate - usual > MIN_DEVIATIONS * deviation {
                candidates.push((rate - usual, Spike { time: window.clone(), usual }));
            }
        }
    }
    candidates.sort_by(|a, b| b.0.total_cmp(&a.0));

    let mut spikes: Vec<Spike> = Vec::new();
    for (excess, Spike { time, usual }) in candidates {
        let overlaps = |time: &Range<u64>| {
            spikes.iter().any(|it| it.time.start < time.end && time.start < it.time.end)
        };
        if spikes.len() < MAX_SPIKES && !overlaps(&time) {
            let time = extent(load, &time, usual + excess / 2.0);
            if !overlaps(&time) {
                spikes.push(Spike { time, usual });
            }
        }
    }
    spikes
}

/// The slices around the heaviest one of `window` that have the most weight beyond the rate `level`.
fn extent(load: &Load<'_>, window: &Range<u64>, level: f64) -> Range<u64> {
    let width = load.slice_ns;
    let slice = |index: u64| index * width..(index + 1).saturating_mul(width);
    let slices = window.start / width..=(window.end - 1) / width;
    let heaviest = slices.max_by_key(|&index| load.weight(&slice(index))).unwrap_or_default();
    // A dip that is worth a whole window ends the spike, and so does a gap.
    let patience = level * (window.end - window.start) as f64;
    let reach = |indexes: &mut dyn Iterator<Item = u64>| {
        let (mut best, mut sum) = ((heaviest, 0.0), 0.0);
        for index in indexes {
            let recorded = load.recorded_ns(&slice(index));
            sum += load.weight(&slice(index)) as f64 - level * recorded as f64;
            if recorded == 0 || sum < best.1 - patience {
                break;
            } else if sum > best.1 {
                best = (index, sum);
            }
        }
        slice(best.0)
    };
    reach(&mut (0..heaviest).rev()).start..reach(&mut (heaviest + 1..u64::MAX / width)).end
}
