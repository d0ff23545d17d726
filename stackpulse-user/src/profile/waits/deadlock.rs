//! Threads that wait for each other's locks.

use rustc_hash::{FxHashMap, FxHashSet};

use super::intervals::Interval;
use super::locks::Locks;
use crate::model::{State, lock};
use crate::profile::tables::Profile;

/// A thread is stuck if it has waited this long for a lock when the recording ends.
const MIN_STUCK_NS: u64 = 400_000_000;
/// A command that is killed at the end stops waiting a little earlier.
const END_SLACK_NS: u64 = 200_000_000;

pub struct Deadlock<'a> {
    /// In a cycle, each one's lock is held by the thread of the next, and the last one's by the first's.
    pub waits: Vec<&'a Interval>,
    /// If not, the locks record no owners, and all that is known is that none was released.
    pub is_cycle: bool,
}

impl Profile {
    /// Those in which a wait passes the filter.
    pub fn deadlocks(&self, locks: &Locks) -> Vec<Deadlock<'_>> {
        let (intervals, end_ns) =
            (&self.intervals, self.facts.recorded.last().map_or(0, |it| it.end));
        let source = |wait: &Interval| intervals.source(wait.source);
        let is_for_lock = |it: &&Interval| locks.get(it.source).is_some_and(|it| it.kind.is_held());
        // By lock, its last release; and by thread, its last wait for a lock.
        let (mut released, mut last) = (FxHashMap::default(), FxHashMap::default());
        for wait in intervals.whole.iter().filter(is_for_lock) {
            if intervals.source(intervals.last_piece(wait).source).is_released() {
                let time = released.entry(locks.of(wait.source)).or_insert(0);
                *time = wait.end_ns().max(*time);
            }
            let known: &mut &Interval = last.entry(source(wait).thread).or_insert(wait);
            *known = if wait.start_ns > known.start_ns { wait } else { known };
        }
        last.retain(|_, wait| {
            let ender = intervals.source(intervals.last_piece(wait).source);
            !ender.is_released() && (!ender.is_timed_out || ender.goes_on())
        });

        let mut found = self.cycles(&last);
        let explained: FxHashSet<u32> =
            found.iter().map(|it| source(it.waits[0]).process).collect();
        let mut stuck: Vec<&Interval> = last.into_values().collect();
        stuck.retain(|wait| {
            let since_ns = wait.start_ns.max(*released.get(&locks.of(wait.source)).unwrap_or(&0));
            wait.end_ns().saturating_sub(since_ns) >= MIN_STUCK_NS
                && wait.end_ns().saturating_add(END_SLACK_NS) >= end_ns
                && !explained.contains(&source(wait).process)
                && source(wait).context.state != State::GilWait
                && self.owner(wait).is_none()
        });
        stuck.sort_by_key(|it| (source(it).process, source(it).thread));
        // Threads that queue for one lock may just have a slow holder. But one line can take two.
        let may_differ = |pair: &[&Interval]| {
            let is_one = locks.get(pair[0].source).is_some_and(|it| !it.is_known_by_code());
            !is_one || locks.of(pair[0].source) != locks.of(pair[1].source)
        };
        let groups = stuck.chunk_by(|one, next| source(one).process == source(next).process);
        let groups = groups.filter(|all| all.windows(2).any(may_differ));
        found.extend(groups.map(|waits| Deadlock { waits: waits.to_vec(), is_cycle: false }));
        found.retain(|it| it.waits.iter().any(|wait| source(wait).is_kept));
        found
    }

    /// The last that was seen during the wait.
    fn owner(&self, wait: &Interval) -> Option<u32> {
        let intervals = &self.intervals;
        intervals.pieces[wait.pieces.clone()].iter().rev().find_map(|piece| {
            let source = intervals.source(piece.source);
            let tid = self.label_sets[source.context.labels as usize].get(lock::OWNER)?;
            intervals.thread_of(source.process, tid.parse().ok()?)
        })
    }

    /// `unended` has a wait for each thread that never got its lock.
    fn cycles<'a>(&self, unended: &FxHashMap<u32, &'a Interval>) -> Vec<Deadlock<'a>> {
        let mut threads: Vec<u32> = unended.keys().copied().collect();
        threads.sort_unstable();
        let (mut seen, mut cycles) = (FxHashSet::default(), Vec::new());
        for first in threads {
            let (mut path, mut next) = (Vec::new(), Some(first));
            while let Some((&thread, &wait)) = next.and_then(|it| unended.get_key_value(&it))
                && seen.insert(thread)
            {
                path.push((thread, wait));
                next = self.owner(wait);
            }
            let Some(start) = path.iter().position(|it| Some(it.0) == next) else { continue };
            let waits: Vec<&Interval> = path[start..].iter().map(|it| it.1).collect();
            if waits.iter().map(|it| it.start_ns).max() < waits.iter().map(|it| it.end_ns()).min() {
                cycles.push(Deadlock { waits, is_cycle: true });
            }
        }
        cycles
    }
}
