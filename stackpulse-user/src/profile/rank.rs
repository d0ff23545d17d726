//! The hottest of anything that a frame belongs to.

use std::cmp::Reverse;
use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::code::{Kind, Line, Location};
use super::entry::Entry;
use super::interner::Interner;
use super::measure::Total;
use super::sparse::Totals;
use super::tables::Profile;

#[derive(Clone, Debug, PartialEq)]
pub struct Row<K> {
    pub key: K,
    /// The samples whose innermost frame has the key.
    pub own: Total,
    /// The samples with the key anywhere in their stack, each counted once.
    pub total: Total,
}

impl Profile {
    /// Ranks frames by `key`, the most self time first. Markers are passed over, so that a wait
    /// belongs to the code that waits. Only a stack without any code belongs to its first marker.
    pub fn rank<K: Clone + Eq + Hash>(
        &self,
        key: impl Fn(&Location, &Line) -> Option<K>,
    ) -> Vec<Row<K>> {
        let mut keys = Interner::default();
        let is_marker = |line: &Line| self.function(line).kind == Kind::Marker;
        let of_locations = self.keys_by_location(|location, line| {
            key(location, line).filter(|_| !is_marker(line)).map(|key| keys.intern(key))
        });
        let mut totals = self.stacks.sum_outermost(&self.stack_totals(), |node| {
            of_locations[self.stacks.key(node) as usize].iter().copied()
        });

        let mut innermost: Vec<Option<u32>> = Vec::with_capacity(self.stacks.len());
        for node in self.stacks.nodes() {
            let own = of_locations[node.key as usize].last().copied();
            innermost.push(own.or_else(|| innermost[node.parent? as usize]));
        }
        let first_marker = |stack| {
            let mut frames = self.stacks.path(stack).map(|it| &self.locations[it as usize]);
            let root =
                frames.try_fold(None, |_, it| is_marker(&it.lines[0]).then_some(Some(it)))??;
            key(root, &root.lines[0])
        };
        let mut own = vec![Total::default(); keys.len()];
        totals.resize(keys.len(), Total::default());
        for &Entry { context, total, .. } in &self.entries {
            if let Some(key) = innermost[context.stack as usize] {
                own[key as usize] += total;
            } else if let Some(key) = first_marker(context.stack).map(|key| keys.intern(key)) {
                for sums in [&mut own, &mut totals] {
                    sums.resize(keys.len(), Total::default());
                    sums[key as usize] += total;
                }
            }
        }

        let rows = keys.into_vec().into_iter().zip(own).zip(totals);
        let mut rows: Vec<_> = rows.map(|((key, own), total)| Row { key, own, total }).collect();
        rows.retain(|row| row.total.samples > 0);
        rows.sort_by_key(|row| Reverse((row.own.weight, row.total.weight)));
        rows
    }

    /// For each function, the first that a view would show in the same way. Rows and trees are
    /// made of those, so that no two look alike.
    pub fn namesakes(&self) -> Vec<u32> {
        let mut first = FxHashMap::default();
        let functions = (0..).zip(&self.functions);
        functions
            .map(|(id, it)| *first.entry((&it.name, it.kind, it.image)).or_insert(id))
            .collect()
    }

    pub fn rank_functions(&self) -> Vec<Row<u32>> {
        let namesakes = self.namesakes();
        self.rank(|_, line| Some(namesakes[line.function as usize]))
    }

    /// For each node of `stacks`, the samples that run through it.
    pub fn stack_totals(&self) -> Totals {
        let own = self.entries.iter().map(|entry| (entry.context.stack, entry.total));
        self.stacks.inclusive(Totals::of(self.stacks.len(), own))
    }
}
