//! Sums by group and stack.

use rustc_hash::FxHashMap;

use crate::model::{LinkId, StackId, State};
use crate::profile::measure::Total;

const NONE: u32 = u32::MAX;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub stack: StackId,
    pub group: u32,
    pub state: State,
    pub link: Option<LinkId>,
}

/// The fields are those of an [`Entry`](crate::profile::Entry).
#[derive(Clone, Copy)]
pub struct Row {
    pub key: Key,
    pub total: Total,
    pub count: u64,
    pub duration_ns: u64,
}

#[derive(Default)]
pub struct Rows {
    pub all: Vec<Row>,
    /// By stack, its first row. Most have no other, which saves the hashing.
    firsts: Vec<u32>,
    others: FxHashMap<Key, u32>,
}

impl Rows {
    /// Returns whether its key is new.
    #[inline]
    pub fn add(&mut self, row: Row) -> bool {
        let (stack, next) = (row.key.stack.index(), self.all.len() as u32);
        if stack >= self.firsts.len() {
            self.firsts.resize(stack + 1, NONE);
        }
        let number = match self.firsts[stack] {
            NONE => {
                self.firsts[stack] = next;
                next
            }
            first if self.all[first as usize].key == row.key => first,
            _ => *self.others.entry(row.key).or_insert(next),
        };
        let Some(known) = self.all.get_mut(number as usize) else {
            self.all.push(row);
            return true;
        };
        known.total += row.total;
        known.count = known.count.saturating_add(row.count);
        known.duration_ns = known.duration_ns.saturating_add(row.duration_ns);
        false
    }

    pub fn distinct_stacks(&self) -> usize {
        self.all.len() - self.others.len()
    }
}
