//! When an entry's samples were taken.

use super::event::{Event, Packed};
use super::interval::Interval;

/// How much a profile remembers of its samples' times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// Nothing.
    Totals,
    /// Sums over slices of time, in memory that follows the distinct stacks.
    Slices,
    /// Those, and the total in far finer slices.
    Series,
    /// Every sample, and the parts of a long interval, in [`Timeline::samples`].
    Samples,
    /// No timeline, but each wait or call, in [`Profile::intervals`](super::Profile::intervals).
    Intervals,
}

/// The narrowest slice. Doubling it leads to whole seconds.
pub(super) const MIN_SLICE_NS: u64 = 1_000_000_000 / 64;
const MAX_SLICES: u64 = 512;
/// A day then has slices of two seconds.
const MAX_FINE_SLICES: u64 = 1 << 16;
/// Slices are widened when they hold more events than this, and than `EVENTS_PER_ENTRY` allows.
const MIN_EVENTS: usize = 1 << 20;
const EVENTS_PER_ENTRY: usize = 16;
/// Cutting intervals adds no more events than this, beyond one for each.
const MAX_PARTS: u64 = 1 << 18;

#[derive(Clone)]
pub struct Timeline {
    detail: Detail,
    /// Those of slices, in time order once the profile is finished. An entry can have several in one.
    pub events: Vec<Event>,
    /// The samples as they come, and the sum of their lengths. In the end they move to `by_thread`.
    unsorted: Packed,
    lengths_ns: u64,
    by_thread: Vec<Packed>,
    pub slice_ns: u64,
    /// The slice that is being summed: its start, each entry's weight, and those that have any.
    open_ns: u64,
    weights: Vec<u64>,
    weighted: Vec<u32>,
}

impl Timeline {
    pub(super) fn new(detail: Detail) -> Self {
        let (events, unsorted, by_thread, weights, weighted) = Default::default();
        let (lengths_ns, slice_ns, open_ns) = (0, MIN_SLICE_NS, 0);
        Self {
            detail,
            events,
            unsorted,
            lengths_ns,
            by_thread,
            slice_ns,
            open_ns,
            weights,
            weighted,
        }
    }

    /// The samples of some of the profile's threads, in time order.
    pub fn samples(&self, threads: &[u32]) -> impl Iterator<Item = Event> + Clone {
        Packed::merged(threads.iter().filter_map(|&thread| self.by_thread.get(thread as usize)))
    }

    pub fn sample_count(&self, thread: u32) -> usize {
        self.by_thread.get(thread as usize).map_or(0, Packed::len)
    }

    /// Adds a sample that lasted for `duration_ns`, which is 0 for an instant.
    #[inline]
    pub(super) fn add_sample(&mut self, event: Event, duration_ns: u64) {
        if matches!(self.detail, Detail::Slices | Detail::Series)
            && let Some(interval) = Interval::new(event.time_ns, duration_ns, event.weight)
        {
            return self.spread(interval, event);
        }
        self.add(Event {
            duration_us: (duration_ns / 1000).try_into().unwrap_or(u32::MAX),
            ..event
        });
    }

    fn spread(&mut self, interval: Interval, event: Event) {
        self.widen_to_hold(interval.last_ns());
        // In fine slices, each long interval would have thousands of parts.
        while interval.length_ns() / MAX_SLICES > self.slice_ns {
            self.widen();
        }
        for (time_ns, weight) in interval.parts(self.slice_ns) {
            self.add(Event { time_ns, weight, ..event });
        }
    }

    #[inline]
    fn add(&mut self, event: Event) {
        match self.detail {
            Detail::Totals | Detail::Intervals => {}
            Detail::Samples => {
                self.lengths_ns = self.lengths_ns.saturating_add(length_ns(&event));
                self.unsorted.push(event);
            }
            _ if self.is_open(event.time_ns) => self.add_to_open(event),
            _ => self.add_elsewhere(event),
        }
    }

    #[inline]
    fn is_open(&self, time_ns: u64) -> bool {
        time_ns.checked_sub(self.open_ns).is_some_and(|offset| offset < self.slice_ns)
    }

    #[inline]
    fn add_to_open(&mut self, Event { entry, weight, .. }: Event) {
        if entry as usize >= self.weights.len() {
            self.weights.resize(entry as usize + 1, 0);
        }
        let sum = &mut self.weights[entry as usize];
        if *sum == 0 && weight > 0 {
            self.weighted.push(entry);
        }
        *sum = sum.saturating_add(weight);
    }

    /// Samples are roughly in time order, so this is rare.
    #[cold]
    fn add_elsewhere(&mut self, event: Event) {
        self.close();
        let limit = MIN_EVENTS.max(EVENTS_PER_ENTRY * self.weights.len());
        if self.events.len() > limit {
            // Samples out of order repeat entries. Summing those may make room enough.
            if !self.events.is_sorted_by_key(|event| event.time_ns) {
                self.regroup();
            }
            while self.events.len() > limit / 4 * 3 {
                self.widen();
            }
        }
        self.widen_to_hold(event.time_ns);
        self.open(event.time_ns);
        self.add_to_open(event);
    }

    fn widen_to_hold(&mut self, time_ns: u64) {
        let count = if self.detail == Detail::Series { MAX_FINE_SLICES } else { MAX_SLICES };
        while time_ns / count >= self.slice_ns {
            self.widen();
        }
    }

    fn open(&mut self, time_ns: u64) {
        self.close();
        self.open_ns = time_ns - time_ns % self.slice_ns;
    }

    pub(super) fn close(&mut self) {
        self.events.extend(self.weighted.drain(..).map(|entry| {
            let weight = std::mem::take(&mut self.weights[entry as usize]);
            Event { time_ns: self.open_ns, duration_us: 0, entry, weight }
        }));
    }

    fn sort(&mut self) {
        self.close();
        self.events.sort_by_key(|event| event.time_ns);
    }

    fn widen(&mut self) {
        self.slice_ns = self.slice_ns.saturating_mul(2);
        self.regroup();
    }

    /// Leaves one event for each entry and slice.
    fn regroup(&mut self) {
        self.sort();
        let (mut kept, mut next) = (0, 0);
        while let Some(first) = self.events.get(next) {
            self.open(first.time_ns);
            while let Some(&event) = self.events.get(next).filter(|it| self.is_open(it.time_ns)) {
                self.add_to_open(event);
                next += 1;
            }
            for entry in self.weighted.drain(..) {
                let weight = std::mem::take(&mut self.weights[entry as usize]);
                self.events[kept] = Event { time_ns: self.open_ns, duration_us: 0, entry, weight };
                kept += 1;
            }
        }
        self.events.truncate(kept);
    }

    /// Adds `other`'s events, under the entries that `renumber` gives them.
    pub(super) fn absorb(&mut self, mut other: Self, renumber: &[Option<u32>]) {
        let is_kept = |event: &mut Event| {
            renumber[event.entry as usize].map(|entry| event.entry = entry).is_some()
        };
        if other.detail == Detail::Samples {
            for mut batch in other.unsorted.into_batches() {
                batch.retain_mut(is_kept);
                batch.into_iter().for_each(|event| self.add(event));
            }
            return;
        }
        other.close();
        other.events.retain_mut(is_kept);
        self.close();
        if self.events.is_empty() && self.detail == other.detail {
            *self = other;
            return;
        }
        while self.slice_ns < other.slice_ns {
            self.widen();
        }
        other.events.into_iter().for_each(|event| self.add(event));
    }

    /// Puts the events in order. Slices narrower than a few periods would only show the sampling.
    pub(super) fn finish(
        &mut self,
        period_ns: u64,
        duration_ns: u64,
        thread_of: impl Fn(u32) -> u32,
    ) {
        let wanted =
            period_ns.saturating_mul(8).min(duration_ns / 64).max(duration_ns / MAX_SLICES);
        while self.detail == Detail::Slices && self.slice_ns < wanted {
            self.widen();
        }
        if self.detail == Detail::Samples {
            let step_ns = period_ns.max(duration_ns / MAX_SLICES);
            self.sort_samples(step_ns.max(self.lengths_ns / MAX_PARTS + 1), thread_of);
        }
        self.sort();
    }

    fn sort_samples(&mut self, step_ns: u64, thread_of: impl Fn(u32) -> u32) {
        let mut add = |mut batch: Vec<Event>| {
            batch.sort_by_key(|event| event.time_ns);
            for event in batch {
                let thread = thread_of(event.entry) as usize;
                if thread >= self.by_thread.len() {
                    self.by_thread.resize_with(thread + 1, Packed::default);
                }
                self.by_thread[thread].push_in_order(event);
            }
        };
        let mut later_parts = Vec::new();
        for mut batch in std::mem::take(&mut self.unsorted).into_batches() {
            batch.iter_mut().for_each(|event| cut(event, step_ns, &mut later_parts));
            add(batch);
        }
        add(later_parts);
    }
}

fn length_ns(event: &Event) -> u64 {
    u64::from(event.duration_us) * 1000
}

/// Leaves the first part of a long interval. The viewers of samples know only instants, and would
/// put a whole wait into any range that holds its start.
fn cut(event: &mut Event, step_ns: u64, later_parts: &mut Vec<Event>) {
    let (whole, length_ns) = (*event, length_ns(event));
    let interval = Interval::new(whole.time_ns, length_ns, whole.weight);
    let Some(interval) = interval.filter(|_| length_ns > step_ns) else { return };
    let part = |(time_ns, weight)| Event { time_ns, duration_us: 0, weight, ..whole };
    let mut parts = interval.parts(step_ns).map(part);
    *event = parts.next().unwrap_or(whole);
    later_parts.extend(parts);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slices_keep_every_weight_in_place_and_their_memory_bounded() {
        let (mut rng, mut timeline) = (fastrand::Rng::with_seed(1), Timeline::new(Detail::Slices));
        let mut seconds = [0; 64];
        for n in 0..3_000_000 {
            let event = Event {
                time_ns: n * 20_000 + rng.u64(..50_000_000),
                duration_us: 0,
                entry: rng.u32(..5000),
                weight: 3,
            };
            seconds[(event.time_ns / 1_000_000_000) as usize] += event.weight;
            timeline.add(event);
            assert!(timeline.events.len() <= MIN_EVENTS);
        }
        timeline.finish(0, 0, |_| 0);
        for event in &timeline.events {
            seconds[(event.time_ns / 1_000_000_000) as usize] -= event.weight;
        }
        assert_eq!(seconds, [0; 64]);
    }

    #[test]
    fn samples_come_back_by_thread_as_a_stable_sort_gives_them() {
        let (mut rng, mut tally) = (fastrand::Rng::with_seed(1), Timeline::new(Detail::Samples));
        let mut random = |n: u64| Event {
            time_ns: if n < 50_000 { n + rng.u64(..5000) } else { rng.u64(..) >> rng.u32(..64) },
            duration_us: 0,
            entry: rng.u32(..7),
            weight: rng.u64(..) >> rng.u32(..64),
        };
        let mut events: Vec<_> = (0..60_000).map(&mut random).collect();
        events.iter().for_each(|&event| tally.add(event));
        let mut timeline = Timeline::new(Detail::Samples);
        timeline.absorb(tally, &[0, 1, 2, 3, 4, 5, 6].map(|entry| (entry < 6).then_some(entry)));
        timeline.finish(0, 0, |entry| entry / 2);

        events.sort_by_key(|event| event.time_ns);
        for thread in 0..3 {
            let expected = events.iter().copied().filter(|it| it.entry / 2 == thread);
            assert_eq!(timeline.sample_count(thread), expected.clone().count());
            assert!(timeline.samples(&[thread]).eq(expected));
        }
        let times = events.iter().filter(|it| it.entry < 6).map(|it| it.time_ns);
        assert!(timeline.samples(&[0, 1, 2, 3]).map(|it| it.time_ns).eq(times));
    }
}
