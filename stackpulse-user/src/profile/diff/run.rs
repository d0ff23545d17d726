//! One run, and how far sampling blurs any part of it.

use crate::profile::event::Event;
use crate::profile::measure::Total;
use crate::profile::tables::Profile;
use crate::profile::timeline::Timeline;

/// Fewer spans of time say too little of how steady a run was. Many more would mostly show that
/// each holds a whole number of samples.
const MIN_SPANS: usize = 16;

/// What is compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Basis {
    /// Weight.
    PerRun,
    /// Weight for each second that was recorded.
    PerSecond,
    /// The part of the run's whole weight.
    Share,
}

pub struct Run<'a> {
    pub profile: &'a Profile,
    pub whole: Total,
    /// The sampling variance of the whole weight.
    pub whole_variance: f64,
}

/// A part of a run, on some basis.
#[derive(Clone, Copy, Default)]
pub(super) struct Estimate {
    pub amount: f64,
    pub variance: f64,
    /// The variance for each unit of amount, which is known even if the part has no sample.
    pub dispersion: f64,
}

/// What the lost samples would add to a part: if none was its own, its share of them, or all.
#[derive(Clone, Copy)]
pub(super) struct Missing {
    pub least: f64,
    pub likely: f64,
    pub most: f64,
}

impl<'a> Run<'a> {
    /// The profile has [slices of time](crate::profile::Detail::Slices).
    pub fn new(profile: &'a Profile) -> Self {
        let mut run = Self { profile, whole: profile.total(), whole_variance: 0.0 };
        let independent = run.variance_of(run.whole);
        let over_time = variance_over_time(profile).filter(|_| !profile.measure.is_live());
        let bounds = [over_time, variance_of_busy_threads(profile)];
        run.whole_variance = bounds.into_iter().flatten().fold(independent, f64::min);
        run
    }

    pub fn seconds(&self) -> f64 {
        self.profile.facts.duration_ns.max(1) as f64 / 1e9
    }

    /// A wait that was timed exactly still gets the noise of sampling at the stream's period, or
    /// every microsecond of difference would count as a change.
    fn variance_of(&self, part: Total) -> f64 {
        part.variance.max(part.weight as f64 * self.profile.measure.period as f64)
    }

    /// What the lost samples would have weighed. The heavy samples of long waits are no measure of it.
    fn lost_weight(&self) -> f64 {
        let Profile { facts, measure, .. } = self.profile;
        let mean =
            self.whole.weight.checked_div(self.whole.samples).filter(|_| !measure.has_waits());
        facts.lost_samples() as f64 * mean.unwrap_or(measure.period) as f64
    }

    /// How a part's amount would differ if no sample had been lost.
    pub(super) fn missing(&self, part: Total, basis: Basis) -> Missing {
        let (lost, share) = (self.lost_weight(), part.share_of(self.whole));
        if basis == Basis::Share {
            let lost = lost / (lost + self.whole.weight.max(1) as f64);
            return Missing { least: -lost * share, likely: 0.0, most: lost * (1.0 - share) };
        }
        let lost = if basis == Basis::PerSecond { lost / self.seconds() } else { lost };
        Missing { least: 0.0, likely: lost * share, most: lost }
    }

    pub(super) fn estimate(&self, part: Total, basis: Basis) -> Estimate {
        let (weight, whole) = (part.weight as f64, self.whole.weight.max(1) as f64);
        let (own, all) = (self.variance_of(part), self.variance_of(self.whole));
        let (rest, share) = ((all - own).max(0.0), weight / whole);
        let variance = match basis {
            // The delta method, on part / (part + rest).
            Basis::Share => own * (1.0 - share).powi(2) + rest * share.powi(2),
            // A part is also the whole less the rest, which is surer if the rest is small.
            _ => own.min(self.whole_variance + rest),
        };
        let dispersion = match part.weight {
            0 => (all / whole).max(self.profile.measure.period as f64),
            _ => variance / weight,
        };
        let unit = match basis {
            Basis::PerRun => 1.0,
            Basis::PerSecond => self.seconds(),
            Basis::Share => whole,
        };
        Estimate {
            amount: weight / unit,
            variance: variance / (unit * unit),
            dispersion: dispersion / unit,
        }
    }
}

/// An upper bound on the sampling variance of a profile's total, from its timeline.
///
/// A timer's samples are not independent: it hits a busy thread 99 times in a second, not 99 ± 10.
/// How much steadier they are depends on the timer and on the target, so it is measured, with the
/// usual estimator for a systematic sample: half the mean square of successive differences. Changes
/// in the load can only make that larger.
fn variance_over_time(profile: &Profile) -> Option<f64> {
    let Timeline { events, slice_ns, .. } = &profile.timeline;
    let slice_of = |event: &Event| (event.time_ns / slice_ns) as usize;
    let first = slice_of(events.first()?);
    let mut slices = vec![0.0; slice_of(events.last()?) + 1 - first];
    events.iter().for_each(|event| slices[slice_of(event) - first] += event.weight as f64);
    // The work starts and ends somewhere within the outer slices.
    let inner = slices.get(1..slices.len() - 1).filter(|inner| inner.len() >= MIN_SPANS)?;
    let spans = inner.chunks_exact(inner.len() / MIN_SPANS).map(|span| span.iter().sum());
    let spans: Vec<f64> = spans.collect();
    let (count, covered) = (spans.len() as f64, spans.iter().sum::<f64>());
    let squares: f64 = spans.windows(2).map(|pair| (pair[1] - pair[0]).powi(2)).sum();
    let coverage = covered / slices.iter().sum::<f64>();
    let estimate = squares / 2.0 * count / (count - 1.0) / coverage;
    // The estimate's own relative error is about √(3 / count). Twice that is added, and a sample
    // that may or may not fall at the very end.
    let period = profile.measure.period as f64;
    (covered > 0.0).then(|| estimate * (1.0 + 2.0 * (3.0 / count).sqrt()) + period * period)
}

/// Another bound, which is tighter for a short run of a few busy threads.
///
/// The timer fires a known number of times on a CPU, so a thread's count is binomial, and certain if the
/// thread never rests. That does not hold for one that hops between CPUs, which shows as a stretch
/// with more samples than one CPU's timer can give.
fn variance_of_busy_threads(profile: &Profile) -> Option<f64> {
    /// In periods: how far a stretch of one CPU can be above its due, and the variance that a thread's
    /// two ends add.
    const MAX_EXCESS: f64 = 5.0;
    const ENDS: f64 = 2.0;
    #[derive(Clone, Default)]
    struct Busy {
        span_ns: Option<(u64, u64)>,
        weight: f64,
        excess: f64,
        most_excess: f64,
    }
    let Profile { timeline, measure, facts, .. } = profile;
    // Fewer samples cannot show an excess, and with more the estimate over time is tight enough.
    let is_short = (32..500).contains(&profile.total().samples) && !timeline.events.is_empty();
    if !is_short || !measure.is_timed() || !facts.periods.is_empty() {
        return None;
    }
    let mut threads = vec![Busy::default(); profile.threads.len()];
    for &Event { time_ns, entry, weight, .. } in &timeline.events {
        let thread = &mut threads[profile.entries[entry as usize].context.thread as usize];
        let (first_ns, last_ns) = thread.span_ns.unwrap_or((time_ns, time_ns));
        thread.excess = (thread.excess - (time_ns - last_ns) as f64).max(0.0) + weight as f64;
        thread.most_excess = thread.most_excess.max(thread.excess);
        thread.weight += weight as f64;
        thread.span_ns = Some((first_ns, time_ns));
    }
    let (period, slice) = (measure.period as f64, timeline.slice_ns as f64);
    let variance = |&Busy { span_ns, weight, most_excess, .. }: &Busy| {
        let (first_ns, last_ns) = span_ns?;
        let rest = (1.0 - weight / ((last_ns - first_ns) as f64 + slice)).abs();
        let is_regular = most_excess <= MAX_EXCESS * period + slice;
        Some(period * if is_regular { weight.min(weight * rest + ENDS * period) } else { weight })
    };
    Some(threads.iter().filter_map(variance).sum())
}
