//! A profile's tables, and the plain sums over them.

use super::code::{Function, Line, Location};
use super::entry::{Entry, LinkedStack};
use super::facts::Facts;
use super::held::Held;
use super::labels::Labels;
use super::measure::{Measure, Total};
use super::series::Series;
use super::sparse::Totals;
use super::timeline::Timeline;
use super::tree::Tree;
use super::waits::{Blame, Intervals};
use crate::model::{Image, LabelSet, Thread, Truncation};

/// One stream of some recordings.
pub struct Profile {
    pub measure: Measure,
    pub facts: Facts,
    pub images: Vec<Image>,
    pub functions: Vec<Function>,
    pub locations: Vec<Location>,
    /// The stacks. A node's key indexes `locations`.
    pub stacks: Tree<u32>,
    pub threads: Vec<Thread>,
    pub label_sets: Vec<LabelSet>,
    pub links: Vec<LinkedStack>,
    pub entries: Vec<Entry>,
    pub timeline: Timeline,
    /// With [`Detail::Series`](super::Detail::Series).
    pub series: Option<Series>,
    /// Of a live stream.
    pub held: Option<Held>,
    /// With [`Detail::Intervals`](super::Detail::Intervals), and for the filters that need them.
    pub intervals: Intervals,
    /// With [`Filter::blame`](super::Filter::blame), what the entries were made of.
    pub blame: Option<Blame>,
}

impl Profile {
    pub fn total(&self) -> Total {
        self.entries.iter().map(|entry| entry.total).sum()
    }

    /// How many objects the samples stand for, if the stream counts those.
    pub fn objects(&self) -> Option<u64> {
        let counts = self.entries.iter().map(|entry| entry.count);
        self.measure.has_objects().then(|| counts.fold(0, u64::saturating_add))
    }

    pub fn function(&self, line: &Line) -> &Function {
        &self.functions[line.function as usize]
    }

    pub fn thread(&self, entry: &Entry) -> &Thread {
        &self.threads[entry.context.thread as usize]
    }

    pub fn labels(&self, entry: &Entry) -> Labels<'_> {
        Labels {
            own: &self.label_sets[entry.context.labels as usize],
            recording: &self.label_sets[entry.context.recording_labels as usize],
            thread: self.thread(entry),
        }
    }

    pub fn link(&self, entry: &Entry) -> Option<LinkedStack> {
        entry.context.link.map(|link| self.links[link as usize])
    }

    /// The entries' totals by `key`, the heaviest first.
    pub fn sum_by<K: Clone + Ord + std::hash::Hash>(
        &self,
        key: impl Fn(&Entry) -> Option<K>,
    ) -> Vec<(K, Total)> {
        let mut sums = rustc_hash::FxHashMap::<K, Total>::default();
        for entry in &self.entries {
            if let Some(key) = key(entry) {
                *sums.entry(key).or_default() += entry.total;
            }
        }
        let mut sums: Vec<_> = sums.into_iter().collect();
        sums.sort_unstable_by(|a, b| b.1.weight.cmp(&a.1.weight).then_with(|| a.0.cmp(&b.0)));
        sums
    }

    /// The samples whose stacks did not reach their root, by reason.
    pub fn truncations(&self) -> Vec<(Truncation, Total)> {
        self.sum_by(|entry| entry.context.truncation.filter(|_| !entry.context.is_unattributed()))
    }

    /// The time that was measured, and in which no stack was taken.
    pub fn unattributed(&self) -> Total {
        let entries = self.entries.iter().filter(|entry| entry.context.is_unattributed());
        entries.map(|entry| entry.total).sum()
    }

    /// For each location, the keys of those of its functions that have one, the outermost first.
    pub(super) fn keys_by_location<K>(
        &self,
        mut key: impl FnMut(&Location, &Line) -> Option<K>,
    ) -> Vec<Vec<K>> {
        (self.locations.iter())
            .map(|location| location.lines.iter().filter_map(|line| key(location, line)).collect())
            .collect()
    }

    /// Adds the stacks to `tree`, with a node for each function, inlined or not, that has a `key`.
    /// Returns the node in which each stack ends.
    pub fn graft<K: Copy + Eq + std::hash::Hash>(
        &self,
        tree: &mut Tree<K>,
        key: impl FnMut(&Location, &Line) -> Option<K>,
    ) -> Vec<Option<u32>> {
        let keys = self.keys_by_location(key);
        let mut ends: Vec<Option<u32>> = Vec::with_capacity(self.stacks.len());
        for node in self.stacks.nodes() {
            let caller = node.parent.and_then(|parent| ends[parent as usize]);
            let keys = keys[node.key as usize].iter();
            ends.push(keys.fold(caller, |parent, &key| Some(tree.child(parent, key))));
        }
        ends
    }

    /// For each of a grafted tree's `len` nodes, the samples that end in it.
    pub fn own_totals(&self, ends: &[Option<u32>], len: usize) -> Totals {
        let part = |entry: &Entry| Some((ends[entry.context.stack as usize]?, entry.total));
        Totals::of(len, self.entries.iter().filter_map(part))
    }
}
