//! The only code that sees every sample.

use rustc_hash::FxHashMap;

use super::timeline::Event;
use super::{Detail, Timeline, Total};
use crate::model::{Sample, StackId, State, ThreadId};

pub(super) type Key = (ThreadId, StackId, State);

/// One recording's samples, summed by their ids.
pub struct Tally {
    pub(super) entries: Vec<(Key, Total)>,
    pub(super) timeline: Timeline,
    numbers: FxHashMap<Key, u32>,
    /// For each stack, the entry that it last had. Most have only one, which saves the hashing.
    guesses: Vec<u32>,
}

impl Tally {
    pub fn new(detail: Detail) -> Self {
        let (entries, numbers, guesses) = Default::default();
        Self { entries, timeline: Timeline::new(detail), numbers, guesses }
    }

    /// Counts samples whose times are on the profile's clock.
    pub fn add(&mut self, samples: &[Sample]) {
        // The time goes to cache misses. In short loops of their own, the CPU overlaps them.
        let entries: Vec<u32> = samples.iter().map(|sample| self.entry(sample)).collect();
        for (&entry, sample) in entries.iter().zip(samples) {
            self.entries[entry as usize].1 += Total { samples: 1, weight: sample.weight };
        }
        for (&entry, &Sample { time_ns, weight, .. }) in entries.iter().zip(samples) {
            self.timeline.add(Event { time_ns, entry, weight });
        }
    }

    #[inline]
    fn entry(&mut self, sample: &Sample) -> u32 {
        let key = (sample.thread, sample.stack, sample.state);
        match self.guesses.get(sample.stack.index()) {
            Some(&guess) if self.entries[guess as usize].0 == key => guess,
            _ => self.look_up(key),
        }
    }

    #[inline(never)]
    fn look_up(&mut self, key @ (_, stack, _): Key) -> u32 {
        let entry = *self.numbers.entry(key).or_insert_with(|| {
            self.entries.push((key, Total::default()));
            self.entries.len() as u32 - 1
        });
        self.guesses.resize(self.guesses.len().max(stack.index() + 1), 0);
        self.guesses[stack.index()] = entry;
        entry
    }
}
