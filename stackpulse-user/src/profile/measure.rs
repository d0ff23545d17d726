//! What weights mean.

use std::fmt;
use std::iter::Sum;
use std::ops::{AddAssign, Deref};
use std::path::Path;

use super::error::Error;
use super::words::grouped;
use crate::model::{Mode, Sample, State, Stream, printable};

/// Some samples. Sums saturate, because a spool can claim any weight.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize)]
pub struct Total {
    pub samples: u64,
    pub weight: u64,
    /// Of `weight`, if each sample was drawn independently of the others.
    #[serde(skip)]
    pub variance: f64,
}

impl Total {
    /// A sample that was taken with probability p adds weight² (1 - p) to the variance, by the
    /// Horvitz-Thompson estimator. For a wait, p is its length over its weight; for an instant, 0.
    #[inline]
    pub(super) fn of(sample: &Sample) -> Self {
        let is_instant = sample.state == State::Running || sample.count == 0;
        let measured = if is_instant { 0 } else { sample.duration_ns };
        let variance = sample.weight as f64 * sample.weight.saturating_sub(measured) as f64;
        Self { samples: 1, weight: sample.weight, variance }
    }

    /// The part of `whole` that this is, by weight.
    pub fn share_of(self, whole: Self) -> f64 {
        share(self.weight, whole.weight)
    }
}

/// `part / whole`, and 0 of nothing.
pub fn share(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}

impl AddAssign for Total {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.weight = self.weight.saturating_add(other.weight);
        self.variance += other.variance;
    }
}

impl Sum for Total {
    fn sum<I: Iterator<Item = Self>>(totals: I) -> Self {
        let mut sum = Self::default();
        totals.for_each(|total| sum += total);
        sum
    }
}

/// The stream that a profile is of. Of merged recordings, it has the smallest period. It displays as
/// what was measured: `CPU time`, `off-CPU time`, `cycles`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Measure(pub Stream);

impl Deref for Measure {
    type Target = Stream;

    fn deref(&self) -> &Stream {
        &self.0
    }
}

impl Measure {
    /// What JSON gives as `mode`. An import's events are sampled on a CPU.
    pub fn mode_name(&self) -> &str {
        if self.event() == Some(&self.unit) { Mode::Cpu.name() } else { &self.name }
    }

    /// Refuses to add or compare weights that mean different things.
    pub fn check_comparable(&self, other: &Self, paths: [&Path; 2]) -> Result<(), Error> {
        if self.is_like(other) { Ok(()) } else { Err(self.mismatch(other, paths)) }
    }

    pub(super) fn mismatch(&self, other: &Stream, paths: [&Path; 2]) -> Error {
        let describe = |it: &Stream, path: &Path| {
            let (name, path, unit) = (&it.name, path.display(), &it.unit);
            let field = it.field().map(|field| format!(", by {field}")).unwrap_or_default();
            printable(&format!("the stream {name} ({path}, in {unit}{field})")).into()
        };
        Error::Mixed(describe(self, paths[0]), describe(other, paths[1]))
    }

    /// A folded line's count: ordinary samples, microseconds, or else the unit itself.
    pub fn count(&self, weight: u64) -> u64 {
        let step = match (self.counts_samples(), self.is_time()) {
            (true, _) => self.period,
            (false, true) => 1000,
            (false, false) => 1,
        };
        weight.saturating_add(step / 2) / step
    }

    /// A weight for people: `1.25 s`, `12.0 MB`, `3.40 G`. Events are given in full up to a million.
    pub fn amount(&self, weight: u64) -> String {
        let units = match &*self.unit {
            Stream::EVENTS if weight < 1_000_000 => return grouped(weight),
            Stream::NANOSECONDS => [" ns", " µs", " ms", " s"],
            Stream::BYTES => [" B", " kB", " MB", " GB"],
            _ => ["", " k", " M", " G"],
        };
        let power = (weight.max(1).ilog10() / 3).min(3);
        let value = weight as f64 / f64::from(1000_u32.pow(power));
        let decimals =
            if power == 0 { 0 } else { usize::from(value < 100.0) + usize::from(value < 10.0) };
        format!("{value:.decimals$}{}", units[power as usize])
    }
}

impl fmt::Display for Measure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.title())
    }
}
