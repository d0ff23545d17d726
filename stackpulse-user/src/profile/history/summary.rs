//! The sum of some spools and summaries.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;

use super::call_tree::{CallTree, Grafter};
use super::cells::{Cell, compact};
use super::coverage::Head;
use super::groups::{Groups, Keys, PARKED_FOR};
use super::part::Part;
use super::rows::{Key, Row, Rows};
use crate::model::LabelSet;

/// The usual charts and graphs need these, and are to come from the largest summaries.
const ALWAYS_KEPT: [&str; 4] = ["host", "service", "program", PARKED_FOR];
/// Keys may make a summary this many times as large as it would be without them,
const MAX_GROWTH: usize = 4;
/// or else give it this many rows, cells and groups.
const FREE_ROWS: usize = 20_000;
const FREE_CELLS: usize = 100_000;
const FREE_GROUPS: usize = 2000;

#[derive(Default)]
pub struct Summary {
    pub head: Head,
    pub tree: CallTree,
    /// For each of the head's streams.
    pub sums: Vec<(Rows, Vec<Cell>)>,
}

impl Summary {
    pub fn add(&mut self, Part { head, tables, sums }: Part) {
        let places = self.head.add(head);
        self.sums.resize_with(self.head.streams.len(), Default::default);
        let mut grafter = Grafter::new(&mut self.tree, &tables);
        for (place, (rows, cells)) in places.into_iter().zip(sums) {
            let (all_rows, all_cells) = &mut self.sums[place];
            for row @ Row { key, .. } in rows {
                let (stack, link) = (grafter.stack(key.stack), key.link.map(|it| grafter.link(it)));
                all_rows.add(Row { key: Key { stack, link, ..key }, ..row });
            }
            all_cells.extend(cells);
        }
    }

    pub fn row_count(&self) -> usize {
        self.sums.iter().map(|(rows, _)| rows.all.len()).sum()
    }

    pub fn cell_count(&self) -> usize {
        self.sums.iter().map(|(_, cells)| cells.len()).sum()
    }

    /// Gives up the keys with the most values, such as a thread's name or a span's id, for as long
    /// as they make it large. A query that needs one takes smaller summaries, or the spools.
    pub fn shrink(&mut self, groups: &mut Groups<'_>) {
        while self.is_inflated(groups) {
            let mut values = BTreeMap::<_, FxHashSet<_>>::new();
            for (key, value) in groups.sets.iter().flat_map(LabelSet::pairs) {
                values.entry(&**key).or_default().insert(value);
            }
            values.retain(|key, values| values.len() > 1 && !ALWAYS_KEPT.contains(key));
            let Some((key, _)) = values.into_iter().max_by_key(|it| it.1.len()) else { return };
            self.omit(&BTreeSet::from([key.into()]), groups);
        }
    }

    fn is_inflated(&mut self, groups: &Groups<'_>) -> bool {
        let kinds = groups.sets.iter().map(|set| ALWAYS_KEPT.map(|key| set.get(key)));
        let kinds: Vec<_> = kinds.collect();
        let least_groups = kinds.iter().collect::<FxHashSet<_>>().len();
        let stacks: usize = self.sums.iter().map(|(rows, _)| rows.distinct_stacks()).sum();
        let least_cells = |(_, cells): &mut (Rows, Vec<Cell>)| {
            compact(cells);
            let steps = cells.chunk_by(|one, next| one.step == next.step);
            let kinds_in = |cells: &[Cell]| {
                cells.iter().map(|it| &kinds[it.group as usize]).collect::<FxHashSet<_>>().len()
            };
            steps.map(kinds_in).sum::<usize>()
        };
        groups.sets.len() > FREE_GROUPS.max(MAX_GROWTH * least_groups)
            || self.row_count() > FREE_ROWS.max(MAX_GROWTH * (stacks + self.tree.links.len()))
            || self.cell_count() > FREE_CELLS && {
                let least: usize = self.sums.iter_mut().map(least_cells).sum();
                self.cell_count() > MAX_GROWTH * least
            }
    }

    /// Merges the groups that differ only in these keys.
    pub fn omit(&mut self, keys: &BTreeSet<String>, groups: &mut Groups<'_>) {
        if keys.is_subset(&self.head.omitted) {
            return;
        }
        self.head.omitted.extend(keys.iter().cloned());
        let fewer = Groups::new(Keys::AllBut(self.head.omitted.clone()), &[]);
        let old = std::mem::replace(groups, fewer);
        let new: Vec<u32> = old.sets.iter().filter_map(|set| groups.of_set(set)).collect();
        for (rows, cells) in &mut self.sums {
            for row in std::mem::take(rows).all {
                rows.add(Row { key: Key { group: new[row.key.group as usize], ..row.key }, ..row });
            }
            cells.iter_mut().for_each(|cell| cell.group = new[cell.group as usize]);
            compact(cells);
        }
    }
}
