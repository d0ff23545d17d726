//! The phrases with which every view describes a comparison.

use super::change::Change;
use super::comparison::Comparison;
use super::run::{Basis, Run};
use crate::profile::measure::{Total, share};
use crate::profile::tables::Profile;
use crate::profile::words::{grouped, percent, span};

impl Comparison<'_> {
    /// `1.25 s`, `12.5 ms/s` or `12.5%`.
    pub fn amount(&self, amount: f64, basis: Basis) -> String {
        let weight = || self.measure().amount(amount.round() as u64);
        match basis {
            Basis::PerRun => weight(),
            Basis::PerSecond => weight() + "/s",
            Basis::Share => percent(amount),
        }
    }

    /// For each side, how much it holds and how much of that is whole.
    pub fn captions(&self) -> [String; 2] {
        self.sides().map(|runs| {
            if let [Run { profile, .. }] = runs {
                return format!("{}; {}", profile.extent(), profile.quality());
            }
            let sum = |of: fn(&Profile) -> u64| {
                runs.iter().map(|run| of(run.profile)).fold(0, u64::saturating_add)
            };
            let whole: Total = runs.iter().map(|run| run.whole).sum();
            format!(
                "{} runs with {} samples, {} of {} in {}; {} complete stacks, {} lost",
                runs.len(),
                grouped(whole.samples),
                self.measure().amount(whole.weight),
                self.measure(),
                span(sum(|it| it.facts.duration_ns)),
                percent(share(sum(Profile::complete_samples), sum(Profile::stack_samples))),
                grouped(sum(|it| it.facts.lost_samples())),
            )
        })
    }

    /// `2.00 s → 3.00 s, +1.00 s (+50.0%), noise ±80.0 ms: grew`.
    pub fn describe(&self, change: Change, basis: Basis) -> String {
        let [before, after, delta, growth, noise] = self.cells(change, basis);
        let verdict = if change.is_real() { change.verdict().name() } else { "within noise" };
        format!("{before} → {after}, {delta} ({growth}), noise {noise}: {verdict}")
    }

    /// Before, after, the difference, that as a part of before, and the noise.
    pub fn cells(&self, change: Change, basis: Basis) -> [String; 5] {
        let size = |amount: f64| match basis {
            Basis::Share => format!("{:.1}", amount * 100.0),
            _ => self.amount(amount, basis),
        };
        let sign = if change.delta() < 0.0 { '-' } else { '+' };
        let from_nothing = || if change.after > 0.0 { "new" } else { "+0.0%" }.into();
        [
            self.amount(change.before, basis),
            self.amount(change.after, basis),
            format!("{sign}{}", size(change.delta().abs())),
            change.growth().map_or_else(from_nothing, |it| format!("{:+.1}%", it * 100.0)),
            format!("±{}", size(change.noise)),
        ]
    }

    /// The change of the total, in a line.
    pub fn headline(&self) -> String {
        let basis = self.total_basis;
        let per = match (basis, self.runs().len()) {
            (Basis::PerSecond, _) => " per second",
            (_, 2) => "",
            _ => " per run",
        };
        format!("Total {}{per}: {}", self.measure(), self.describe(self.total(), basis))
    }
}
