//! `--fail-over`: whether the total, or a chosen row, grew too much.

use regex::Regex;

use super::changes::{Changes, Row};
use crate::profile::{Basis, Change, Comparison};

pub struct Gate {
    /// The growth that is allowed, as a part of the amount before.
    pub(super) limit: f64,
    pub(super) basis: Basis,
    /// The names of the rows, or `None` for the total.
    pub(super) judged: Vec<(Option<String>, Change)>,
}

#[derive(Debug, thiserror::Error)]
#[error("no row matches '{0}', so nothing could fail; `diff --noise -n 0` lists them all")]
pub struct NoMatch(String);

impl Gate {
    pub fn on_total(comparison: &Comparison<'_>, limit: f64) -> Self {
        Self { limit, basis: comparison.total_basis, judged: vec![(None, comparison.total())] }
    }

    /// Judges the rows with exactly this name, or else all that match it as a regex. A function
    /// counts with all that it calls.
    pub fn on_rows(changes: &Changes<'_>, pattern: &str, limit: f64) -> Result<Self, NoMatch> {
        let (comparison, rows) = (changes.comparison, || changes.rows.iter().map(|(row, _)| row));
        let mut chosen: Vec<&Row> = rows().filter(|row| row.name.text == pattern).collect();
        // Many names, such as `operator[]`, are no regex. They can only match exactly.
        if let (true, Ok(regex)) = (chosen.is_empty(), Regex::new(pattern)) {
            chosen.extend(rows().filter(|row| regex.is_match(&row.name.text)));
        }
        if chosen.is_empty() {
            return Err(NoMatch(pattern.into()));
        }
        let (basis, test) = (comparison.basis, comparison.test(chosen.iter().map(|it| &it.total)));
        let judge = |row: &Row| (Some(row.label()), comparison.change(&row.total, basis, test));
        Ok(Self { limit, basis, judged: chosen.into_iter().map(judge).collect() })
    }

    pub fn has_failed(&self) -> bool {
        self.judged.iter().any(|(_, change)| change.exceeds(self.limit))
    }

    /// A sentence for each failure, or else one for the pass. `quote` is applied to names.
    pub fn sentences(&self, comparison: &Comparison<'_>, quote: fn(&str) -> String) -> Vec<String> {
        let limit = format!("{}%", (self.limit * 1e6).round() / 1e4);
        let tell = |opening: &str, (name, change): &(Option<String>, Change)| {
            let name = name.as_deref().map_or_else(|| "the total".into(), quote);
            let change = comparison.describe(*change, self.basis);
            format!("{opening} {name} is up by more than {limit} ({change}).")
        };
        let over = || self.judged.iter().filter(|(_, it)| it.delta() > self.limit * it.before);
        if self.has_failed() {
            return over().filter(|it| it.1.is_real()).map(|it| tell("Failed:", it)).collect();
        }
        // A pass that is only owed to noise must not read as a clean one.
        let unsure = over().max_by(|a, b| a.1.delta().total_cmp(&b.1.delta()));
        vec![match (unsure, &self.judged[..]) {
            (Some(it), _) => tell("Passed, as more or longer runs are needed to be sure that", it),
            (None, [(None, _)]) => format!("Passed: the total is not up by more than {limit}."),
            (None, _) => format!("Passed: no chosen row is up by more than {limit}."),
        }]
    }
}
