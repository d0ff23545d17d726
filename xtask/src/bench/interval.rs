//! A mean with its 95% confidence interval.

use std::fmt;
use std::ops::Add;

/// Student's t at 97.5%, from one degree of freedom on.
const T: [f64; 10] = [12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23];

#[derive(Clone, Copy)]
pub struct Interval {
    pub mean: f64,
    /// Half of its width.
    pub margin: f64,
}

impl Interval {
    /// Of two or more independent values.
    pub fn of(values: &[f64]) -> Self {
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        let variance = values.iter().map(|it| (it - mean).powi(2)).sum::<f64>() / (count - 1.0);
        // Beyond the table, this is at most 0.02 too large.
        let t = T.get(values.len() - 2).copied().unwrap_or(1.96 + 2.7 / (count - 1.0));
        Self { mean, margin: t * (variance / count).sqrt() }
    }

    pub fn upper(self) -> f64 {
        self.mean + self.margin
    }
}

impl Add for Interval {
    type Output = Self;

    /// The sum of two that were measured apart.
    fn add(self, other: Self) -> Self {
        Self { mean: self.mean + other.mean, margin: self.margin.hypot(other.margin) }
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:+.2} ± {:.2}", self.mean, self.margin)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_are_those_of_students_t() {
        let few = Interval::of(&[1.0, 2.0, 3.0, 4.0, 5.0]);
        assert_eq!(few.to_string(), "+3.00 ± 1.97");
        assert_eq!((few + few).to_string(), "+6.00 ± 2.78");
        // t is 2.131 for 15 degrees of freedom, and the standard error is 0.258.
        assert_eq!(Interval::of(&[1.0, -1.0].repeat(8)).to_string(), "+0.00 ± 0.55");
    }
}
