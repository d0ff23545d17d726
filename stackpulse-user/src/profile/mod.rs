//! Profiles: recordings that were filtered, named, merged and summed.
//!
//! Samples are first tallied by id, which costs one table look-up each. Names and filters are
//! applied afterwards, once for each distinct stack.

mod code;
mod diff;
mod facts;
mod filter;
mod folder;
mod idle;
mod images;
mod input;
mod interner;
mod load;
mod measure;
mod merge;
mod part;
mod range;
mod rank;
mod tally;
mod timeline;
mod tree;
mod words;

use std::path::PathBuf;

pub use code::{Function, Kind, Line, Location};
pub use diff::{Change, Comparison, compare};
pub use facts::Facts;
pub use filter::{Filter, Frames};
pub use input::Source;
pub use interner::Interner;
pub use load::{load, load_sources};
pub use measure::{Measure, Total, share};
pub use merge::Merger;
pub use range::Moment;
pub use rank::{Neighbours, Row};
pub use tally::Tally;
pub use timeline::{Detail, Timeline};
pub use tree::Tree;
pub use words::{grouped, percent, span};

use crate::model::{Image, State, Thread, Truncation};

pub struct Profile {
    pub measure: Measure,
    pub facts: Facts,
    pub images: Vec<Image>,
    pub functions: Vec<Function>,
    pub locations: Vec<Location>,
    /// The stacks. A node's key indexes `locations`.
    pub stacks: Tree<u32>,
    pub threads: Vec<Thread>,
    pub entries: Vec<Entry>,
    pub timeline: Timeline,
}

/// What the samples of one entry have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Context {
    pub thread: u32,
    pub stack: u32,
    pub state: State,
    pub truncation: Option<Truncation>,
}

#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub context: Context,
    pub total: Total,
}

impl Profile {
    pub fn total(&self) -> Total {
        self.entries.iter().map(|entry| entry.total).sum()
    }

    pub fn function(&self, line: &Line) -> &Function {
        &self.functions[line.function as usize]
    }

    pub fn thread(&self, entry: &Entry) -> &Thread {
        &self.threads[entry.context.thread as usize]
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
        self.sum_by(|entry| entry.context.truncation)
    }

    /// Adds the stacks to `tree`, with a node for each function, inlined or not, that has a `key`.
    /// Returns the node in which each stack ends.
    pub fn graft<K: Copy + Eq + std::hash::Hash>(
        &self,
        tree: &mut Tree<K>,
        mut key: impl FnMut(&Location, &Line) -> Option<K>,
    ) -> Vec<Option<u32>> {
        let keys: Vec<Vec<K>> = (self.locations.iter())
            .map(|location| location.lines.iter().filter_map(|line| key(location, line)).collect())
            .collect();
        let mut ends: Vec<Option<u32>> = Vec::with_capacity(self.stacks.len());
        for node in self.stacks.nodes() {
            let caller = node.parent.and_then(|parent| ends[parent as usize]);
            let keys = keys[node.key as usize].iter();
            ends.push(keys.fold(caller, |parent, &key| Some(tree.child(parent, key))));
        }
        ends
    }

    /// For each of a grafted tree's `len` nodes, the samples that end in it.
    pub fn own_totals(&self, ends: &[Option<u32>], len: usize) -> Vec<Total> {
        let mut own = vec![Total::default(); len];
        for entry in &self.entries {
            if let Some(node) = ends[entry.context.stack as usize] {
                own[node as usize] += entry.total;
            }
        }
        own
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}", path.display())]
    Unreadable { path: PathBuf, source: crate::spool::Error },
    #[error("{} holds no readable *.spool file", .0.display())]
    NoSpools(PathBuf),
    #[error("{0} and {1} do not measure the same thing; read each kind of recording on its own")]
    Mixed(String, String),
    #[error("the time range is empty: --from must be earlier than --to")]
    EmptyRange,
}
