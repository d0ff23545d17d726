//! When an entry's samples were taken.

/// How much a profile remembers of its samples' times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// Nothing.
    Totals,
    /// Sums over slices of time, in memory that follows the distinct stacks.
    Slices,
    /// Every sample.
    Samples,
}

/// The narrowest slice. Doubling it leads to whole seconds.
const MIN_SLICE_NS: u64 = 1_000_000_000 / 64;
const MAX_SLICES: u64 = 512;
/// Slices are widened when they hold more events than this, and than `EVENTS_PER_ENTRY` allows.
const MIN_EVENTS: usize = 1 << 20;
const EVENTS_PER_ENTRY: usize = 12;

/// A sample, or an entry's samples in one slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    /// Since the profile's start. Of a slice, its start.
    pub time_ns: u64,
    pub entry: u32,
    pub weight: u64,
}

pub struct Timeline {
    detail: Detail,
    /// In time order once the profile is finished.
    pub events: Vec<Event>,
    pub slice_ns: u64,
    /// For each entry, where in `events` its latest one is.
    latest: Vec<u32>,
}

impl Timeline {
    pub(super) fn new(detail: Detail) -> Self {
        Self { detail, events: Vec::new(), slice_ns: MIN_SLICE_NS, latest: Vec::new() }
    }

    #[inline]
    pub(super) fn add(&mut self, time_ns: u64, entry: u32, weight: u64) {
        match self.detail {
            Detail::Totals => {}
            Detail::Samples => self.events.push(Event { time_ns, entry, weight }),
            Detail::Slices => {
                while time_ns / MAX_SLICES >= self.slice_ns {
                    self.widen();
                }
                self.add_to_slice(Event { time_ns, entry, weight });
                while self.events.len() > MIN_EVENTS.max(EVENTS_PER_ENTRY * self.latest.len()) {
                    self.widen();
                }
            }
        }
    }

    /// Samples come roughly in time order, so only the entry's latest event is worth trying.
    #[inline]
    fn add_to_slice(&mut self, event: Event) {
        let (time_ns, entry) =
            (event.time_ns - event.time_ns % self.slice_ns, event.entry as usize);
        if entry >= self.latest.len() {
            self.latest.resize(entry + 1, u32::MAX);
        }
        match self.events.get_mut(self.latest[entry] as usize) {
            Some(latest) if latest.time_ns == time_ns => {
                latest.weight = latest.weight.saturating_add(event.weight);
            }
            _ => {
                self.latest[entry] = self.events.len() as u32;
                self.events.push(Event { time_ns, ..event });
            }
        }
    }

    fn widen(&mut self) {
        self.slice_ns = self.slice_ns.saturating_mul(2);
        self.latest.fill(u32::MAX);
        let mut events = std::mem::take(&mut self.events);
        if !events.is_sorted_by_key(|event| event.time_ns) {
            events.sort_by_key(|event| event.time_ns);
        }
        for event in events {
            self.add_to_slice(event);
        }
    }

    /// Adds `other`'s events, under the entries that `renumber` gives them.
    pub(super) fn absorb(&mut self, mut other: Self, renumber: &[Option<u32>]) {
        other.events.retain_mut(|event| {
            renumber[event.entry as usize].map(|entry| event.entry = entry).is_some()
        });
        if self.detail == Detail::Samples && self.events.is_empty() {
            self.events = other.events;
            return;
        }
        while self.slice_ns < other.slice_ns {
            self.widen();
        }
        for event in other.events {
            self.add(event.time_ns, event.entry, event.weight);
        }
    }

    /// Puts the events in order. Slices narrower than a few periods would only show the sampling.
    pub(super) fn finish(&mut self, period_ns: u64, duration_ns: u64) {
        let wanted =
            period_ns.saturating_mul(8).min(duration_ns / 64).max(duration_ns / MAX_SLICES);
        while self.detail == Detail::Slices && self.slice_ns < wanted {
            self.widen();
        }
        self.events.sort_by_key(|event| event.time_ns);
    }
}
