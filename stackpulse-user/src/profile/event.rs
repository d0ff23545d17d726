//! What a timeline holds, and a list of those that takes about eight bytes for each.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use crate::spool::{Cursor, Put};

/// So many events at most are unpacked at a time.
const RUN_LEN: usize = 1 << 14;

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

/// Events, each as its difference from the one before.
#[derive(Clone, Default)]
struct Run {
    bytes: Vec<u8>,
    len: usize,
    /// Those of the last one.
    time_ns: u64,
    weight: u64,
}

impl Run {
    fn events(&self) -> impl Iterator<Item = Event> + Clone {
        let (mut rest, mut time_ns, mut weight) = (&self.bytes[..], 0, 0);
        std::iter::from_fn(move || {
            let mut cursor = Cursor(rest);
            let event = Event {
                time_ns: cursor.delta(&mut time_ns).ok()?,
                duration_us: cursor.small().ok()?,
                entry: cursor.small().ok()?,
                weight: cursor.delta(&mut weight).ok()?,
            };
            rest = cursor.0;
            Some(event)
        })
    }
}

#[derive(Clone, Default)]
pub(super) struct Packed(Vec<Run>);

impl Packed {
    #[inline]
    pub fn push(&mut self, event: Event) {
        self.push_unless(event, |_| false);
    }

    /// Keeps each run in time order, as [`Self::merged`] needs. A step back costs a run.
    #[inline]
    pub fn push_in_order(&mut self, event: Event) {
        self.push_unless(event, |run| event.time_ns < run.time_ns);
    }

    #[inline]
    fn push_unless(&mut self, event: Event, needs_new: impl Fn(&Run) -> bool) {
        if self.0.last().is_none_or(|run| run.len == RUN_LEN || needs_new(run)) {
            self.0.last_mut().into_iter().for_each(|run| run.bytes.shrink_to_fit());
            self.0.push(Run::default());
        }
        let last = self.0.len() - 1;
        let Run { bytes, len, time_ns, weight } = &mut self.0[last];
        bytes.delta(time_ns, event.time_ns);
        bytes.number(event.duration_us);
        bytes.number(event.entry);
        bytes.delta(weight, event.weight);
        *len += 1;
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|run| run.len).sum()
    }

    /// In the order in which they came. Each batch's memory is freed as it is taken.
    pub fn into_batches(self) -> impl Iterator<Item = Vec<Event>> {
        self.0.into_iter().map(|run| {
            let mut batch = Vec::with_capacity(run.len);
            batch.extend(run.events());
            batch
        })
    }

    /// The events of all `lists` in time order. Those of one time keep their order.
    pub fn merged<'a>(
        lists: impl Iterator<Item = &'a Self>,
    ) -> impl Iterator<Item = Event> + Clone {
        let runs = lists.flat_map(|list| &list.0).map(|run| run.events().peekable());
        let mut runs: Vec<_> = runs.collect();
        let starts = runs.iter_mut().enumerate();
        let starts = starts.filter_map(|(index, run)| Some(Reverse((run.peek()?.time_ns, index))));
        let mut heads: BinaryHeap<_> = starts.collect();
        std::iter::from_fn(move || {
            let mut head = heads.peek_mut()?;
            let run = &mut runs[head.0.1];
            let event = run.next();
            match run.peek() {
                Some(next) => head.0.0 = next.time_ns,
                None => drop(PeekMut::pop(head)),
            }
            event
        })
    }
}
