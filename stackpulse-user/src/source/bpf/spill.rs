//! Holds the records of a burst, which come faster than they are unwound, so that the rings do not fill.
//!
//! Such records are mostly alike, since they come from one loop. So each is kept as the words in which
//! it differs from the last of its length, and a few megabytes hold a hundred thousand stacks.

use std::collections::VecDeque;

use super::rings::{Entry, Record, Rings};
use crate::model::Consumer;
use crate::sys::{budget, clock};

/// With this much unread in one ring, the reader is behind: it was woken at half as much.
const BEHIND_BYTES: u64 = 1 << 20;
/// The rings are visited after this many records.
const VISIT_EVERY: u32 = 32;
/// The words that one mask covers.
const GROUP: usize = 64;
const BASES: usize = 32;

/// The last record of each of several lengths.
#[derive(Default)]
struct Bases([Vec<u64>; BASES]);

impl Bases {
    /// Long records share one, which bounds the memory.
    fn of(&mut self, words: usize) -> &mut Vec<u64> {
        let base = &mut self.0[if words > 8192 { 0 } else { words % (BASES - 1) + 1 }];
        base.resize(words, 0);
        base
    }
}

/// A queue of records. Each is three words, and then for each group a mask and the words that it marks.
#[derive(Default)]
struct Queue {
    words: VecDeque<u64>,
    of_writer: Bases,
    of_reader: Bases,
}

impl Queue {
    fn push(&mut self, Record { time_ns, kind, trigger, cpu, bytes }: Record<'_>) {
        let new: &[u64] = bytemuck::cast_slice(bytes);
        let shape = new.len() as u64 | u64::from(kind) << 32 | (trigger as u64) << 48;
        self.words.extend([time_ns, shape, cpu.map_or(u64::MAX, u64::from)]);
        for (old, new) in self.of_writer.of(new.len()).chunks_mut(GROUP).zip(new.chunks(GROUP)) {
            let (place, mut mask) = (self.words.len(), 0);
            self.words.push_back(0);
            if old != new {
                for at in (0..new.len()).filter(|&at| old[at] != new[at]) {
                    mask |= 1 << at;
                    self.words.push_back(new[at]);
                }
                old.copy_from_slice(new);
                self.words[place] = mask;
            }
        }
    }

    fn pop(&mut self) -> Option<Record<'_>> {
        let mut next = || self.words.pop_front();
        let (time_ns, shape, cpu) = (next()?, next()?, next()?);
        let record = self.of_reader.of(shape as u32 as usize);
        for group in record.chunks_mut(GROUP) {
            let mut mask = next()?;
            while mask != 0 {
                group[mask.trailing_zeros() as usize] = next()?;
                mask &= mask - 1;
            }
        }
        let (kind, trigger) = ((shape >> 32) as u8, (shape >> 48) as usize);
        let (cpu, bytes) = (cpu.try_into().ok(), bytemuck::cast_slice(record));
        Some(Record { time_ns, kind, trigger, cpu, bytes })
    }
}

#[derive(Default)]
pub struct Spill {
    queue: Queue,
    /// While it is set, all records go through the queue, which keeps their order.
    is_in_use: bool,
    until_visit: u32,
    /// Empty between visits, and only kept for its allocation.
    entries: Vec<Entry>,
}

impl Spill {
    /// Is asked before each record that is read in its ring. If so, go on with [`Self::next`].
    pub fn takes_over(&mut self, rings: &Rings, consumer: &impl Consumer) -> bool {
        if !self.is_in_use && rings.may_have_bursts() && self.is_visit_due() {
            self.is_in_use = consumer.is_crowded() || rings.most_unread() >= BEHIND_BYTES;
        }
        self.is_in_use
    }

    /// The time of the oldest record that it holds.
    pub fn oldest_ns(&self) -> Option<u64> {
        self.queue.words.front().copied()
    }

    /// The oldest record up to the time `until_ns`, if it has taken over. It waits for
    /// a crowded `consumer`, which would have to drop stacks. The workers' deadlines bound that.
    pub fn next(
        &mut self,
        rings: &Rings,
        until_ns: u64,
        consumer: &mut impl Consumer,
    ) -> Option<Record<'_>> {
        if self.is_in_use && (self.oldest_ns().is_none() || self.is_visit_due()) {
            self.take_from(rings);
            while consumer.is_crowded() {
                consumer.catch_up();
                self.take_from(rings);
            }
            if self.oldest_ns().is_none() {
                *self = Self::default();
            }
        }
        if self.oldest_ns()? <= until_ns { self.queue.pop() } else { None }
    }

    fn is_visit_due(&mut self) -> bool {
        self.until_visit = self.until_visit.checked_sub(1).unwrap_or(VISIT_EVERY);
        self.until_visit == 0
    }

    /// What finds no room stays in its ring, which then counts what it loses.
    fn take_from(&mut self, rings: &Rings) {
        // The queue's allocation doubles, so this stops a little short of a power of two.
        let most = (1 << budget::share(16).clamp(1 << 20, 64 << 20).ilog2()) / 8 * 15 / 16;
        // Listing full rings takes time, so it waits until there is room for much of them.
        if self.queue.words.len() > most / 16 * 15 {
            return;
        }
        rings.list(clock::monotonic(), &mut self.entries);
        for entry in self.entries.drain(..) {
            if self.queue.words.len() > most {
                break;
            }
            rings.consume(entry, |record| self.queue.push(record));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(number: usize, words: &[u64]) -> Record<'_> {
        let (cpu, bytes) =
            ((!number.is_multiple_of(5)).then_some(number as u32), bytemuck::cast_slice(words));
        Record { time_ns: number as u64, kind: number as u8 % 9, trigger: number % 7, cpu, bytes }
    }

    #[test]
    fn records_come_back_whole_and_in_order_and_take_little_room() {
        let (mut rng, mut queue) = (fastrand::Rng::with_seed(1), Queue::default());
        // The first three share a base.
        let mut stacks =
            [2, 33, 64, 65, 400, 9000].map(|len| (0..len).map(|_| rng.u64(..)).collect::<Vec<_>>());
        let mut waiting = VecDeque::new();
        for number in 0..600 {
            let stack = &mut stacks[rng.usize(..6)];
            let at = rng.usize(..stack.len());
            stack[at] = rng.u64(..);
            queue.push(record(number, stack));
            waiting.push_back((number, stack.clone()));
            while number % 100 == 99 && waiting.len() > 50 {
                let (number, words) = waiting.pop_front().unwrap();
                let [got, wanted] = [queue.pop().unwrap(), record(number, &words)]
                    .map(|it| (it.time_ns, it.kind, it.trigger, it.cpu, it.bytes));
                assert!(got == wanted, "record {number}");
            }
        }
        let words: usize = waiting.iter().map(|(_, words)| words.len()).sum();
        assert!(queue.words.len() < words / 20, "{} of {words}", queue.words.len());
    }
}
