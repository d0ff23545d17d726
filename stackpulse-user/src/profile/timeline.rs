//! When an entry's samples were taken.

use super::interval::Interval;

/// How much a profile remembers of its samples' times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// Nothing.
    Totals,
    /// Sums over slices of time, in memory that follows the distinct stacks.
    Slices,
    /// Every sample, and the parts of a long interval.
    Samples,
}

/// The narrowest slice. Doubling it leads to whole seconds.
const MIN_SLICE_NS: u64 = 1_000_000_000 / 64;
const MAX_SLICES: u64 = 512;
/// Slices are widened when they hold more events than this, and than `EVENTS_PER_ENTRY` allows.
const MIN_EVENTS: usize = 1 << 20;
const EVENTS_PER_ENTRY: usize = 16;
/// Cutting intervals adds no more events than this, beyond one for each.
const MAX_PARTS: u64 = 1 << 18;

/// A sample, or an entry's samples in one slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    /// Since the profile's start. Of a slice, its start.
    pub time_ns: u64,
    /// Of a sample that is an interval, up to 71 minutes. Otherwise, and of its parts, 0.
    pub duration_us: u32,
    pub entry: u32,
    pub weight: u64,
}

pub struct Timeline {
    detail: Detail,
    /// In time order once the profile is finished. An entry can have several in one slice.
    pub events: Vec<Event>,
    pub slice_ns: u64,
    /// The slice that is being summed: its start, each entry's weight, and those that have any.
    open_ns: u64,
    weights: Vec<u64>,
    weighted: Vec<u32>,
}

impl Timeline {
    pub(super) fn new(detail: Detail) -> Self {
        let (events, weights, weighted) = Default::default();
        Self { detail, events, slice_ns: MIN_SLICE_NS, open_ns: 0, weights, weighted }
    }

    /// Adds a sample that lasted for `duration_ns`, which is 0 for an instant.
    #[inline]
    pub(super) fn add_sample(&mut self, event: Event, duration_ns: u64) {
        if self.detail == Detail::Slices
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
        for (time_ns, weight) in interval.parts(self.slice_ns) {
            self.add(Event { time_ns, weight, ..event });
        }
    }

    #[inline]
    fn add(&mut self, event: Event) {
        match self.detail {
            Detail::Totals => {}
            Detail::Samples => self.events.push(event),
            Detail::Slices if self.is_open(event.time_ns) => self.add_to_open(event),
            Detail::Slices => self.add_elsewhere(event),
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
        while time_ns / MAX_SLICES >= self.slice_ns {
            self.widen();
        }
    }

    fn open(&mut self, time_ns: u64) {
        self.close();
        self.open_ns = time_ns - time_ns % self.slice_ns;
    }

    fn close(&mut self) {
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
        other.close();
        other.events.retain_mut(|event| {
            renumber[event.entry as usize].map(|entry| event.entry = entry).is_some()
        });
        self.close();
        if self.events.is_empty() {
            *self = other;
            return;
        }
        while self.slice_ns < other.slice_ns {
            self.widen();
        }
        other.events.into_iter().for_each(|event| self.add(event));
    }

    /// Puts the events in order. Slices narrower than a few periods would only show the sampling.
    pub(super) fn finish(&mut self, period_ns: u64, duration_ns: u64) {
        let wanted =
            period_ns.saturating_mul(8).min(duration_ns / 64).max(duration_ns / MAX_SLICES);
        while self.detail == Detail::Slices && self.slice_ns < wanted {
            self.widen();
        }
        if self.detail == Detail::Samples {
            self.cut_intervals(period_ns.max(duration_ns / MAX_SLICES));
        }
        self.sort();
    }

    /// The viewers of samples know only instants. They would put a whole wait into any range that
    /// holds its start.
    fn cut_intervals(&mut self, min_step_ns: u64) {
        let length = |event: &Event| u64::from(event.duration_us) * 1000;
        let all = self.events.iter().map(length).fold(0, u64::saturating_add);
        let step_ns = min_step_ns.max(all / MAX_PARTS + 1);
        for index in 0..self.events.len() {
            let event = self.events[index];
            let interval = Interval::new(event.time_ns, length(&event), event.weight);
            let Some(interval) = interval.filter(|_| length(&event) > step_ns) else { continue };
            let mut parts = (interval.parts(step_ns)).map(|(time_ns, weight)| Event {
                time_ns,
                duration_us: 0,
                weight,
                ..event
            });
            self.events[index] = parts.next().unwrap_or(event);
            self.events.extend(parts);
        }
    }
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
        timeline.finish(0, 0);
        for event in &timeline.events {
            seconds[(event.time_ns / 1_000_000_000) as usize] -= event.weight;
        }
        assert_eq!(seconds, [0; 64]);
    }
}
