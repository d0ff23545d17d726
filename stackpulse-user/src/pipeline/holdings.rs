//! What each process still holds in the live streams, by address, so that a release can be told with
//! the stack that took it.

use std::collections::BTreeMap;
use std::ops::Range;

use super::adoption::Adoption;
use super::interner::Interner;
use crate::model::{Change, Sample, StreamId, Tables};
use crate::sys::budget;

/// A process, a stream, and the key of one thing in them.
type Key = (u32, StreamId, u64);

/// With the room that the tree keeps free.
const ENTRY_BYTES: usize = 128;
const MAX_HELD: usize = 1 << 16;

pub struct Holdings {
    held: BTreeMap<Key, Sample>,
    capacity: usize,
    /// Since the table was full, a lighter sample is kept only by chance, and then weighs this much.
    /// That is threshold sampling, which keeps every sum unbiased with the least variance:
    /// Duffield, Lund and Thorup, "Learn more, sample less", <https://doi.org/10.1109/TIT.2005.846400>.
    threshold: u64,
    rng: fastrand::Rng,
}

impl Default for Holdings {
    fn default() -> Self {
        Self::new((budget::share(16) / ENTRY_BYTES).clamp(1024, MAX_HELD), fastrand::Rng::new())
    }
}

/// The sample that undoes `held`.
fn undo(held: Sample, time_ns: u64, change: Change) -> Sample {
    Sample { time_ns: time_ns.max(held.time_ns), change: Some(change), ..held }
}

impl Holdings {
    fn new(capacity: usize, rng: fastrand::Rng) -> Self {
        Self { held: BTreeMap::new(), capacity, threshold: 0, rng }
    }

    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    /// `sample` takes the place of whatever had its key. If it weighs nothing, nothing does.
    pub fn acquire(&mut self, pid: u32, key: u64, sample: Sample, out: &mut Vec<Sample>) {
        let (key, time_ns) = ((pid, sample.stream, key), sample.time_ns);
        out.extend(self.held.remove(&key).map(|old| undo(old, time_ns, Change::Released)));
        if self.held.len() >= self.capacity {
            self.thin(time_ns, out);
        } else if self.held.len() < self.capacity / 4 {
            self.threshold = 0;
        }
        let change = sample.change.or(Some(Change::Acquired));
        let sample = Sample { duration_ns: 0, link: None, change, ..sample };
        if let Some(sample) = draw(sample, self.threshold, &mut self.rng) {
            self.held.insert(key, sample);
            out.push(sample);
        }
    }

    /// Raises the threshold until a quarter of the table is free.
    fn thin(&mut self, time_ns: u64, out: &mut Vec<Sample>) {
        let Self { held, capacity, threshold, rng } = self;
        while held.len() > *capacity / 4 * 3 {
            let mut weights: Vec<u64> = held.values().map(|it| it.weight).collect();
            *threshold = weights.select_nth_unstable(held.len() / 2).1.saturating_mul(2);
            let is_hopeless = *threshold == u64::MAX;
            held.retain(|_, old| {
                if old.weight >= *threshold && !is_hopeless {
                    return true;
                }
                out.push(undo(*old, time_ns, Change::Released));
                let drawn = draw(*old, *threshold, rng).filter(|_| !is_hopeless);
                let Some(new) = drawn else { return false };
                out.push(undo(new, time_ns, Change::Acquired));
                *old = new;
                true
            });
        }
    }

    pub fn release(
        &mut self,
        (pid, stream): (u32, StreamId),
        keys: &Range<u64>,
        time_ns: u64,
        out: &mut Vec<Sample>,
    ) {
        let released = self.take(pid, stream, keys);
        out.extend(released.map(|(_, held)| undo(held, time_ns, Change::Released)));
    }

    /// Gives those with `keys` the keys from `to` on, which must be free.
    pub fn relocate(&mut self, (pid, stream): (u32, StreamId), keys: &Range<u64>, to: u64) {
        for ((_, _, key), held) in self.take(pid, stream, keys).collect::<Vec<_>>() {
            self.held.insert((pid, stream, to.wrapping_add(key - keys.start)), held);
        }
    }

    pub fn get(&self, (pid, stream): (u32, StreamId), key: u64) -> Option<&Sample> {
        self.held.get(&(pid, stream, key))
    }

    /// With their keys.
    pub fn of(&self, (pid, stream): (u32, StreamId)) -> impl Iterator<Item = (u64, &Sample)> {
        let all = self.held.range((pid, stream, 0)..=(pid, stream, u64::MAX));
        all.map(|(&(_, _, key), held)| (key, held))
    }

    pub fn any_of(&self, pid: u32) -> Option<Sample> {
        let (key, held) = self.held.range((pid, StreamId(0), 0)..).next()?;
        (key.0 == pid).then_some(*held)
    }

    fn take(
        &mut self,
        pid: u32,
        stream: StreamId,
        keys: &Range<u64>,
    ) -> impl Iterator<Item = (Key, Sample)> {
        let range = (pid, stream, keys.start)..(pid, stream, keys.end.max(keys.start));
        self.held.extract_if(range, |_, _| true)
    }

    /// Releases all that a process holds.
    pub fn end(&mut self, pid: u32, time_ns: u64, change: Change, out: &mut Vec<Sample>) {
        let all = (pid, StreamId(0), 0)..=(pid, StreamId(u16::MAX), u64::MAX);
        let released = self.held.extract_if(all, |_, _| true);
        out.extend(released.map(|(_, held)| undo(held, time_ns, change)));
    }

    /// The processes that hold anything.
    pub fn pids(&self) -> Vec<u32> {
        let next = |from: u32| self.held.range((from, StreamId(0), 0)..).next().map(|it| it.0.0);
        std::iter::successors(next(0), |pid| next(pid.checked_add(1)?)).collect()
    }

    /// Carries everything into a new recording. `tables` are those of the one before.
    pub fn carry_over(&mut self, tables: &Tables, interner: &mut Interner) {
        let mut adoption = Adoption::new(tables, interner);
        self.held.retain(|_, held| adoption.adopt(held).is_some());
        for held in self.held.values_mut() {
            held.time_ns = 0;
            interner.batch.samples.push(undo(*held, 0, Change::Carried));
        }
    }
}

/// Keeps a sample below `threshold` in proportion to its weight, and makes up for the others.
fn draw(sample: Sample, threshold: u64, rng: &mut fastrand::Rng) -> Option<Sample> {
    if sample.weight >= threshold.max(1) {
        return Some(sample);
    }
    (sample.weight > 0 && rng.u64(..threshold) < sample.weight).then(|| {
        let count = f64::from(sample.count) * threshold as f64 / sample.weight as f64;
        Sample { weight: threshold, count: (count + rng.f64()) as u32, ..sample }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Inventory, StackId, ThreadId};

    const LIVE: StreamId = StreamId(1);

    fn sample(stack: u32, weight: u64) -> Sample {
        Sample::new(LIVE, 5, ThreadId(0), StackId(stack), weight)
    }

    fn held_by(stack: u32, out: &[Sample]) -> i64 {
        out.iter().filter(|it| it.stack == StackId(stack)).map(Sample::signed_weight).sum()
    }

    #[test]
    fn a_release_goes_to_the_stack_that_took_it_in_that_process() {
        let (mut holdings, out) = (Holdings::default(), &mut Vec::new());
        holdings.acquire(1, 0x10, sample(0, 100), out);
        holdings.acquire(1, 0x10, sample(1, 20), out);
        holdings.acquire(1, 0x20, sample(1, 3), out);
        holdings.acquire(2, 0x20, sample(2, 7), out);
        holdings.release((1, LIVE), &(0x20..0x21), 6, out);
        assert_eq!([0, 1, 2].map(|stack| held_by(stack, out)), [0, 20, 7]);
        assert_eq!(holdings.pids(), [1, 2]);
        holdings.end(1, 7, Change::Exited, out);
        assert_eq!([0, 1, 2].map(|stack| held_by(stack, out)), [0, 0, 7]);
    }

    #[test]
    fn a_full_table_keeps_its_sums_and_its_large_blocks() {
        let (mut holdings, out) = (Holdings::new(4096, fastrand::Rng::with_seed(1)), &mut vec![]);
        holdings.acquire(1, 0, sample(2, 1 << 30), out);
        for key in 1..=100_000 {
            holdings.acquire(1, key, sample(u32::from(key % 4 == 0), 1000), out);
            assert!(holdings.held.len() <= 4096);
        }
        for (stack, truth) in [(0, 75e6), (1, 25e6)] {
            assert!((held_by(stack, out) as f64 / truth - 1.0).abs() < 0.1);
        }
        assert_eq!(held_by(2, out), 1 << 30);
        holdings.release((1, LIVE), &(0..u64::MAX), 6, out);
        let mut inventory = Inventory::default();
        inventory.apply(&*out);
        assert_eq!(inventory.samples(0, Change::Carried).count(), 0);
    }
}
