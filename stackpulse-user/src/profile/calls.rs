//! A profile's stacks as a tree of functions, and the other trees that are made from that one.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::code::Kind;
use super::measure::Total;
use super::origin::is_call_plumbing;
use super::sparse::Totals;
use super::tables::Profile;
use super::tree::Tree;

pub struct CallTree {
    pub tree: Tree<u32>,
    pub own: Totals,
    pub total: Totals,
}

/// The functions next to some others in the stacks, the heaviest first.
pub struct Neighbours {
    /// The samples in which one of those others runs, and in which it is on the stack.
    pub own: Total,
    pub total: Total,
    pub callers: Vec<(u32, Total)>,
    pub callees: Vec<(u32, Total)>,
}

impl Profile {
    pub fn call_tree(&self) -> CallTree {
        let namesakes = self.namesakes();
        let mut tree = Tree::default();
        let ends = self.graft(&mut tree, |_, line| Some(namesakes[line.function as usize]));
        let own = self.own_totals(&ends, tree.len());
        drop(ends);
        CallTree::new(tree, own)
    }

    fn kind(&self, function: u32) -> Kind {
        self.functions[function as usize].kind
    }

    /// The callers and callees of the functions that are `chosen`. Those of an interpreted function
    /// are the ones in its source, not the interpreter's functions in between.
    pub fn neighbours(&self, chosen: impl Fn(u32) -> bool) -> Neighbours {
        let mut calls = self.call_tree();
        let own = self.innermost(&calls).filter(|&(node, _)| chosen(calls.tree.key(node)));
        let own = own.map(|(_, own)| own).sum();
        let is_interpreted = |id| chosen(id) && self.kind(id) == Kind::Interpreted;
        if (0..self.functions.len() as u32).any(is_interpreted) {
            calls = self.without_interpreter(&calls);
        }
        let tree = &calls.tree;
        let is_chosen = |node| chosen(tree.key(node));
        let caller = |node| tree.parent(node).map(|parent| tree.key(parent));
        let total = calls.sum_outermost(|node| is_chosen(node).then_some(0));
        Neighbours {
            own,
            total: total.iter().map(|&(_, total)| total).sum(),
            callers: calls.sum_outermost(|node| caller(node).filter(|_| is_chosen(node))),
            callees: calls
                .sum_outermost(|node| caller(node).is_some_and(&chosen).then(|| tree.key(node))),
        }
    }

    /// The nodes that have self time. That of a state's marker belongs to the code that waits.
    fn innermost<'a>(&'a self, calls: &'a CallTree) -> impl Iterator<Item = (u32, Total)> + 'a {
        (0..).zip(calls.own.iter()).filter(|(_, own)| own.samples > 0).map(|(node, &own)| {
            let is_marker = self.kind(calls.tree.key(node)) == Kind::Marker;
            (calls.tree.parent(node).filter(|_| is_marker).unwrap_or(node), own)
        })
    }

    /// Leaves out the native frames between two interpreted ones, and those that only pass a call on.
    fn without_interpreter(&self, calls: &CallTree) -> CallTree {
        let is_plumbing: Vec<bool> =
            self.functions.iter().map(|it| is_call_plumbing(&it.name)).collect();
        let (mut tree, mut ends) = (Tree::default(), Vec::<Option<u32>>::new());
        // For each node, where an interpreted callee goes, and where a native one does.
        let mut parents: Vec<[Option<u32>; 2]> = Vec::new();
        for node in calls.tree.nodes() {
            let [script, native] = node.parent.map_or([None; 2], |it| parents[it as usize]);
            let kind = self.kind(node.key);
            let parent = match kind {
                Kind::Interpreted => script.or(native),
                Kind::Marker => node.parent.and_then(|it| ends[it as usize]),
                _ => native,
            };
            let end = Some(tree.child(parent, node.key));
            ends.push(end);
            parents.push(match kind {
                Kind::Interpreted => [end; 2],
                _ if script.is_some() && is_plumbing[node.key as usize] => [script, native],
                _ => [script, end],
            });
        }
        calls.moved(tree, &ends)
    }

    /// From the functions that run, or from those that are `chosen`, to their callers. The whole of
    /// it can be far larger than the stacks, so a node under `min_share` of the roots has no children.
    pub fn inverted_tree(&self, chosen: Option<&[u32]>, min_share: f64) -> CallTree {
        let calls = self.call_tree();
        let mut own: Vec<_> = self.innermost(&calls).collect();
        own.retain(|&(node, _)| chosen.is_none_or(|it| it.contains(&calls.tree.key(node))));
        let starts = chosen.map_or_else(|| own.clone(), |chosen| calls.outermost(chosen));
        let sum = |group: &[(u32, Total)]| group.iter().map(|it| it.1).sum::<Total>();
        let mut own_by_function = FxHashMap::<u32, Total>::default();
        for (node, own) in own {
            *own_by_function.entry(calls.tree.key(node)).or_default() += own;
        }

        let (whole, mut pending) = (sum(&starts), vec![(None, starts)]);
        let mut inverted = CallTree::new(Tree::default(), Totals::new(0));
        while let Some((parent, nodes)) = pending.pop() {
            let mut groups = BTreeMap::<u32, Vec<_>>::new();
            nodes
                .into_iter()
                .for_each(|it| groups.entry(calls.tree.key(it.0)).or_default().push(it));
            for (function, group) in groups {
                let (node, total) = (inverted.tree.child(parent, function), sum(&group));
                let own = own_by_function.get(&function).filter(|_| parent.is_none());
                inverted.own.push(own.copied().unwrap_or_default());
                inverted.total.push(total);
                if total.share_of(whole) >= min_share {
                    let up = |(node, total)| Some((calls.tree.parent(node)?, total));
                    pending.push((Some(node), group.into_iter().filter_map(up).collect()));
                }
            }
        }
        inverted
    }
}

impl CallTree {
    fn new(tree: Tree<u32>, own: Totals) -> Self {
        Self { total: tree.inclusive(own.clone()), own, tree }
    }

    /// `tree`, with the self time of each of our nodes in the node that `ends` has for it.
    fn moved(&self, tree: Tree<u32>, ends: &[Option<u32>]) -> Self {
        let parts = ends.iter().zip(self.own.iter()).filter_map(|(&end, &own)| Some((end?, own)));
        let own = Totals::of(tree.len(), parts);
        Self::new(tree, own)
    }

    /// What these functions call, merged over all of their callers.
    pub fn rooted_at(&self, functions: &[u32]) -> Self {
        let (mut tree, mut ends) = (Tree::default(), Vec::<Option<u32>>::new());
        for node in self.tree.nodes() {
            let parent = node.parent.and_then(|parent| ends[parent as usize]);
            let is_kept = parent.is_some() || functions.contains(&node.key);
            ends.push(is_kept.then(|| tree.child(parent, node.key)));
        }
        self.moved(tree, &ends)
    }

    /// The nodes of these functions that are below no other, with their totals.
    fn outermost(&self, functions: &[u32]) -> Vec<(u32, Total)> {
        let (mut is_within, mut found) = (Vec::<bool>::new(), Vec::new());
        for (index, node) in (0..).zip(self.tree.nodes()) {
            let is_below = node.parent.is_some_and(|parent| is_within[parent as usize]);
            let is_first = !is_below && functions.contains(&node.key);
            found.extend(is_first.then(|| (index, self.total[index as usize])));
            is_within.push(is_below || is_first);
        }
        found
    }

    /// Sums the nodes by `group`, with recursion counted once. The heaviest is first.
    fn sum_outermost(&self, group: impl Fn(u32) -> Option<u32>) -> Vec<(u32, Total)> {
        let mut sums: Vec<_> = (0..).zip(self.tree.sum_outermost(&self.total, group)).collect();
        sums.retain(|(_, sum)| sum.samples > 0);
        sums.sort_unstable_by_key(|&(group, sum)| (Reverse(sum.weight), group));
        sums
    }
}
