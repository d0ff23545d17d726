//! A part of a profile that stands alone.

use rustc_hash::FxHashMap;

use super::code::{Function, Line, Location};
use super::entry::{Context, Entries, Entry, LinkedStack};
use super::interner::Interner;
use super::tables::Profile;
use super::timeline::{Detail, Timeline};
use super::tree::Tree;
use super::waits::Intervals;
use crate::model::Thread;

impl Profile {
    /// These entries with only what they refer to, and no timeline. Entries are merged if
    /// `reduce` makes their threads equal.
    pub fn part(&self, entries: &[Entry], reduce: impl Fn(&Thread) -> Thread) -> Self {
        let (mut locations, mut stacks) = (Interner::default(), Tree::default());
        let mut nodes = FxHashMap::default();
        let mut stack = |leaf: u32| {
            let path = std::iter::successors(Some(leaf), |&it| self.stacks.parent(it));
            let new: Vec<u32> = path.take_while(|node| !nodes.contains_key(node)).collect();
            for &node in new.iter().rev() {
                let parent = self.stacks.parent(node).map(|parent| nodes[&parent]);
                nodes.insert(node, stacks.child(parent, locations.intern(self.stacks.key(node))));
            }
            nodes[&leaf]
        };
        let (mut threads, mut label_sets) = (Interner::default(), Interner::default());
        let mut thread = |index: u32| threads.intern(reduce(&self.threads[index as usize]));
        let (mut linked_stacks, mut merged) = (Interner::default(), Entries::default());
        for entry @ Entry { context, .. } in entries {
            let context = Context {
                thread: thread(context.thread),
                stack: stack(context.stack),
                labels: label_sets.intern(context.labels),
                recording_labels: label_sets.intern(context.recording_labels),
                link: self.link(entry).map(|it| {
                    linked_stacks.intern(LinkedStack {
                        thread: thread(it.thread),
                        stack: stack(it.stack),
                        ..it
                    })
                }),
                ..*context
            };
            merged.add(Entry { context, ..*entry });
        }

        let (mut images, mut functions) = (Interner::default(), Interner::default());
        let locations = locations.iter().map(|&index| {
            let location = &self.locations[index as usize];
            let line = |it: &Line| Line { function: functions.intern(it.function), ..it.clone() };
            let lines = location.lines.iter().map(line).collect();
            Location { image: location.image.map(|it| images.intern(it)), lines, ..*location }
        });
        let locations = locations.collect();
        let functions = functions.iter().map(|&index| {
            let function = &self.functions[index as usize];
            Function { image: function.image.map(|it| images.intern(it)), ..function.clone() }
        });
        Self {
            measure: self.measure.clone(),
            facts: self.facts.clone(),
            functions: functions.collect(),
            images: images.iter().map(|&index| self.images[index as usize].clone()).collect(),
            locations,
            stacks,
            threads: threads.into_vec(),
            label_sets: label_sets
                .iter()
                .map(|&index| self.label_sets[index as usize].clone())
                .collect(),
            links: linked_stacks.into_vec(),
            entries: merged.into_vec(),
            timeline: Timeline::new(Detail::Totals),
            series: None,
            held: None,
            intervals: Intervals::default(),
            blame: None,
        }
    }
}
