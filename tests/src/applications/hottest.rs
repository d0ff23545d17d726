//! Whether two profilers have found the same functions hot.

use std::collections::HashMap;
use std::fmt;

use regex::Regex;

use crate::{Folded, Runtime};

/// Chance takes one of 20 functions further than this in about one comparison of 800.
const DEVIATIONS: f64 = 4.0;

/// The 20 functions in which two recordings together have the most samples. A sample counts for
/// the innermost function that is written in the language.
pub struct Hottest(Vec<Row>);

struct Row {
    name: String,
    percents: [f64; 2],
    /// Their difference, in standard deviations of sampling.
    deviations: f64,
}

impl Hottest {
    /// From our stacks and the peer's.
    pub fn of(runtime: Runtime, recordings: &[Folded; 2]) -> Self {
        let counts = recordings.each_ref().map(|folded| own_samples(runtime, folded));
        let totals = counts.each_ref().map(|it| it.values().sum::<f64>());
        assert!(totals.iter().all(|&it| it > 0.0), "a profiler has named no function: {totals:?}");
        let of = |name: &str| counts.each_ref().map(|it| it.get(name).copied().unwrap_or(0.0));
        let sum = |name: &str| of(name).iter().sum::<f64>();
        let mut names: Vec<&String> = counts.iter().flat_map(HashMap::keys).collect();
        names.sort_by(|one, other| sum(other).total_cmp(&sum(one)).then(one.cmp(other)));
        names.dedup();
        let row = |name: &&String| {
            let shares = [0, 1].map(|side| of(name)[side] / totals[side]);
            let pooled = sum(name) / (totals[0] + totals[1]);
            let variance = pooled * (1.0 - pooled) * (totals[0].recip() + totals[1].recip());
            let deviations = (shares[0] - shares[1]).abs() / variance.sqrt();
            Row { name: (*name).clone(), percents: shares.map(|it| 100.0 * it), deviations }
        };
        Self(names.iter().take(20).map(row).collect())
    }

    /// How many of them differ by no more than sampling explains.
    pub fn agreeing(&self) -> usize {
        self.0.iter().filter(|row| row.deviations <= DEVIATIONS).count()
    }

    /// Whether all do that have over `percent` for either profiler.
    pub fn agree_above(&self, percent: f64) -> bool {
        let is_small = |row: &Row| row.percents.iter().all(|&it| it <= percent);
        self.0.iter().all(|row| row.deviations <= DEVIATIONS || is_small(row))
    }
}

impl fmt::Display for Hottest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, " ours  peer     σ")?;
        self.0.iter().try_for_each(|Row { name, percents: [ours, theirs], deviations }| {
            writeln!(f, "{ours:5.1} {theirs:5.1} {deviations:5.1}  {name}")
        })
    }
}

fn own_samples(runtime: Runtime, folded: &Folded) -> HashMap<String, f64> {
    // The groups are what both profilers spell alike.
    let function = Regex::new(match runtime {
        // Without the number and the address of a lambda's class.
        Runtime::Java => r"^((?:[a-z]\w*\.)*[A-Z][\w$]*?)(?:\$\d+)?(?:[./+](?:0x)?[\da-f]+)?(\.[\w$<>]+?)(?:_\[[^k]\])?$",
        // Without a class or another prefix. The anonymous functions of a script count as one.
        Runtime::Node => r"^(?:\(anonymous[^(]*|.*?([\w$]*))( )\((?:[^()]*/)?([\w.-]+\.js|node:[\w/]+)",
        // A block counts for its method.
        Runtime::Ruby => r"([^\s#.]+)( )(?:\(|- )(?:\S*/)?(\w+\.rb)",
        Runtime::Php => r"^(.+ \(.+\.php\))$",
        Runtime::Python => unimplemented!("it has no application here"),
    })
    .expect("a valid pattern");
    // V8's profiler keeps these apart from the functions that have allocated.
    let is_collecting = |stack: &str| runtime == Runtime::Node && stack.contains("CollectGarbage");
    let mut counts = HashMap::new();
    for (stack, count) in folded.0.iter().filter(|it| !is_collecting(&it.0)) {
        if let Some(groups) = stack.rsplit(';').find_map(|frame| function.captures(frame)) {
            let name = groups.iter().skip(1).flatten().map(|it| it.as_str()).collect();
            *counts.entry(name).or_default() += *count as f64;
        }
    }
    counts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_agree_only_within_the_noise() {
        let ours = "t;A.a;read 500\nt;A.a;B$$Lambda.b 300\nt;A.c 200";
        let agreeing = |theirs: &str| {
            Hottest::of(Runtime::Java, &[ours, theirs].map(Folded::parse)).agreeing()
        };
        assert_eq!(agreeing("A.a 1040\nB$$Lambda$7.0x0800.b 580\nA.c 380\nclone3 900"), 3);
        assert_eq!(agreeing("A.a 500\nB$$Lambda.b 200\nA.c 300"), 1);
    }
}
