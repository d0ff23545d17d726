//! One run, and how far sampling blurs any part of it.

use crate::profile::measure::Total;
use crate::profile::tables::Profile;
use crate::profile::timeline::{Event, Timeline};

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

impl<'a> Run<'a> {
    /// The profile has [slices of time](crate::profile::Detail::Slices).
    pub fn new(profile: &'a Profile) -> Self {
        let mut run = Self { profile, whole: profile.total(), whole_variance: 0.0 };
        let independent = run.variance_of(run.whole);
        run.whole_variance =
            variance_over_time(profile).map_or(independent, |it| it.min(independent));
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
