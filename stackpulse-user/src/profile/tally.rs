//! The only code that sees every sample.

use rustc_hash::FxHashMap;

use super::measure::Total;
use super::timeline::{Detail, Event, Timeline};
use crate::model::{LabelSetId, LinkId, Sample, StackId, State, ThreadId};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub thread: ThreadId,
    pub stack: StackId,
    pub state: State,
    pub labels: Option<LabelSetId>,
    pub link: Option<LinkId>,
}

/// Sums of the fields that most streams do not use.
#[derive(Clone, Copy, Default)]
pub(super) struct Rare {
    /// Each sample's count less one, modulo 2⁶⁴.
    pub surplus: u64,
    pub duration_ns: u64,
}

/// The samples of one stream of one recording, summed by their ids.
pub struct Tally {
    pub(super) entries: Vec<(Key, Total)>,
    /// By entry, up to the last that has any.
    pub(super) rare: Vec<Rare>,
    pub(super) timeline: Timeline,
    numbers: FxHashMap<Key, u32>,
    /// For each stack, the entry that it last had. Most have only one, which saves the hashing.
    guesses: Vec<u32>,
}

impl Tally {
    pub fn new(detail: Detail) -> Self {
        let (entries, rare, numbers, guesses) = Default::default();
        Self { entries, rare, timeline: Timeline::new(detail), numbers, guesses }
    }

    /// Counts samples whose times are on the profile's clock.
    pub fn add(&mut self, samples: &[Sample]) {
        // The time goes to cache misses. In short loops of their own, the CPU overlaps them.
        let entries: Vec<u32> = samples.iter().map(|sample| self.entry(sample)).collect();
        for (&entry, sample) in entries.iter().zip(samples) {
            self.entries[entry as usize].1 += Total::of(sample);
            if sample.count != 1 || sample.duration_ns != 0 {
                self.add_rare(entry as usize, sample);
            }
        }
        for (&entry, &Sample { time_ns, weight, duration_ns, .. }) in entries.iter().zip(samples) {
            self.timeline.add_sample(Event { time_ns, duration_us: 0, entry, weight }, duration_ns);
        }
    }

    fn add_rare(&mut self, entry: usize, sample: &Sample) {
        self.rare.resize(self.rare.len().max(entry + 1), Rare::default());
        let Rare { surplus, duration_ns } = &mut self.rare[entry];
        *surplus = surplus.wrapping_add(sample.count.into()).wrapping_sub(1);
        *duration_ns = duration_ns.saturating_add(sample.duration_ns);
    }

    #[inline]
    fn entry(&mut self, &Sample { thread, stack, state, labels, link, .. }: &Sample) -> u32 {
        let key = Key { thread, stack, state, labels, link };
        match self.guesses.get(stack.index()) {
            Some(&guess) if self.entries[guess as usize].0 == key => guess,
            _ => self.look_up(key),
        }
    }

    #[inline(never)]
    fn look_up(&mut self, key: Key) -> u32 {
        let entry = *self.numbers.entry(key).or_insert_with(|| {
            self.entries.push((key, Total::default()));
            self.entries.len() as u32 - 1
        });
        self.guesses.resize(self.guesses.len().max(key.stack.index() + 1), 0);
        self.guesses[key.stack.index()] = entry;
        entry
    }
}
