//! The rows of a comparison.

use std::collections::BTreeMap;
use std::mem::take;

use crate::profile::{Basis, Change, Comparison, Total, grouped, percent};
use crate::report::by::By;
use crate::report::column::Column;
use crate::report::rows::{Name, Places, rows};

pub(super) struct Row {
    pub name: Name,
    /// A function's, as both sides call it.
    pub library: String,
    /// Whether another library has a row with this name.
    is_ambiguous: bool,
    /// In each run.
    pub own: Vec<Total>,
    pub total: Vec<Total>,
}

impl Row {
    pub fn parts(&self, column: Column) -> &[Total] {
        match column {
            Column::Own => &self.own,
            Column::Total => &self.total,
        }
    }

    pub fn label(&self) -> String {
        if self.is_ambiguous && !self.library.is_empty() {
            return format!("{} in {}", self.name.text, self.library);
        }
        self.plain_label()
    }

    /// It does not depend on the other rows.
    pub fn plain_label(&self) -> String {
        match &self.name {
            Name { text, place, .. } if place.is_empty() => text.clone(),
            Name { text, place, .. } => format!("{text} in {place}"),
        }
    }
}

/// The rows of all runs, by name, and functions also by library.
fn matched_rows(comparison: &Comparison<'_>, by: &By) -> Vec<Row> {
    let (runs, mut matched) = (comparison.runs(), BTreeMap::new());
    let function = by.keys().iter().position(|key| *key == By::Function);
    for (index, run) in runs.iter().enumerate() {
        for mut row in rows(run.profile, by, Places::Lasting) {
            let file = function.map(|key| take(&mut row.key[key].place)).unwrap_or_default();
            let library = comparison.libraries.common_name(&file).to_owned();
            let nothing = || [(); 2].map(|()| vec![Total::default(); runs.len()]);
            let [own, total] =
                matched.entry((Name::joined(row.key), library)).or_insert_with(nothing);
            own[index] += row.own;
            total[index] += row.total;
        }
    }
    let row = |((name, library), [own, total]): (_, [_; 2])| Row {
        name,
        library,
        is_ambiguous: false,
        own,
        total,
    };
    let mut rows: Vec<_> = matched.into_iter().map(row).collect();
    for namesakes in rows.chunk_by_mut(|a, b| a.name == b.name).filter(|rows| rows.len() > 1) {
        namesakes.iter_mut().for_each(|row| row.is_ambiguous = true);
    }
    rows
}

/// Which rows are shown.
#[derive(Clone, Copy)]
pub struct Listing {
    pub with_noise: bool,
    pub limit: usize,
}

pub struct Changes<'a> {
    pub(super) comparison: &'a Comparison<'a>,
    pub(super) by: By,
    /// Real changes first, and the largest first.
    pub(super) rows: Vec<(Row, Change)>,
}

impl<'a> Changes<'a> {
    pub fn new(comparison: &'a Comparison<'a>, by: By, column: Column) -> Self {
        let rows = matched_rows(comparison, &by);
        let test = comparison.test(rows.iter().map(|row| row.parts(column)));
        let tested = rows.into_iter().map(|row| {
            let change = comparison.change(row.parts(column), comparison.basis, test);
            (row, change)
        });
        let mut rows: Vec<_> = tested.collect();
        rows.sort_by(|(_, a), (_, b)| {
            b.is_real().cmp(&a.is_real()).then(b.delta().abs().total_cmp(&a.delta().abs()))
        });
        Self { comparison, by, rows }
    }

    fn real_count(&self) -> usize {
        self.rows.partition_point(|(_, change)| change.is_real())
    }

    pub(super) fn listed(&self, Listing { with_noise, limit }: Listing) -> &[(Row, Change)] {
        &self.rows[..limit.min(if with_noise { self.rows.len() } else { self.real_count() })]
    }

    /// The sentences below the table.
    pub(super) fn notes(&self) -> [String; 2] {
        let (real, all) = (self.real_count(), grouped(self.rows.len() as u64));
        let rows = if self.by == By::Function { "functions" } else { "rows" };
        let what = if self.comparison.basis == Basis::Share { " their share" } else { "" };
        let sides = ["before", "after"].into_iter().zip(self.comparison.variation());
        let varied: Vec<_> =
            sides.filter_map(|(side, it)| Some(format!("{} {side}", percent(it?)))).collect();
        let scope = if varied.is_empty() {
            "Noise is that of sampling; give several runs a side to cover how runs vary.".into()
        } else {
            format!("The runs' totals vary by {} (standard deviation).", varied.join(" and "))
        };
        [format!("{real} of {all} {rows} changed{what} by more than noise."), scope]
    }
}

/// The titles of [`Comparison::cells`].
pub(super) const TITLES: [&str; 5] = ["Before", "After", "Change", "Relative", "Noise"];
