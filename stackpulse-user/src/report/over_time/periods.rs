//! Cuts the recorded time into the rows of the chart.

use std::ops::Range;

use crate::profile::Load;

pub const SECOND: u64 = 1_000_000_000;
pub const MINUTE: u64 = 60 * SECOND;
const HOUR: u64 = 60 * MINUTE;
/// A period's peak is the highest rate in one of this many parts.
const MAX_WINDOWS: u64 = 30;
/// A part with fewer samples would mostly show chance.
const SAMPLES_PER_WINDOW: u64 = 20;

pub struct Periods {
    pub step_ns: u64,
    /// In order. Where one does not start at the end of the last, there is a gap.
    pub all: Vec<Period>,
}

pub struct Period {
    pub time: Range<u64>,
    /// Its parts that were recorded. Never empty.
    pub windows: Vec<Range<u64>>,
}

/// The lengths of a row that read well on a clock, and then ever more days.
fn steps() -> impl Iterator<Item = u64> {
    let fractions = [SECOND / 8, SECOND / 4, SECOND / 2];
    let sixtieths =
        [SECOND, MINUTE].into_iter().flat_map(|it| [1, 2, 5, 10, 15, 30].map(|n| n * it));
    let hours = [1, 2, 3, 6, 12].map(|n| n * HOUR);
    let days = std::iter::successors(Some(24 * HOUR), |step| step.checked_mul(2));
    fractions.into_iter().chain(sixtieths).chain(hours).chain(days)
}

/// Joins the ranges that are less than `min_gap_ns` apart.
fn joined(recorded: &[Range<u64>], min_gap_ns: u64) -> Vec<Range<u64>> {
    let groups = recorded.chunk_by(|one, next| next.start - one.end < min_gap_ns);
    groups.map(|group| group[0].start..group[group.len() - 1].end).collect()
}

impl Periods {
    /// About `limit` of them. They start where the time plus `phase_ns` is a multiple of their length.
    pub fn new(
        load: &Load<'_>,
        recorded: &[Range<u64>],
        samples: u64,
        phase_ns: u64,
        limit: u64,
    ) -> Self {
        // A few gaps each get a row. Of many, only the long ones do.
        let stretches =
            |step| joined(recorded, if recorded.len() as u64 > limit / 2 { step } else { 0 });
        let count =
            |step| stretches(step).iter().map(|it| (it.end - it.start) / step + 1).sum::<u64>();
        let fits = |&step: &u64| step >= load.slice_ns && count(step) <= limit + 1;
        let step_ns = steps().find(fits).unwrap_or(u64::MAX);
        let mean_window = load.recorded_ns(&(0..u64::MAX)) / (samples / SAMPLES_PER_WINDOW).max(1);
        let window_ns = mean_window.max(step_ns / MAX_WINDOWS).max(load.slice_ns);

        let mut all = Vec::new();
        for Range { mut start, end } in stretches(step_ns) {
            while start < end {
                let left = step_ns - (start % step_ns).saturating_add(phase_ns % step_ns) % step_ns;
                let mut next = start.saturating_add(left).min(end);
                // A sliver at either end of a stretch joins its neighbour.
                if next - start < window_ns.min(step_ns) / 2 {
                    next = next.saturating_add(step_ns).min(end);
                }
                if end - next < window_ns.min(step_ns) / 2 {
                    next = end;
                }
                all.push(Period::new(load, start..next, window_ns));
                start = next;
            }
        }
        Self { step_ns, all }
    }
}

impl Period {
    fn new(load: &Load<'_>, time: Range<u64>, window_ns: u64) -> Self {
        let (mut windows, mut start) = (Vec::new(), time.start);
        let (count, whole) =
            (((time.end - time.start) / window_ns).max(1), load.recorded_ns(&time));
        for index in 1..=count {
            let left = (time.end - time.start) / count * (count - index);
            let window = start..time.end - left;
            // One that is mostly a gap goes on into the next.
            if load.recorded_ns(&window) >= (window_ns / 2).min(whole) {
                start = window.end;
                windows.push(window);
            }
        }
        Self { time, windows }
    }

    pub fn peak(&self, load: &Load<'_>) -> (&Range<u64>, f64) {
        let rates = self.windows.iter().map(|window| (window, load.rate(window)));
        let whole = (&self.time, load.rate(&self.time));
        rates.fold(whole, |best, next| if next.1 > best.1 { next } else { best })
    }
}
