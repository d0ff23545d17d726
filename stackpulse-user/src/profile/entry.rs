//! The rows of a profile: samples that differ in nothing but their time and weight, summed.

use rustc_hash::FxHashMap;

use super::measure::Total;
use crate::model::{LinkRole, State, Truncation};

/// What the samples of one entry have in common. The numbers index the profile's tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Context {
    pub thread: u32,
    pub stack: u32,
    pub state: State,
    /// The thread has nothing to do.
    pub is_idle: bool,
    pub truncation: Option<Truncation>,
    /// The samples' own labels, and those of their recording.
    pub labels: u32,
    pub recording_labels: u32,
    pub link: Option<u32>,
}

impl Context {
    pub fn is_unattributed(&self) -> bool {
        self.truncation == Some(Truncation::Unattributed)
    }
}

/// A second stack that explains an entry, such as that of the thread that ended its wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LinkedStack {
    pub role: LinkRole,
    pub thread: u32,
    pub stack: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub context: Context,
    pub total: Total,
    /// The events or objects that the samples stand for.
    pub count: u64,
    /// The lengths of those that are intervals.
    pub duration_ns: u64,
}

/// Entries in the making.
#[derive(Default)]
pub(super) struct Entries {
    numbers: FxHashMap<Context, u32>,
    entries: Vec<Entry>,
}

impl Entries {
    /// Adds to the entry with the same context, and returns its number.
    pub fn add(&mut self, entry: Entry) -> u32 {
        let next = self.entries.len() as u32;
        let number = *self.numbers.entry(entry.context).or_insert(next);
        if let Some(known) = self.entries.get_mut(number as usize) {
            known.total += entry.total;
            known.count = known.count.saturating_add(entry.count);
            known.duration_ns = known.duration_ns.saturating_add(entry.duration_ns);
        } else {
            self.entries.push(entry);
        }
        number
    }

    pub fn into_vec(self) -> Vec<Entry> {
        self.entries
    }
}
