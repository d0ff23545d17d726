//! The hottest of anything that a frame belongs to, and a function's callers and callees.

use std::cmp::Reverse;
use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::code::{Kind, Line, Location};
use super::interner::Interner;
use super::measure::Total;
use super::tables::Profile;
use super::tree::Tree;

#[derive(Clone, Debug, PartialEq)]
pub struct Row<K> {
    pub key: K,
    /// The samples whose innermost frame has the key.
    pub own: Total,
    /// The samples with the key anywhere in their stack, each counted once.
    pub total: Total,
}

/// The functions next to some others in the stacks, the heaviest first.
pub struct Neighbours {
    /// The samples in which one of those others runs, and in which it is on the stack.
    pub own: Total,
    pub total: Total,
    pub callers: Vec<(u32, Total)>,
    pub callees: Vec<(u32, Total)>,
}

/// A profile's stacks, as a tree of functions.
pub struct CallTree {
    pub tree: Tree<u32>,
    pub own: Vec<Total>,
    pub total: Vec<Total>,
}

impl Profile {
    /// Ranks frames by `key`, the most self time first. Markers are passed over, so that a wait
    /// belongs to the code that waits. Only a stack without any code belongs to its first marker.
    pub fn rank<K: Clone + Eq + Hash>(
        &self,
        key: impl Fn(&Location, &Line) -> Option<K>,
    ) -> Vec<Row<K>> {
        let (mut keys, mut tree) = (Interner::default(), Tree::default());
        let is_marker = |line: &Line| self.function(line).kind == Kind::Marker;
        let mut ends = self.graft(&mut tree, |location, line| {
            key(location, line).filter(|_| !is_marker(line)).map(|key| keys.intern(key))
        });
        for stack in self.entries.iter().map(|entry| entry.context.stack) {
            ends[stack as usize] = ends[stack as usize].or_else(|| {
                let mut frames = self.stacks.path(stack).map(|it| &self.locations[it as usize]);
                let root = frames
                    .try_fold(None, |_, it| is_marker(&it.lines[0]).then_some(Some(it)))??;
                Some(tree.child(None, keys.intern(key(root, &root.lines[0])?)))
            });
        }
        let calls = CallTree::new(self, tree, &ends);
        let row = |key| Row { key, own: Total::default(), total: Total::default() };
        let mut rows: Vec<_> = keys.into_vec().into_iter().map(row).collect();
        for (node, &own) in calls.tree.nodes().iter().zip(&calls.own) {
            rows[node.key as usize].own += own;
        }
        for (key, total) in calls.sum_outermost(|node| Some(calls.tree.key(node))) {
            rows[key as usize].total = total;
        }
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
    pub fn stack_totals(&self) -> Vec<Total> {
        let mut own = vec![Total::default(); self.stacks.len()];
        self.entries.iter().for_each(|entry| own[entry.context.stack as usize] += entry.total);
        self.stacks.inclusive(&own)
    }

    pub fn call_tree(&self) -> CallTree {
        let namesakes = self.namesakes();
        let mut tree = Tree::default();
        let ends = self.graft(&mut tree, |_, line| Some(namesakes[line.function as usize]));
        CallTree::new(self, tree, &ends)
    }

    /// The callers and callees of the functions that are `chosen`.
    pub fn neighbours(&self, chosen: impl Fn(u32) -> bool) -> Neighbours {
        let calls = self.call_tree();
        let tree = &calls.tree;
        let is_chosen = |node| chosen(tree.key(node));
        let caller = |node| tree.parent(node).map(|parent| tree.key(parent));
        let is_marker = |node| self.functions[tree.key(node) as usize].kind == Kind::Marker;
        let waits_in_chosen = |node| is_marker(node) && caller(node).is_some_and(&chosen);
        let own =
            (0..).zip(&calls.own).filter(|&(node, _)| is_chosen(node) || waits_in_chosen(node));
        let total = calls.sum_outermost(|node| is_chosen(node).then_some(0));
        Neighbours {
            own: own.map(|(_, &own)| own).sum(),
            total: total.iter().map(|&(_, total)| total).sum(),
            callers: calls.sum_outermost(|node| caller(node).filter(|_| is_chosen(node))),
            callees: calls
                .sum_outermost(|node| caller(node).is_some_and(&chosen).then(|| tree.key(node))),
        }
    }
}

impl CallTree {
    fn new(profile: &Profile, tree: Tree<u32>, ends: &[Option<u32>]) -> Self {
        let own = profile.own_totals(ends, tree.len());
        Self { total: tree.inclusive(&own), own, tree }
    }

    /// Sums the nodes by `group`. A node below another of its group is left out, so that recursion
    /// counts once.
    fn sum_outermost(&self, group: impl Fn(u32) -> Option<u32>) -> Vec<(u32, Total)> {
        let mut sums = FxHashMap::<u32, (Total, bool)>::default();
        let mut open: Vec<(usize, u32)> = Vec::new();
        for (node, depth) in self.tree.preorder(|a, b| a.cmp(&b)) {
            while let Some((_, left)) = open.pop_if(|(opened, _)| *opened >= depth) {
                sums.entry(left).or_default().1 = false;
            }
            let Some(group) = group(node) else { continue };
            let (sum, is_open) = sums.entry(group).or_default();
            if !std::mem::replace(is_open, true) {
                *sum += self.total[node as usize];
                open.push((depth, group));
            }
        }
        let mut sums: Vec<_> = sums.into_iter().map(|(group, (sum, _))| (group, sum)).collect();
        sums.retain(|(_, sum)| sum.samples > 0);
        sums.sort_unstable_by_key(|&(group, sum)| (Reverse(sum.weight), group));
        sums
    }
}
