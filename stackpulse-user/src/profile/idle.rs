//! Finds the threads that only idle. That is judged before any filter takes a part of their time away.

use rustc_hash::{FxHashMap, FxHashSet};

use super::measure::Total;
use super::tables::Profile;
use super::timeline::{Detail, Timeline};
use crate::model::State;

/// A thread idles if it sleeps in one place for this share of its time.
const IDLE_SHARE: f64 = 0.99;

#[derive(Default)]
pub struct Idleness {
    /// By thread.
    all: FxHashMap<u32, Total>,
    /// By thread and stack.
    sleeps: FxHashMap<(u32, Option<u32>), Total>,
}

impl Idleness {
    pub fn add(&mut self, thread: u32, stack: Option<u32>, state: State, total: Total) {
        *self.all.entry(thread).or_default() += total;
        if state == State::Sleeping {
            *self.sleeps.entry((thread, stack)).or_default() += total;
        }
    }

    pub fn drop_idle_threads(&self, profile: &mut Profile, detail: Detail) {
        let idle: FxHashSet<u32> = (self.sleeps.iter())
            .filter(|((thread, _), sleep)| sleep.share_of(self.all[thread]) >= IDLE_SHARE)
            .map(|(&(thread, _), _)| thread)
            .collect();
        let mut renumber = Vec::new();
        for entry in std::mem::take(&mut profile.entries) {
            let is_busy = !idle.contains(&entry.context.thread);
            renumber.push(is_busy.then_some(profile.entries.len() as u32));
            profile.entries.extend(is_busy.then_some(entry));
        }
        let timeline = std::mem::replace(&mut profile.timeline, Timeline::new(detail));
        profile.timeline.absorb(timeline, &renumber);
    }
}
