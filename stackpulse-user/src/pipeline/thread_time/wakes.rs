//! Who ended the recent waits, and how a wait is divided among those who released its lock.
//!
//! The time between two releases of a futex is that of the second one's thread. Where some releases were
//! not recorded, their time goes to those that were recorded by chance, which stand for them.

use std::collections::VecDeque;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::pool::{divider, scale};
use crate::model::{Futex, LinkId, Release, Sample, State, Times, Wake};

/// By then a poll has reported every wait, and the turns of the GIL have been settled.
const KEEP_NS: u64 = 4_000_000_000;
/// A wait with more releasers is cut into this many equal pieces, so that a lock with many waiters does
/// not give as many samples for each release.
const MAX_PIECES: u64 = 8;

/// A wait, by its thread and its `since_ns`.
pub type WaitId = (u32, u64);

#[derive(Clone, Copy)]
pub struct Awaited {
    pub id: WaitId,
    pub futex: Option<Futex>,
    /// Then its timer only ends a turn, and it sleeps on either word of a pair.
    pub is_gil: bool,
}

/// A part of a wait that has yet to be linked.
pub struct Part {
    /// It weighs its own length.
    pub sample: Sample,
    pub during: Range<u64>,
    pub wait: Awaited,
    pub one_in: u32,
    /// As the thread's clock counts it.
    pub state: State,
}

#[derive(Clone, Copy)]
struct Waker {
    time_ns: u64,
    link: Option<LinkId>,
    is_thread: bool,
}

struct Releaser {
    time_ns: u64,
    link: Option<LinkId>,
    woken: WaitId,
    release: Release,
}

/// A part of a wait, and whom it was spent for.
#[derive(Clone, Copy)]
struct Share {
    link: Option<LinkId>,
    length: u64,
}

#[derive(Default)]
pub struct Wakes {
    wakers: FxHashMap<WaitId, Waker>,
    /// By pair of words, in time order.
    releases: FxHashMap<Futex, VecDeque<Releaser>>,
    /// The waits whose wakers are in the backlog.
    expected: FxHashSet<WaitId>,
}

impl Wakes {
    /// [`Self::add`] will follow.
    pub fn expect(&mut self, wake: &Wake) {
        self.expected.insert((wake.woken, wake.since_ns));
    }

    /// Whether a report must wait for its waker. That one then came before it, so they cannot wait for
    /// each other.
    pub fn is_pending(&self, times: &Times) -> bool {
        let woken = times.wait.filter(|wait| wait.spent[1] > 0);
        woken.is_some_and(|wait| self.expected.contains(&(times.tid, wait.since_ns)))
    }

    /// `time_ns` is on the samples' clock.
    pub fn add(&mut self, time_ns: u64, wake: &Wake, link: Option<LinkId>, is_thread: bool) {
        let woken = (wake.woken, wake.since_ns);
        self.expected.remove(&woken);
        self.wakers.insert(woken, Waker { time_ns, link, is_thread });
        if let Some(release) = wake.release.filter(|_| is_thread) {
            let list = self.releases.entry(release.futex.pair()).or_default();
            let place = list.partition_point(|earlier| earlier.time_ns <= time_ns);
            list.insert(place, Releaser { time_ns, link, woken, release });
        }
    }

    /// Forgets what no report from `polled_ns` on can need.
    pub fn sweep(&mut self, polled_ns: u64) {
        let oldest_ns = polled_ns.saturating_sub(KEEP_NS);
        self.wakers.retain(|_, waker| waker.time_ns >= oldest_ns);
        self.releases.retain(|_, list| {
            list.drain(..list.partition_point(|it| it.time_ns < oldest_ns));
            !list.is_empty()
        });
    }

    /// `None` if its waker is unknown.
    pub fn is_ended_by_thread(&self, wait: WaitId) -> Option<bool> {
        Some(self.wakers.get(&wait)?.is_thread)
    }

    pub fn is_released_after(&self, futex: Futex, time_ns: u64) -> bool {
        let last = self.releases.get(&futex.pair()).and_then(VecDeque::back);
        last.is_some_and(|last| last.time_ns >= time_ns)
    }

    /// Adds to `out` a wait that stands for itself and lasted `during` that time, in a piece for each
    /// of those that it waited for.
    pub fn divide(&self, wait: Awaited, during: Range<u64>, sample: Sample, out: &mut Vec<Sample>) {
        if self.wakers.is_empty() {
            return out.push(sample);
        }
        let mut shares = self.shares(wait, &during);
        if shares.len() <= 1 {
            return out.push(Sample { link: shares.first().and_then(|it| it.link), ..sample });
        }
        if shares.len() as u64 > MAX_PIECES {
            let links = spread(&shares, MAX_PIECES, wait.id);
            shares = joined(links.map(|link| Share { link, length: 1 }));
        }
        let mut part = divider(sample.weight, shares.iter().map(|share| share.length).sum());
        let mut time_ns = sample.time_ns;
        for Share { link, length } in shares {
            let weight = part(length);
            out.extend((weight > 0).then_some(Sample {
                time_ns,
                duration_ns: weight,
                weight,
                link,
                ..sample
            }));
            time_ns += weight;
        }
    }

    /// One of those that a wait was spent for, with the chance of its share.
    pub fn draw(&self, wait: Awaited, during: &Range<u64>) -> Option<LinkId> {
        if self.wakers.is_empty() {
            return None;
        }
        spread(&self.shares(wait, during), 1, wait.id).next()?
    }

    /// They add up to the range.
    fn shares(&self, wait: Awaited, during: &Range<u64>) -> Vec<Share> {
        let waker = self.wakers.get(&wait.id).filter(|waker| waker.is_thread || !wait.is_gil);
        let futex = wait.futex.filter(|_| waker.is_none_or(|waker| waker.is_thread));
        let list = futex.and_then(|futex| self.releases.get(&futex.pair()));
        let later = list
            .into_iter()
            .flat_map(|list| list.range(list.partition_point(|it| it.time_ns <= during.start)..));
        // Each with the unrecorded time before it, and how much of such time it stands for.
        let (mut holds, mut cursor_ns) = (Vec::new(), during.start);
        for releaser in later.filter(|it| wait.is_gil || Some(it.release.futex) == futex) {
            let Releaser { time_ns, link, woken, release: Release { held_ns, gap_ns, .. } } =
                *releaser;
            let end_ns = time_ns.min(during.end);
            let start_ns = time_ns.saturating_sub(held_ns).clamp(cursor_ns, end_ns);
            let stands_for = scale(end_ns - start_ns, gap_ns.saturating_sub(held_ns), held_ns);
            holds.push((
                Share { link, length: end_ns - start_ns },
                start_ns - cursor_ns,
                stands_for,
            ));
            cursor_ns = end_ns;
            if woken == wait.id || cursor_ns == during.end {
                break;
            }
        }
        let by_chance: u64 = holds.iter().map(|(.., stands_for)| stands_for).sum();
        let mut part = divider(holds.iter().map(|(_, unrecorded, _)| unrecorded).sum(), by_chance);
        let shares = holds.into_iter().map(|(share, unrecorded, stands_for)| {
            let more = if by_chance == 0 { unrecorded } else { part(stands_for) };
            Share { length: share.length + more, ..share }
        });
        let rest = Share { link: waker.and_then(|it| it.link), length: during.end - cursor_ns };
        joined(shares.chain([rest]))
    }
}

/// Without empty ones, and without two in a row of one link.
fn joined(shares: impl Iterator<Item = Share>) -> Vec<Share> {
    let mut joined = Vec::<Share>::new();
    for share in shares.filter(|share| share.length > 0) {
        match joined.last_mut() {
            Some(last) if last.link == share.link => last.length += share.length,
            _ => joined.push(share),
        }
    }
    joined
}

/// The links at `count` points along the shares, one at a random place in each equal part of them.
fn spread(shares: &[Share], count: u64, seed: WaitId) -> impl Iterator<Item = Option<LinkId>> {
    let total: u64 = shares.iter().map(|share| share.length).sum();
    (0..count).filter_map(move |index| {
        // The low bits of a time in nanoseconds are random enough, once they are mixed.
        let lot = (seed.1 ^ index << 20).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        let mut point = scale(total, index << 32 | lot, count << 32);
        let holds_point =
            |share: &&Share| point.checked_sub(share.length).map(|rest| point = rest).is_none();
        Some(shares.iter().find(holds_point)?.link)
    })
}
