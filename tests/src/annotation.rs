//! What `annotate` and `perf annotate` say of a function.

use std::collections::BTreeMap;

use serde_json::Value;

/// The self samples at each address that has any.
#[derive(Debug, PartialEq, Eq)]
pub struct Annotation(pub BTreeMap<u64, u64>);

impl Annotation {
    /// From one of the `listings` of `annotate --json`.
    pub fn ours(listing: &Value) -> Self {
        let instructions = listing["instructions"].as_array().expect("instructions").iter();
        let counts = instructions
            .map(|it| (address(&it["address"]), it["self"]["samples"].as_u64().expect("a count")));
        Self(counts.filter(|it| it.1 > 0).collect())
    }

    /// From `perf annotate --stdio -n`, whose lines are like `  12 :   1258:   mov ...`.
    pub fn of_perf(text: &str) -> Self {
        let counts = text.lines().filter_map(|line| {
            let mut fields = line.split(':').map(str::trim);
            let count = fields.next()?.parse().ok().filter(|&count| count > 0)?;
            Some((u64::from_str_radix(fields.next()?, 16).ok()?, count))
        });
        Self(counts.collect())
    }

    /// All of its samples.
    pub fn total(&self) -> u64 {
        self.0.values().sum()
    }

    /// The largest difference in an instruction's share, in standard deviations of that difference.
    pub fn distance(&self, other: &Self) -> f64 {
        let totals = [self, other].map(|it| it.total() as f64);
        let distances = self.0.keys().chain(other.0.keys()).map(|address| {
            let counts = [self, other].map(|it| it.0.get(address).copied().unwrap_or(0) as f64);
            let pooled = (counts[0] + counts[1]) / (totals[0] + totals[1]);
            let variance = pooled * (1.0 - pooled) * (1.0 / totals[0] + 1.0 / totals[1]);
            (counts[0] / totals[0] - counts[1] / totals[1]).abs()
                / variance.sqrt().max(f64::MIN_POSITIVE)
        });
        distances.fold(0.0, f64::max)
    }
}

/// An address as `annotate --json` writes it.
pub fn address(text: &Value) -> u64 {
    let digits = text.as_str().and_then(|it| it.strip_prefix("0x")).expect("an address");
    u64::from_str_radix(digits, 16).expect("hex digits")
}
