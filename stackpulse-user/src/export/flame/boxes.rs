//! The boxes of a flame graph, from which the page and the picture are drawn.

use std::sync::Arc;

use crate::profile::{Change, Comparison, Interner, Kind, Line, Profile, Test, Total, Tree};

/// What tells a box from its siblings. Files are left out, so that two builds line up.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Label {
    pub name: Arc<str>,
    pub kind: Kind,
    pub inlined: bool,
}

impl Label {
    /// The name of its colour.
    pub(super) fn paint(&self) -> &'static str {
        if self.inlined && self.kind == Kind::Native { "inlined" } else { self.kind.name() }
    }
}

/// One of the profiles in a graph.
pub struct Layer<'a> {
    pub profile: &'a Profile,
    /// The box in which each of its stacks ends.
    pub ends: Vec<Option<u32>>,
    pub own: Vec<Total>,
    pub total: Vec<Total>,
}

pub struct Flame<'a> {
    pub(super) labels: Vec<Label>,
    /// The boxes. A key indexes `labels`.
    pub(super) tree: Tree<u32>,
    /// The boxes that hold samples, with their depths: parents first, siblings by name.
    pub(super) order: Vec<(u32, usize)>,
    /// The one profile, or each run of the comparison.
    pub(super) layers: Vec<Layer<'a>>,
    pub(super) comparison: Option<(&'a Comparison<'a>, Test)>,
}

impl<'a> Flame<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        Self::of_profiles(&[profile], true)
    }

    /// A graph of the later runs, red where they grew and blue where they shrank.
    pub fn compared(comparison: &'a Comparison<'a>) -> Self {
        let profiles: Vec<_> = comparison.runs().iter().map(|run| run.profile).collect();
        // What a compiler inlines changes from build to build.
        let flame = Self::of_profiles(&profiles, false);
        let test = comparison.test(flame.order.iter().map(|&(node, _)| flame.parts(node)));
        Self { comparison: Some((comparison, test)), ..flame }
    }

    fn of_profiles(profiles: &[&'a Profile], marks_inlined: bool) -> Self {
        let (mut labels, mut tree) = (Interner::default(), Tree::default());
        let graft = |&profile: &&'a Profile| {
            let ends = profile.graft(&mut tree, |_, line| {
                let function = profile.function(line);
                let inlined = line.inlined && marks_inlined;
                Some(labels.intern(Label {
                    name: function.name.clone(),
                    kind: function.kind,
                    inlined,
                }))
            });
            (profile, ends)
        };
        let grafted: Vec<_> = profiles.iter().map(graft).collect();
        let layer = |(profile, ends): (&'a Profile, Vec<_>)| {
            let own = profile.own_totals(&ends, tree.len());
            Layer { profile, ends, total: tree.inclusive(&own), own }
        };
        let layers: Vec<_> = grafted.into_iter().map(layer).collect();
        let label = |node| &labels[tree.key(node) as usize];
        let mut order = tree.preorder(|a, b| label(a).cmp(label(b)));
        order.retain(|&(node, _)| layers.iter().any(|it| it.total[node as usize].samples > 0));
        Self { labels: labels.into_vec(), tree, order, layers, comparison: None }
    }

    /// The layers that set the widths.
    pub(super) fn shown(&self) -> &[Layer<'a>] {
        &self.layers[self.comparison.map_or(0, |(it, _)| it.sides()[0].len())..]
    }

    pub(super) fn sum_shown(&self, part: impl Fn(&Layer<'a>) -> Total) -> Total {
        self.shown().iter().map(part).sum()
    }

    /// The profile that names the graph.
    pub(super) fn profile(&self) -> &'a Profile {
        self.shown()[0].profile
    }

    fn parts(&self, node: u32) -> Vec<Total> {
        self.layers.iter().map(|layer| layer.total[node as usize]).collect()
    }

    pub(super) fn change(&self, node: u32) -> Option<Change> {
        let (comparison, test) = self.comparison?;
        Some(comparison.change(&self.parts(node), comparison.basis, test))
    }

    /// For each box, the line through which most of its samples run, and that line's library.
    pub(super) fn hottest_lines(&self) -> Vec<Option<(&'a Line, &'a str)>> {
        let mut hottest = vec![None; self.tree.len()];
        for Layer { profile, ends, .. } in &self.layers {
            let mut weights = vec![0; self.tree.len()];
            let stacks = profile.stacks.nodes().iter().zip(ends).zip(profile.stack_totals());
            for ((stack, &end), total) in stacks {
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

    /// The lines under the title.
    pub(super) fn captions(&self) -> Vec<String> {
        let profile = self.profile();
        match self.comparison {
            None if profile.entries.is_empty() => vec![profile.extent()],
            None => vec![format!("{} · {}", profile.extent(), profile.quality())],
            Some((comparison, _)) => {
                let [before, after] = comparison.captions();
                vec![comparison.headline(), format!("Before: {before}"), format!("After: {after}")]
            }
        }
    }
}
