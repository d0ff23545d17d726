//! What a flame graph shows, and the words above it.

use std::collections::BTreeMap;

use super::code::PageCode;
use crate::model::Stream;
use crate::profile::{Comparison, Context, Held, Profile, Total, percent, share};

pub struct Flame<'a> {
    /// The one profile, or each run of the comparison.
    pub(super) profiles: Vec<&'a Profile>,
    pub(super) comparison: Option<&'a Comparison<'a>>,
    pub(super) code: Option<PageCode>,
}

impl<'a> Flame<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        Self { profiles: vec![profile], comparison: None, code: None }
    }

    /// `code` is that of its one profile.
    pub fn with_code(self, code: PageCode) -> Self {
        Self { code: Some(code), ..self }
    }

    /// A graph of the later runs, red where they grew and blue where they shrank.
    pub fn compared(comparison: &'a Comparison<'a>) -> Self {
        let profiles = comparison.runs().iter().map(|run| run.profile).collect();
        Self { profiles, comparison: Some(comparison), code: None }
    }

    /// How many of the profiles are earlier runs. The others set the widths.
    pub(super) fn count_before(&self) -> usize {
        self.comparison.map_or(0, |it| it.sides()[0].len())
    }

    fn shown(&self) -> impl Iterator<Item = &'a Profile> {
        self.profiles[self.count_before()..].iter().copied()
    }

    /// The profile that names the graph.
    pub(super) fn profile(&self) -> &'a Profile {
        self.profiles[self.count_before()]
    }

    /// The other moments of a live stream, unless this is a comparison.
    pub(super) fn held(&self) -> Option<&'a Held> {
        self.profile().held.as_ref().filter(|_| self.comparison.is_none())
    }

    /// Those of a profile's entries, or with [`Self::held`], of all its moments.
    pub(super) fn contexts(&self, profile: &'a Profile) -> impl Iterator<Item = &'a Context> {
        let entries = if self.held().is_some() { &[][..] } else { &profile.entries };
        let of_held = self.held().into_iter().flat_map(|held| &held.contexts);
        entries.iter().map(|entry| &entry.context).chain(of_held)
    }

    pub(super) fn whole(&self) -> Total {
        self.shown().map(Profile::total).sum()
    }

    /// `4.95 s of CPU time`, `12.0 MB`, `2,052 events`; of a comparison, `4.95 s → 3.10 s of CPU time`.
    pub(super) fn describe_total(&self) -> String {
        let measure = &self.profile().measure;
        let amounts = match self.comparison {
            None => measure.amount(self.whole().weight),
            Some(it) => it.cells(it.total(), it.total_basis)[..2].join(" → "),
        };
        match &*measure.unit {
            Stream::NANOSECONDS => format!("{amounts} of {measure}"),
            Stream::BYTES => amounts,
            unit => format!("{amounts} {unit}"),
        }
    }

    /// The lines under the title.
    pub(super) fn captions(&self) -> Vec<String> {
        let profile = self.profile();
        match self.comparison {
            None if profile.entries.is_empty() => vec![profile.extent()],
            None => vec![format!("{} · {}", profile.extent(), profile.quality())],
            Some(comparison) => {
                let [before, after] = comparison.captions();
                vec![comparison.headline(), format!("Before: {before}"), format!("After: {after}")]
            }
        }
    }

    /// Why a part of the graph may be missing.
    pub(super) fn caveats(&self) -> Vec<String> {
        let mut truncated = BTreeMap::<_, u64>::new();
        for (reason, total) in self.shown().flat_map(Profile::truncations) {
            *truncated.entry(reason).or_default() += total.samples;
        }
        let samples = self.shown().map(Profile::stack_samples).fold(0, u64::saturating_add);
        let truncations = truncated.into_iter().map(|(reason, count)| {
            format!("{} truncated: {}", percent(share(count, samples)), reason.explanation())
        });
        let is_damaged = self.shown().any(|it| !it.facts.warnings.is_empty());
        truncations.chain(is_damaged.then(|| "A spool is cut or damaged".into())).collect()
    }
}
