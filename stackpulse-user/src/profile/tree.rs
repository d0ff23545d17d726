//! Call trees as flat tables. A stack can be 100,000 frames deep, so nothing here recurses.
//!
//! Stacks are added from the root, so most nodes of a large tree come right after their parents.
//! Those are found by their place. Only the others, the forks, need an index.

use std::cmp::Ordering;
use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::measure::Total;
use super::sparse::Totals;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node<K> {
    /// Always comes before this node.
    pub parent: Option<u32>,
    pub key: K,
}

/// A forest in which siblings have distinct keys.
#[derive(Clone)]
pub struct Tree<K> {
    /// For each node, the place [`after`] its parent, and its key.
    nodes: Vec<(u32, K)>,
    forks: FxHashMap<(u32, K), u32>,
}

impl<K> Default for Tree<K> {
    fn default() -> Self {
        Self { nodes: Vec::new(), forks: FxHashMap::default() }
    }
}

fn after(parent: Option<u32>) -> u32 {
    parent.map_or(0, |parent| parent + 1)
}

impl<K: Copy + Eq + Hash> Tree<K> {
    /// Finds or adds a node.
    #[inline]
    pub fn child(&mut self, parent: Option<u32>, key: K) -> u32 {
        let (node @ (place, _), new) = ((after(parent), key), self.nodes.len() as u32);
        let found = match self.nodes.get(place as usize) {
            Some(&other) if other != node => *self.forks.entry(node).or_insert(new),
            _ => place,
        };
        if found == new {
            self.nodes.push(node);
        }
        found
    }

    pub fn find(&self, parent: Option<u32>, key: K) -> Option<u32> {
        let node @ (place, _) = (after(parent), key);
        let is_next = *self.nodes.get(place as usize)? == node;
        if is_next { Some(place) } else { self.forks.get(&node).copied() }
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn nodes(&self) -> impl ExactSizeIterator<Item = Node<K>> + Clone {
        self.nodes.iter().map(|&(place, key)| Node { parent: place.checked_sub(1), key })
    }

    pub fn key(&self, node: u32) -> K {
        self.nodes[node as usize].1
    }

    pub fn parent(&self, node: u32) -> Option<u32> {
        self.nodes[node as usize].0.checked_sub(1)
    }

    /// The keys from `node` up to its root.
    pub fn path(&self, node: u32) -> impl Iterator<Item = K> {
        std::iter::successors(Some(node), |&node| self.parent(node)).map(|node| self.key(node))
    }

    /// Each node's own total, plus those of all its descendants.
    pub fn inclusive(&self, mut totals: Totals) -> Totals {
        for node in (0..self.len()).rev() {
            if let Some(parent) = self.parent(node as u32) {
                totals.carry(node, parent as usize);
            }
        }
        totals
    }

    /// Every node with its depth, each followed by its descendants, and siblings sorted by `order`.
    pub fn preorder(
        &self,
        order: impl Fn(u32, u32) -> Ordering,
    ) -> impl Iterator<Item = (u32, usize)> {
        // A counting sort by parent: `forks[starts[place]..starts[place + 1]]` are siblings.
        let mut starts = vec![0_u32; self.len() + 2];
        self.forks.keys().for_each(|&(place, _)| starts[place as usize] += 1);
        (1..starts.len()).for_each(|index| starts[index] += starts[index - 1]);
        let mut forks = vec![0; self.forks.len()];
        for (&(place, _), &node) in &self.forks {
            starts[place as usize] -= 1;
            forks[starts[place as usize] as usize] = node;
        }

        let (mut pending, mut last) = (Vec::<(u32, usize)>::new(), None::<(u32, usize)>);
        let next = move || {
            let (place, depth) = last.map_or((0, 0), |(node, depth)| (node + 1, depth + 1));
            let (at, known) = (place as usize, pending.len());
            let first = self.nodes.get(at).is_some_and(|it| it.0 == place).then_some(place);
            let others = forks[starts[at] as usize..starts[at + 1] as usize].iter().copied();
            pending.extend(first.into_iter().chain(others).map(|child| (child, depth)));
            pending[known..].sort_unstable_by(|&(a, _), &(b, _)| order(b, a).then(b.cmp(&a)));
            last = pending.pop();
            last
        };
        std::iter::from_fn(next).fuse()
    }

    /// Sums the nodes' [inclusive](Self::inclusive) totals by their `groups`, which index the
    /// result. A node below another of its group is left out, so that recursion counts once.
    pub fn sum_outermost<I: IntoIterator<Item = u32>>(
        &self,
        totals: &Totals,
        groups: impl Fn(u32) -> I,
    ) -> Vec<Total> {
        let (mut sums, mut is_open) = (Vec::new(), Vec::new());
        let mut open: Vec<(usize, usize)> = Vec::new();
        for (node, depth) in self.preorder(|_, _| Ordering::Equal) {
            while let Some((_, left)) = open.pop_if(|(opened, _)| *opened >= depth) {
                is_open[left] = false;
            }
            for group in groups(node).into_iter().map(|group| group as usize) {
                if group >= sums.len() {
                    sums.resize(group + 1, Total::default());
                    is_open.resize(group + 1, false);
                }
                if !std::mem::replace(&mut is_open[group], true) {
                    sums[group] += totals[node as usize];
                    open.push((depth, group));
                }
            }
        }
        sums
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn a_tree_agrees_with_a_list_of_its_paths() {
        let (mut rng, mut tree) = (fastrand::Rng::with_seed(1), Tree::default());
        let (mut paths, mut samples) = (BTreeMap::<Vec<u32>, u32>::new(), Vec::new());
        for weight in 0..300 {
            let (mut path, mut parent) = (Vec::new(), None);
            for _ in 0..rng.u32(1..12) {
                path.push(rng.u32(..3));
                let (key, new) = (path[path.len() - 1], paths.len() as u32);
                assert_eq!(tree.find(parent, key), paths.get(&path).copied());
                let node = tree.child(parent, key);
                assert_eq!(node, *paths.entry(path.clone()).or_insert(new));
                parent = Some(node);
            }
            samples.push((path, Total { samples: 1, weight, variance: 0.0 }));
        }
        assert!(tree.forks.len() < samples.len() && tree.len() > 2 * samples.len());
        let by_key = tree.preorder(|a, b| tree.key(a).cmp(&tree.key(b)));
        assert!(by_key.eq(paths.iter().map(|(path, &node)| (node, path.len() - 1))));

        let own = Totals::of(tree.len(), samples.iter().map(|(path, total)| (paths[path], *total)));
        let totals = tree.inclusive(own);
        let sum = |counts: &dyn Fn(&[u32]) -> bool| -> Total {
            samples.iter().filter(|it| counts(&it.0)).map(|it| it.1).sum()
        };
        for (path, &node) in &paths {
            assert_eq!(totals[node as usize], sum(&|it| it.starts_with(path)));
        }
        let by_key = tree.sum_outermost(&totals, |node| [tree.key(node)]);
        assert_eq!(by_key, [0, 1, 2].map(|key| sum(&|it| it.contains(&key))));
    }
}
