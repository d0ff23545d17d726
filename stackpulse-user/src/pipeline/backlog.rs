//! Events and samples that wait for a worker, each behind the earlier ones of its process.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::parked_sample::ParkedSample;
use crate::model::Event;
use crate::sys::budget;

/// For copies of stacks. One queue gets half, so that a hung process leaves room for the others.
fn max_bytes() -> usize {
    budget::share(16).min(48 << 20)
}

/// The same for items, which take about 200 bytes each without a stack.
fn max_items() -> usize {
    (budget::share(32) / 200).min(100_000)
}

pub enum Item {
    Event(u64, Event),
    Sample(ParkedSample),
}

impl Item {
    fn time_ns(&self) -> u64 {
        match self {
            Self::Event(time_ns, _) => *time_ns,
            Self::Sample(sample) => sample.time_ns(),
        }
    }

    fn bytes(&self) -> usize {
        if let Self::Sample(sample) = self { sample.bytes() } else { 0 }
    }
}

/// A queue goes by the process that first had to wait.
pub type QueueId = u32;

#[derive(Default)]
struct Queue {
    items: VecDeque<Item>,
    bytes: usize,
    members: Vec<u32>,
}

#[derive(Default)]
pub struct Backlog {
    queues: FxHashMap<QueueId, Queue>,
    /// By process or thread. A child joins the queue in which its fork waits.
    queue_of: FxHashMap<u32, QueueId>,
    bytes: usize,
    items: usize,
}

impl Backlog {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.queues.is_empty()
    }

    /// Whether there is half as much as one queue may take.
    #[inline]
    pub fn is_crowded(&self) -> bool {
        !self.is_empty() && (self.bytes > max_bytes() / 4 || self.items > max_items() / 4)
    }

    /// The queue that a process's or a thread's next item must join.
    #[inline]
    pub fn queue_of(&self, id: u32) -> Option<QueueId> {
        if self.is_empty() { None } else { self.queue_of.get(&id).copied() }
    }

    /// How many more bytes of stacks a queue may take. `None` if it takes no more samples.
    pub fn room(&self, id: QueueId) -> Option<usize> {
        let (items, bytes) = self.queues.get(&id).map_or((0, 0), |it| (it.items.len(), it.bytes));
        (items < max_items() / 2 && self.items < max_items()).then(|| {
            (max_bytes() / 2).saturating_sub(bytes).min(max_bytes().saturating_sub(self.bytes))
        })
    }

    /// To lose an event costs more than to lose a sample, so events have room of their own.
    pub fn takes_event(&self, id: QueueId) -> bool {
        self.queues.get(&id).is_none_or(|it| it.items.len() < max_items())
            && self.items < 2 * max_items()
    }

    /// From now on, what comes for the process or thread `member` waits behind `item`.
    pub fn push(&mut self, id: QueueId, member: u32, item: Item) {
        let queue = self.queues.entry(id).or_default();
        for member in [id, member] {
            if self.queue_of.insert(member, id) != Some(id) {
                queue.members.push(member);
            }
        }
        (self.items, self.bytes) = (self.items + 1, self.bytes + item.bytes());
        queue.bytes += item.bytes();
        queue.items.push_back(item);
    }

    /// Shows `handle` the items of each queue in turn, until it returns `false` for one, which stays.
    pub fn resume(&mut self, mut handle: impl FnMut(&Item) -> bool) {
        self.queues.retain(|id, queue| {
            while let Some(item) = queue.items.pop_front_if(|item| handle(item)) {
                (self.items, self.bytes) = (self.items - 1, self.bytes - item.bytes());
                queue.bytes -= item.bytes();
            }
            if queue.items.is_empty() {
                for member in &queue.members {
                    if self.queue_of.get(member) == Some(id) {
                        self.queue_of.remove(member);
                    }
                }
            }
            !queue.items.is_empty()
        });
    }

    pub fn oldest_ns(&self) -> Option<u64> {
        self.queues.values().filter_map(|queue| queue.items.front()).map(Item::time_ns).min()
    }
}
