//! Call trees as flat tables. A stack can be 100,000 frames deep, so nothing here recurses.

use std::cmp::Ordering;
use std::hash::Hash;

use super::interner::Interner;
use super::measure::Total;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node<K> {
    /// Always comes before this node.
    pub parent: Option<u32>,
    pub key: K,
}

/// A forest in which siblings have distinct keys.
pub struct Tree<K>(Interner<Node<K>>);

impl<K> Default for Tree<K> {
    fn default() -> Self {
        Self(Interner::default())
    }
}

impl<K: Copy + Eq + Hash> Tree<K> {
    /// Finds or adds a node.
    pub fn child(&mut self, parent: Option<u32>, key: K) -> u32 {
        self.0.intern(Node { parent, key })
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn nodes(&self) -> &[Node<K>] {
        &self.0
    }

    pub fn key(&self, node: u32) -> K {
        self.0[node as usize].key
    }

    pub fn parent(&self, node: u32) -> Option<u32> {
        self.0[node as usize].parent
    }

    /// The keys from `node` up to its root.
    pub fn path(&self, node: u32) -> impl Iterator<Item = K> {
        std::iter::successors(Some(node), |&node| self.parent(node)).map(|node| self.key(node))
    }

    /// Each node's own total, plus those of all its descendants.
    pub fn inclusive(&self, own: &[Total]) -> Vec<Total> {
        let mut totals = own.to_vec();
        for (index, node) in self.0.iter().enumerate().rev() {
            if let Some(parent) = node.parent {
                let total = totals[index];
                totals[parent as usize] += total;
            }
        }
        totals
    }

    /// Every node with its depth, each followed by its descendants, and siblings sorted by `order`.
    pub fn preorder(&self, order: impl Fn(u32, u32) -> Ordering) -> Vec<(u32, usize)> {
        // A counting sort by parent: `children[starts[slot]..starts[slot + 1]]` are siblings.
        let slot = |parent: Option<u32>| parent.map_or(0, |parent| parent as usize + 1);
        let mut starts = vec![0; self.len() + 2];
        self.0.iter().for_each(|node| starts[slot(node.parent)] += 1);
        (1..starts.len()).for_each(|index| starts[index] += starts[index - 1]);
        let mut children = vec![0; self.len()];
        for (index, node) in self.0.iter().enumerate().rev() {
            starts[slot(node.parent)] -= 1;
            children[starts[slot(node.parent)]] = index as u32;
        }

        let (mut visited, mut pending) = (Vec::with_capacity(self.len()), vec![(None, 0)]);
        while let Some((node, depth)) = pending.pop() {
            visited.extend(node.map(|node| (node, depth - 1)));
            let siblings = &mut children[starts[slot(node)]..starts[slot(node) + 1]];
            siblings.sort_by(|&a, &b| order(a, b));
            pending.extend(siblings.iter().rev().map(|&child| (Some(child), depth + 1)));
        }
        visited
    }
}
