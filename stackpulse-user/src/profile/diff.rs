//! What changed between two profiles, and whether chance could explain it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::code::Kind;
use super::measure::Total;
use super::tables::Profile;

/// One function's part in two profiles.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Change {
    /// Shares of each profile's whole.
    pub before: f64,
    pub after: f64,
    /// The largest difference of the shares that sampling alone would plausibly cause.
    pub noise: f64,
}

impl Change {
    /// A two-proportion test on `[before, after]`, as one of `tests` made on the same profiles.
    pub fn new(parts: [Total; 2], wholes: [Total; 2], tests: usize) -> Self {
        let [before, after] = [0, 1].map(|side| parts[side].share_of(wholes[side]));
        let [m, n] = wholes.map(|whole| whole.samples.max(1) as f64);
        let pooled = (before * m + after * n) / (m + n);
        // A part made of few heavy samples is less certain than its share suggests.
        let ordinary = pooled * (m + n) / parts.into_iter().sum::<Total>().samples.max(1) as f64;
        let variance = ordinary.max(1.0) * pooled * (1.0 - pooled) * (1.0 / m + 1.0 / n);
        // By the Gaussian tail bound, chance takes any of the tests this far under 1 time in 20.
        let deviations = (2.0 * (20.0 * tests.max(1) as f64).ln()).sqrt();
        Self { before, after, noise: deviations * variance.sqrt() }
    }

    pub fn delta(self) -> f64 {
        self.after - self.before
    }

    pub fn is_real(self) -> bool {
        self.delta().abs() > self.noise
    }
}

pub struct Comparison {
    pub name: Arc<str>,
    pub kind: Kind,
    pub own: Change,
    pub total: Change,
}

/// Compares functions by name, since a new build has new files and addresses.
pub fn compare(profiles: [&Profile; 2]) -> Vec<Comparison> {
    let mut functions = BTreeMap::<_, [[Total; 2]; 2]>::new();
    for (side, profile) in profiles.into_iter().enumerate() {
        for row in profile.rank(|_, line| {
            let function = profile.function(line);
            Some((function.name.clone(), function.kind))
        }) {
            let [own, total] = functions.entry(row.key).or_default();
            (own[side], total[side]) = (row.own, row.total);
        }
    }
    let (wholes, tests) = (profiles.map(Profile::total), functions.len());
    let comparisons = functions.into_iter().map(|((name, kind), parts)| {
        let [own, total] = parts.map(|parts| Change::new(parts, wholes, tests));
        Comparison { name, kind, own, total }
    });
    comparisons.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn samples(samples: u64) -> Total {
        Total { samples, weight: samples * 1000 }
    }

    #[test]
    fn two_draws_from_one_program_seldom_differ() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut draw = |count| {
            let mut functions = [0; 200];
            (0..count).for_each(|_| functions[(rng.f64().powi(3) * 200.0) as usize] += 1);
            functions.map(samples)
        };
        let wholes = [samples(3000), samples(9000)];
        let differs = |_: &u32| {
            let mut pairs = draw(3000).into_iter().zip(draw(9000));
            pairs.any(|pair| Change::new(pair.into(), wholes, 200).is_real())
        };
        assert!((0..200).filter(differs).count() <= 10);
    }

    #[test]
    fn the_same_shift_is_noise_in_a_short_profile_and_real_in_a_long_one() {
        let shift =
            |n: u64| Change::new([samples(10 * n), samples(15 * n)], [samples(100 * n); 2], 200);
        assert!(!shift(1).is_real());
        assert!(shift(100).is_real());
    }
}
