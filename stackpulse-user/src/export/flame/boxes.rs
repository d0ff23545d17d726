//! The boxes of a flame graph, from which the page and the picture are drawn.

use std::sync::Arc;

use crate::profile::{Change, Interner, Kind, Line, Profile, Total, Tree};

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
pub struct Side<'a> {
    pub profile: &'a Profile,
    /// The box in which each of its stacks ends.
    pub ends: Vec<Option<u32>>,
    pub own: Vec<Total>,
    pub total: Vec<Total>,
    pub whole: Total,
}

pub struct Flame<'a> {
    pub(super) labels: Vec<Label>,
    /// The boxes. A key indexes `labels`.
    pub(super) tree: Tree<u32>,
    /// The boxes that hold samples, with their depths: parents first, siblings by name.
    pub(super) order: Vec<(u32, usize)>,
    /// The profile that sets the widths.
    pub(super) shown: Side<'a>,
    /// The profile that it is compared with.
    pub(super) baseline: Option<Side<'a>>,
}

impl<'a> Flame<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        Self::compared(None, profile)
    }

    /// A graph of `shown`. With a `baseline`, it is red where it grew and blue where it shrank.
    pub fn compared(baseline: Option<&'a Profile>, shown: &'a Profile) -> Self {
        let (mut labels, mut tree) = (Interner::default(), Tree::default());
        let mut graft = |profile: &'a Profile| {
            let ends = profile.graft(&mut tree, |_, line| {
                let function = profile.function(line);
                // What a compiler inlines changes from build to build.
                let inlined = line.inlined && baseline.is_none();
                Some(labels.intern(Label {
                    name: function.name.clone(),
                    kind: function.kind,
                    inlined,
                }))
            });
            (profile, ends)
        };
        let (shown, baseline) = (graft(shown), baseline.map(graft));
        let side = |(profile, ends): (&'a Profile, Vec<_>)| {
            let own = profile.own_totals(&ends, tree.len());
            Side { profile, ends, total: tree.inclusive(&own), own, whole: profile.total() }
        };
        let (shown, baseline) = (side(shown), baseline.map(side));
        let label = |node| &labels[tree.key(node) as usize];
        let mut order = tree.preorder(|a, b| label(a).cmp(label(b)));
        order.retain(|&(node, _)| {
            baseline.iter().chain([&shown]).any(|side| side.total[node as usize].samples > 0)
        });
        Self { labels: labels.into_vec(), tree, order, shown, baseline }
    }

    /// The baseline, if there is one, then the profile shown.
    pub(super) fn sides(&self) -> impl Iterator<Item = &Side<'a>> {
        self.baseline.iter().chain([&self.shown])
    }

    pub(super) fn change(&self, node: u32) -> Option<Change> {
        let sides = [self.baseline.as_ref()?, &self.shown];
        let (parts, wholes) = (sides.map(|it| it.total[node as usize]), sides.map(|it| it.whole));
        Some(Change::new(parts, wholes, self.labels.len()))
    }

    /// For each box, the line through which most of its samples run, and that line's library.
    pub(super) fn hottest_lines(&self) -> Vec<Option<(&'a Line, &'a str)>> {
        let mut hottest = vec![None; self.tree.len()];
        for Side { profile, ends, .. } in self.sides() {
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
        let caption = |side: &Side<'_>| match side.whole.samples {
            0 => side.profile.extent(),
            _ => format!("{} · {}", side.profile.extent(), side.profile.quality()),
        };
        match &self.baseline {
            None => vec![caption(&self.shown)],
            Some(baseline) => vec![
                format!("Before: {}", caption(baseline)),
                format!("After: {}", caption(&self.shown)),
            ],
        }
    }
}
