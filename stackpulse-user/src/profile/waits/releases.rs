//! Divides a wait among those who released its lock meanwhile, as its waker was only the last holder.
//!
//! The recorder does that where waiters share a word. The other locks are told apart only by the
//! names in their stacks, so for those it is done here.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::holders::Holders;
use super::intervals::{Intervals, Piece};
use super::locks::{Groups, Locks};
use super::site::OwnLines;
use crate::profile::interner::Interner;
use crate::profile::tables::Profile;

/// A wait that saw more releases is divided among the holders at this many evenly spaced moments.
const MAX_PARTS: usize = 16;

/// A wait that was picked from many is divided among this many holders.
const DRAWS: u64 = 4;

/// One holder's part of a wait.
pub struct Turn {
    pub time: Range<u64>,
    /// The source whose link is the holder's.
    pub ended_by: u32,
    /// If the holder was drawn by chance, the source of what it did.
    pub drawn: Option<u32>,
}

pub struct Releases<'a> {
    intervals: &'a Intervals,
    /// For each source, the waiters that it takes turns with.
    queues: Vec<Option<u32>>,
    /// By queue and in order: a time, and the source of the wait that was ended then.
    times: FxHashMap<u32, Vec<(u64, u32)>>,
    /// For the queues whose waits were sampled.
    holders: FxHashMap<u32, Holders>,
}

impl<'a> Releases<'a> {
    pub fn new(profile: &'a Profile, lines: &OwnLines, locks: &Locks) -> Self {
        let intervals = &profile.intervals;
        // One line can take many locks. Threads that never wake each other do not share one.
        let (mut users, mut groups) = (Interner::default(), Groups::default());
        let of_source = (0..).zip(&intervals.sources).map(|(index, source)| {
            locks.get(index).filter(|it| it.is_known_by_code())?;
            let mut user = |thread| users.intern((locks.of(index), thread));
            let waiter = user(source.thread);
            source
                .waker
                .filter(|_| source.is_handed_over())
                .inspect(|&waker| groups.unite(waiter, user(waker)));
            Some(waiter)
        });
        let of_source: Vec<Option<u32>> = of_source.collect();
        let queues: Vec<_> = of_source.iter().map(|it| it.map(|user| groups.find(user))).collect();

        let mut times = FxHashMap::<_, Vec<_>>::default();
        for piece in intervals.whole.iter().map(|it| intervals.last_piece(it)) {
            let is_release = intervals.source(piece.source).is_handed_over();
            if let Some(queue) = queues[piece.source as usize].filter(|_| is_release) {
                times.entry(queue).or_default().push((piece.end_ns(), piece.source));
            }
        }
        times.values_mut().for_each(|it| it.sort_unstable());
        Self { intervals, holders: holders(profile, lines, &queues), queues, times }
    }

    /// The parts of `time`, which is within `piece`. Releases cut it into `most` at most.
    pub fn divide(&self, piece: &Piece, time: Range<u64>, most: usize) -> Vec<Turn> {
        let holders = self.queues[piece.source as usize].and_then(|it| self.holders.get(&it));
        let holders = holders.filter(|_| !piece.stands_for_itself());
        holders
            .and_then(|it| self.draw(it, piece, &time))
            .unwrap_or_else(|| self.cut(piece, time, most))
    }

    fn draw(&self, holders: &Holders, piece: &Piece, time: &Range<u64>) -> Option<Vec<Turn>> {
        let waiter = self.intervals.source(piece.source).thread;
        let mut random = fastrand::Rng::with_seed(time.start ^ u64::from(waiter) << 48);
        let step = (time.end - time.start) / DRAWS;
        let turns = (0..DRAWS).map(|part| {
            let (hold, start) = (holders.draw(waiter, &mut random)?, time.start + part * step);
            let end = if part + 1 == DRAWS { time.end } else { start + step };
            Some(Turn { time: start..end, ended_by: hold.ended_by, drawn: Some(hold.source) })
        });
        turns.collect()
    }

    fn cut(&self, piece: &Piece, time: Range<u64>, most: usize) -> Vec<Turn> {
        let queue = self.queues[piece.source as usize].and_then(|it| self.times.get(&it));
        let all = queue.map_or(&[][..], Vec::as_slice);
        let all = &all[all.partition_point(|it| it.0 <= time.start)..];
        let source = self.intervals.source(piece.source);
        let waiter = Some(source.thread);
        // A thread that releases a lock and asks for it again can wait before its successor wakes.
        let holder_at = |moment: u64| {
            let next = all.get(all.partition_point(|it| it.0 <= moment));
            let next = next.filter(|it| it.0 < piece.end_ns() || source.goes_on());
            let next = next.filter(|it| self.intervals.source(it.1).waker != waiter);
            next.map_or(piece.source, |it| it.1)
        };
        let within = &all[..all.partition_point(|it| it.0 < time.end)];
        let mut bounds = vec![time.start];
        let most = most.min(MAX_PARTS) as u64;
        if within.len() as u64 >= most {
            let step = (time.end - time.start) / most;
            bounds.extend((1..most).map(|part| time.start + part * step));
        } else {
            bounds.extend(within.iter().map(|it| it.0));
        }
        bounds.push(time.end);
        bounds.dedup();
        bounds
            .windows(2)
            .map(|it| Turn {
                time: it[0]..it[1],
                ended_by: holder_at(it[0].midpoint(it[1])),
                drawn: None,
            })
            .collect()
    }
}

fn holders(profile: &Profile, lines: &OwnLines, queues: &[Option<u32>]) -> FxHashMap<u32, Holders> {
    let intervals = &profile.intervals;
    let sampled = intervals.pieces.iter().filter(|it| !it.stands_for_itself());
    let sampled: FxHashSet<u32> = sampled.filter_map(|it| queues[it.source as usize]).collect();
    let (mut by_queue, mut by_thread) =
        <(FxHashMap<_, Vec<u32>>, FxHashMap<_, Vec<u32>>)>::default();
    for (index, source) in (0..).zip(&intervals.sources) {
        by_thread.entry(source.thread).or_default().push(index);
        if let Some(queue) = queues[index as usize].filter(|it| sampled.contains(it)) {
            by_queue.entry(queue).or_default().push(index);
        }
    }
    let weights = intervals.weights_by_source();
    let holders = by_queue.into_iter().filter_map(|(queue, waits)| {
        let threads: FxHashSet<u32> = waits.iter().map(|&it| intervals.source(it).thread).collect();
        let all: Vec<u32> = threads.iter().flat_map(|it| &by_thread[it]).copied().collect();
        Some((queue, Holders::new(profile, lines, [&waits, &all], &weights)?))
    });
    holders.collect()
}
