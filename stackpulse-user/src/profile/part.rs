//! A part of a profile that stands alone.

use rustc_hash::FxHashMap;

use super::{
    Context, Detail, Entry, Function, Interner, Line, Location, Profile, Timeline, Total, Tree,
};
use crate::model::Thread;

impl Profile {
    /// These entries with only what they refer to, and no timeline. Entries are merged if
    /// `reduce` makes their threads equal.
    pub fn part(&self, entries: &[Entry], reduce: impl Fn(&Thread) -> Thread) -> Self {
        let (mut locations, mut stacks) = (Interner::default(), Tree::default());
        let (mut threads, mut contexts) = (Interner::default(), Interner::default());
        let (mut nodes, mut totals) = (FxHashMap::default(), Vec::new());
        for entry in entries {
            let path =
                std::iter::successors(Some(entry.context.stack), |&it| self.stacks.parent(it));
            let new: Vec<u32> = path.take_while(|node| !nodes.contains_key(node)).collect();
            for &node in new.iter().rev() {
                let parent = self.stacks.parent(node).map(|parent| nodes[&parent]);
                nodes.insert(node, stacks.child(parent, locations.intern(self.stacks.key(node))));
            }
            let thread = threads.intern(reduce(self.thread(entry)));
            let stack = nodes[&entry.context.stack];
            let index = contexts.intern(Context { thread, stack, ..entry.context });
            totals.resize(contexts.len(), Total::default());
            totals[index as usize] += entry.total;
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
        let entries = contexts.iter().zip(totals);
        Self {
            measure: self.measure.clone(),
            facts: self.facts.clone(),
            functions: functions.collect(),
            images: images.iter().map(|&index| self.images[index as usize].clone()).collect(),
            locations,
            stacks,
            threads: threads.into_vec(),
            entries: entries.map(|(&context, total)| Entry { context, total }).collect(),
            timeline: Timeline::new(Detail::Totals),
        }
    }
}
