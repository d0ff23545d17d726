//! What weights mean.

use std::fmt;
use std::iter::Sum;
use std::ops::AddAssign;
use std::path::Path;

use super::Error;
use crate::model::{Header, Mode};

/// Some samples. Sums saturate, because a spool can claim any weight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Total {
    pub samples: u64,
    pub weight: u64,
}

impl Total {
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
    }
}

impl Sum for Total {
    fn sum<I: Iterator<Item = Self>>(totals: I) -> Self {
        let mut sum = Self::default();
        totals.for_each(|total| sum += total);
        sum
    }
}

/// It displays as what was measured: `CPU time`, `off-CPU time`, `cycles`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Measure {
    pub mode: Mode,
    pub unit: String,
    /// The weight of an ordinary sample. Of merged recordings, the smallest.
    pub period: u64,
}

impl Measure {
    pub fn of(header: &Header) -> Self {
        Self { mode: header.mode, unit: header.unit.clone(), period: header.period.max(1) }
    }

    pub fn is_time(&self) -> bool {
        self.unit == Header::NANOSECONDS
    }

    /// Refuses to add or compare weights that mean different things.
    pub fn check_comparable(&self, other: &Self, paths: [&Path; 2]) -> Result<(), Error> {
        let describe = |it: &Self, path: &Path| {
            format!("{} mode ({}, in {})", it.mode.name(), path.display(), it.unit)
        };
        if (self.mode, &self.unit) == (other.mode, &other.unit) {
            Ok(())
        } else {
            Err(Error::Mixed(describe(self, paths[0]), describe(other, paths[1])))
        }
    }

    /// A folded line's count: ordinary samples in `cpu` mode, microseconds in the others.
    pub fn count(&self, weight: u64) -> u64 {
        let step = if self.mode == Mode::Cpu { self.period } else { 1000 };
        weight.saturating_add(step / 2) / step
    }

    /// A weight for people: `1.25 s`, `3.40 G`.
    pub fn amount(&self, weight: u64) -> String {
        let units =
            if self.is_time() { [" ns", " µs", " ms", " s"] } else { ["", " k", " M", " G"] };
        let power = (weight.max(1).ilog10() / 3).min(3);
        let value = weight as f64 / f64::from(1000_u32.pow(power));
        let decimals =
            if power == 0 { 0 } else { usize::from(value < 100.0) + usize::from(value < 10.0) };
        format!("{value:.decimals$}{}", units[power as usize])
    }
}

impl fmt::Display for Measure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.mode {
            _ if !self.is_time() => &self.unit,
            Mode::Cpu => "CPU time",
            Mode::Wall => "wall-clock time",
            Mode::OffCpu => "off-CPU time",
        })
    }
}
