//! The only code that sees every sample.

use rustc_hash::FxHashMap;

use super::event::Event;
use super::filter::Filter;
use super::held::{Installment, Step, Steps};
use super::measure::Total;
use super::timeline::{Detail, Timeline};
use super::waits::{LateWakers, Piece};
use crate::model::{LabelSetId, LinkId, Sample, StackId, State, Stream, ThreadId};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub thread: ThreadId,
    pub stack: StackId,
    pub state: State,
    pub labels: Option<LabelSetId>,
    pub link: Option<LinkId>,
}

impl Key {
    #[inline]
    pub fn of(&Sample { thread, stack, state, labels, link, .. }: &Sample) -> Self {
        Self { thread, stack, state, labels, link }
    }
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
    /// Of a live stream, in place of the totals and the timeline.
    pub(super) steps: Steps,
    pub(super) part_of: Option<Installment>,
    /// The samples that lasted, if they are needed.
    pub(super) pieces: Option<Vec<Piece>>,
    late_wakers: Option<LateWakers>,
    numbers: FxHashMap<Key, u32>,
    /// For each stack, the entry that it last had. Most have only one, which saves the hashing.
    guesses: Vec<u32>,
}

impl Tally {
    pub fn new(detail: Detail) -> Self {
        let (entries, rare, steps, part_of, numbers, guesses) = Default::default();
        let (timeline, pieces, late_wakers) = (Timeline::new(detail), None, None);
        Self { entries, rare, timeline, steps, part_of, pieces, late_wakers, numbers, guesses }
    }

    /// One that also keeps what there is to know of single waits.
    pub fn of(stream: &Stream, filter: &Filter, detail: Detail) -> Self {
        let pieces = (detail == Detail::Intervals || filter.needs_intervals()).then(Vec::new);
        Self {
            pieces,
            late_wakers: stream.has_wakers().then(LateWakers::default),
            ..Self::new(detail)
        }
    }

    /// Counts samples whose times are on the profile's clock.
    pub fn add(&mut self, samples: &[Sample]) {
        match self.late_wakers.as_mut().map(|it| it.pass(samples)) {
            Some(settled) => self.count(&settled),
            None => self.count(samples),
        }
    }

    /// No more samples will come.
    pub(super) fn close(&mut self) {
        let unended = self.late_wakers.take().map(LateWakers::finish);
        self.count(&unended.unwrap_or_default());
        (self.numbers, self.guesses) = Default::default();
    }

    fn count(&mut self, samples: &[Sample]) {
        // The time goes to cache misses. In short loops of their own, the CPU overlaps them.
        let entries: Vec<u32> = samples.iter().map(|sample| self.entry(sample)).collect();
        if samples.first().is_some_and(|it| it.change.is_some()) {
            let steps = samples.iter().zip(entries).map(|(sample, entry)| Step::of(sample, entry));
            return steps.for_each(|step| self.steps.push(step));
        }
        for (&entry, sample) in entries.iter().zip(samples) {
            self.entries[entry as usize].1 += Total::of(sample);
            if sample.count != 1 || sample.duration_ns != 0 {
                self.add_rare(entry as usize, sample);
            }
        }
        for (&entry, &Sample { time_ns, weight, duration_ns, .. }) in entries.iter().zip(samples) {
            self.timeline.add_sample(Event { time_ns, duration_us: 0, entry, weight }, duration_ns);
        }
        if let Some(pieces) = &mut self.pieces {
            let lasting =
                samples.iter().zip(entries).filter(|(it, _)| it.duration_ns > 0 && it.count > 0);
            pieces.extend(lasting.map(|(sample, entry)| Piece::of(sample, entry)));
        }
    }

    fn add_rare(&mut self, entry: usize, sample: &Sample) {
        self.rare.resize(self.rare.len().max(entry + 1), Rare::default());
        let Rare { surplus, duration_ns } = &mut self.rare[entry];
        *surplus = surplus.wrapping_add(sample.count.into()).wrapping_sub(1);
        *duration_ns = duration_ns.saturating_add(sample.duration_ns);
    }

    #[inline]
    fn entry(&mut self, sample: &Sample) -> u32 {
        let key = Key::of(sample);
        match self.guesses.get(key.stack.index()) {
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
