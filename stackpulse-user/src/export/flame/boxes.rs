//! The boxes of the whole graph: a function at the end of each call path.

use super::label::Label;
use super::subject::Flame;
use crate::profile::{Change, Interner, Line, Profile, Test, Total, Totals, Tree};

/// One of the profiles in a graph.
pub struct Layer<'a> {
    profile: &'a Profile,
    /// The box in which each of its stacks ends.
    ends: Vec<Option<u32>>,
    pub own: Totals,
    pub total: Totals,
}

pub struct Boxes<'a> {
    pub flame: &'a Flame<'a>,
    labels: Vec<Label<'a>>,
    /// A key indexes `labels`.
    tree: Tree<u32>,
    /// The boxes that hold samples, with their depths: parents first, siblings by name.
    pub order: Vec<(u32, usize)>,
    layers: Vec<Layer<'a>>,
    /// In a comparison, the test of each box.
    pub test: Option<Test>,
}

impl<'a> Boxes<'a> {
    pub fn new(flame: &'a Flame<'a>) -> Self {
        let (mut labels, mut tree) = (Interner::default(), Tree::default());
        let graft = |&profile: &&'a Profile| {
            let own = flame.labels(profile);
            let key = |line: &Line| own[line.function as usize];
            (profile, profile.graft(&mut tree, |_, line| Some(labels.intern(key(line)))))
        };
        let grafted: Vec<_> = flame.profiles.iter().map(graft).collect();
        let layer = |(profile, ends): (&'a Profile, Vec<_>)| {
            let own = profile.own_totals(&ends, tree.len());
            Layer { profile, ends, total: tree.inclusive(own.clone()), own }
        };
        let layers: Vec<_> = grafted.into_iter().map(layer).collect();
        let label = |node| &labels[tree.key(node) as usize];
        let order: Vec<_> = (tree.preorder(|a, b| label(a).cmp(label(b))))
            .filter(|&(node, _)| layers.iter().any(|it| it.total[node as usize].samples > 0))
            .collect();
        let rows = order.iter().map(|&(node, _)| parts(&layers, node));
        let test = flame.comparison.map(|comparison| comparison.test(rows));
        Self { flame, labels: labels.into_vec(), tree, order, layers, test }
    }

    pub fn label(&self, node: u32) -> Label<'a> {
        self.labels[self.tree.key(node) as usize]
    }

    /// A sum over the layers that set the widths.
    pub fn sum_shown(&self, part: impl Fn(&Layer<'a>) -> Total) -> Total {
        self.layers[self.flame.count_before()..].iter().map(part).sum()
    }

    pub fn change(&self, node: u32) -> Option<Change> {
        let comparison = self.flame.comparison?;
        Some(comparison.change(&parts(&self.layers, node), comparison.basis, self.test?))
    }

    /// For each box, the line of its heaviest frame, and that line's library.
    pub fn hottest_lines(&self) -> Vec<Option<(&'a Line, &'a str)>> {
        let mut hottest = vec![None; self.tree.len()];
        for Layer { profile, ends, .. } in &self.layers {
            let mut weights = vec![0; self.tree.len()];
            let totals = profile.stack_totals();
            for ((stack, &end), total) in profile.stacks.nodes().zip(ends).zip(totals.iter()) {
                let boxes = std::iter::successors(end, |&node| self.tree.parent(node));
                for (line, node) in
                    profile.locations[stack.key as usize].lines.iter().rev().zip(boxes)
                {
                    if total.weight > weights[node as usize] {
                        weights[node as usize] = total.weight;
                        hottest[node as usize] =
                            Some((line, profile.library(profile.function(line))));
                    }
                }
            }
        }
        hottest
    }
}

fn parts(layers: &[Layer<'_>], node: u32) -> Vec<Total> {
    layers.iter().map(|layer| layer.total[node as usize]).collect()
}
