//! `--fail-over`: whether the total, or a chosen row, grew too much.

use super::changes::{Changes, Row};
use crate::profile::{Basis, Change, Comparison, Pattern, Test, Total};

pub struct Gate {
    /// The growth that is allowed, as a part of the amount before.
    pub(super) limit: f64,
    pub(super) basis: Basis,
    pub(super) judged: Vec<Judged>,
}

pub(super) struct Judged {
    /// That of a row, or `None` for the total.
    pub name: Option<String>,
    pub change: Change,
    /// The smallest and the largest growth that the lost samples allow.
    least: Change,
    most: Change,
}

impl Judged {
    fn new(
        name: Option<String>,
        of: &Comparison<'_>,
        parts: &[Total],
        basis: Basis,
        test: Test,
    ) -> Self {
        let [least, most] = of.bounds(parts, basis, test);
        Self { name, change: of.change(parts, basis, test), least, most }
    }

    pub fn fails(&self, limit: f64) -> bool {
        self.most.exceeds(limit)
    }

    /// Whether it fails only because of what may have been lost.
    pub fn is_undecided(&self, limit: f64) -> bool {
        self.fails(limit) && !self.least.exceeds(limit)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("no row matches '{0}', so nothing could fail; `diff --noise -n 0` lists them all")]
pub struct NoMatch(String);

impl Gate {
    pub fn on_total(comparison: &Comparison<'_>, limit: f64) -> Self {
        let (basis, wholes) = (comparison.total_basis, comparison.wholes());
        let total = Judged::new(None, comparison, &wholes, basis, comparison.test([&wholes]));
        Self { limit, basis, judged: vec![total] }
    }

    /// Judges the rows with exactly this name, or else all that have it as a part or match it as a regex. A function
    /// counts with all that it calls.
    pub fn on_rows(changes: &Changes<'_>, pattern: &str, limit: f64) -> Result<Self, NoMatch> {
        let (comparison, rows) = (changes.comparison, || changes.rows.iter().map(|(row, _)| row));
        let chosen: Vec<&Row> = Pattern::from(pattern).among(rows(), |row| &row.name.text);
        if chosen.is_empty() {
            return Err(NoMatch(pattern.into()));
        }
        let (basis, test) = (comparison.basis, comparison.test(chosen.iter().map(|it| &it.total)));
        let judge = |row: &Row| Judged::new(Some(row.label()), comparison, &row.total, basis, test);
        Ok(Self { limit, basis, judged: chosen.into_iter().map(judge).collect() })
    }

    pub fn has_failed(&self) -> bool {
        self.judged.iter().any(|it| it.fails(self.limit))
    }

    /// A sentence for each failure, or else one for the pass. `quote` is applied to names.
    pub fn sentences(&self, comparison: &Comparison<'_>, quote: fn(&str) -> String) -> Vec<String> {
        let limit = format!("{}%", (self.limit * 1e6).round() / 1e4);
        let tell = |opening: &str, Judged { name, change, .. }: &Judged| {
            let name = name.as_deref().map_or_else(|| "the total".into(), quote);
            let change = comparison.describe(*change, self.basis);
            format!("{opening} {name} is up by more than {limit} ({change}).")
        };
        if self.has_failed() {
            let failure = |it: &Judged| {
                let open = "Failed, as so many samples were lost that we cannot tell whether";
                tell(if it.is_undecided(self.limit) { open } else { "Failed:" }, it)
            };
            return self.judged.iter().filter(|it| it.fails(self.limit)).map(failure).collect();
        }
        // A pass that is only owed to noise must not read as a clean one.
        let over = self.judged.iter().filter(|it| it.most.delta() > self.limit * it.most.before);
        let unsure = over.max_by(|a, b| a.most.delta().total_cmp(&b.most.delta()));
        vec![match (unsure, &self.judged[..]) {
            (Some(it), _) => tell("Passed, as more or longer runs are needed to be sure that", it),
            (None, [Judged { name: None, .. }]) => {
                format!("Passed: the total is not up by more than {limit}.")
            }
            (None, _) => format!("Passed: no chosen row is up by more than {limit}."),
        }]
    }
}
