//! Charges each wait to the code that caused it. If the thread that ended a wait was itself held up
//! by a third meanwhile, that part goes on to the third.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::intervals::{Intervals, Piece, Source};
use super::kind::LockKind;
use super::locks::Locks;
use super::refill::Refill;
use super::releases::{Releases, Turn};
use super::site::{OwnLine, OwnLines};
use crate::model::{State, lock};
use crate::profile::code::{Kind, Location};
use crate::profile::entry::Context;
use crate::profile::tables::Profile;
use crate::profile::timeline::Detail;
use crate::profile::tree::Tree;

/// The most waits in a chain.
const MAX_CHAIN: usize = 8;
/// About this many pieces of other threads are looked at for one wait. Beyond it they are sampled.
const BUDGET: usize = 128;

/// Some waiting, and whose fault it was.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Charge {
    /// A node of [`Blame::chains`].
    pub chain: u32,
    pub thread: u32,
    /// Where it ended the wait; or if it never did, where it was.
    pub stack: u32,
    /// The line in that which is to blame. `None` without user frames.
    pub line: Option<OwnLine>,
    /// The source that tells what it did meanwhile, if that was sampled.
    pub meanwhile: Option<u32>,
}

pub struct Blame {
    pub charges: Vec<(Charge, u64)>,
    /// The keys are sources: at the root the wait that is charged, then the holder's own, and so on.
    pub chains: Tree<u32>,
    /// The weight of the waits that no thread is to blame for, by their sources.
    pub unblamed: BTreeMap<u32, u64>,
}

/// A part of a wait.
#[derive(Clone)]
struct Debt {
    time: Range<u64>,
    weight: f64,
    budget: usize,
    /// The waits that led here.
    chain: Option<u32>,
}

impl Debt {
    fn part(&self, time: Range<u64>, scale: f64, parts: usize) -> Self {
        let share = (time.end - time.start) as f64 / (self.time.end - self.time.start) as f64;
        let (weight, budget) = (self.weight * share * scale, (self.budget / parts).max(1));
        Self { time, weight, budget, chain: self.chain }
    }
}

struct Tracer<'a> {
    profile: &'a Profile,
    intervals: &'a Intervals,
    lines: &'a OwnLines,
    locks: &'a Locks,
    releases: Releases<'a>,
    chains: Tree<u32>,
    /// By a release and a stack of its thread.
    tail_callers: FxHashMap<(OwnLine, u32), OwnLine>,
    random: fastrand::Rng,
    /// Those of the piece in hand.
    charges: Vec<(Charge, f64)>,
}

impl Tracer<'_> {
    /// Charges what it can of a wait to others, and returns the rest of its weight.
    fn follow(&mut self, piece: &Piece, debt: &Debt) -> f64 {
        let intervals = self.intervals;
        let (waiter, mut rest) = (intervals.source(piece.source), 0.0);
        let depth = debt.chain.map_or(0, |it| self.chains.path(it).count());
        if !waiter.is_blocked() || !waiter.is_held_up() || depth == MAX_CHAIN {
            return debt.weight;
        }
        let chain = self.chains.child(debt.chain, piece.source);
        let parts = self.releases.divide(piece, debt.time.clone(), debt.budget);
        let count = parts.len();
        for Turn { time, ended_by, drawn } in parts {
            let (part, ender) = (debt.part(time, 1.0, count), intervals.source(ended_by));
            let is_waiting =
                |thread| self.chains.path(chain).any(|it| intervals.source(it).thread == thread);
            // A chain ends at the last of our own threads, as that is the code that one can change.
            let is_ours = |thread| intervals.is_recorded(thread);
            let is_apt = |&thread: &u32| {
                !is_waiting(thread)
                    && (is_ours(thread) || depth == 0 && waiter.context.state != State::DiskWait)
            };
            let waker = ender.waker.filter(|_| self.profile.is_ended_by_thread(ender));
            let link = ender.context.link.filter(|_| waker.is_some());
            match waker.or_else(|| self.owner(waiter)).filter(is_apt) {
                Some(_) if drawn.is_some() => rest += self.settle(chain, link, drawn, part.weight),
                Some(thread) => rest += self.charge(thread, link, &part, chain),
                None => rest += part.weight,
            }
        }
        rest
    }

    fn owner(&self, waiter: &Source) -> Option<u32> {
        let tid = self.profile.label_sets[waiter.context.labels as usize].get(lock::OWNER)?;
        self.intervals.thread_of(waiter.process, tid.parse().ok()?)
    }

    /// Divides a debt by what `thread` did in its time. Returns what has no stack to go to.
    fn charge(&mut self, thread: u32, link: Option<u32>, debt: &Debt, chain: u32) -> f64 {
        let (intervals, debt) = (self.intervals, Debt { chain: Some(chain), ..debt.clone() });
        let count: usize = intervals.during(thread, debt.time.clone()).map(<[_]>::len).sum();
        let mut parts = Vec::new();
        for run in intervals.during(thread, debt.time.clone()) {
            for stratum in run.chunks(run.len().div_ceil(debt.budget).max(1)) {
                let piece = &stratum[self.random.usize(..stratum.len())];
                let time = piece.start_ns.max(debt.time.start)..piece.end_ns().min(debt.time.end);
                let scale = stratum.len() as f64 * piece.weight as f64 / piece.duration_ns as f64;
                parts.extend((!time.is_empty()).then(|| (piece, debt.part(time, scale, count))));
            }
        }
        // One that waits for the same lock does not hold it. Where the recorder has divided the wait,
        // each holder's share is right, but not its place in time.
        let source = self.chains.key(chain);
        let lock = self.locks.get(source).filter(|it| it.kind.is_held());
        let locks = self.locks;
        let is_fellow =
            |piece: &Piece| lock.is_some() && locks.of(piece.source) == locks.of(source);
        // The GIL's waiters wake on a timer, so its release may wake nobody and go unseen. The time
        // before it then comes to the next holder, who was waiting too and must not keep the blame.
        let is_divided = lock.is_some_and(|it| !it.is_known_by_code() && it.kind != LockKind::Gil);
        let fellows = parts.extract_if(.., |it| is_divided && is_fellow(it.0));
        let explicable = debt.weight - fellows.map(|it| it.1.weight).sum::<f64>();
        // A piece that was picked from many can weigh more than the time that it is to explain.
        let seen: f64 = parts.iter().map(|it| it.1.weight).sum();
        let (scale, mut rest) = (debt.weight / seen.max(explicable).max(1.0), 0.0);
        for (piece, part) in parts {
            let own = self.follow(piece, &Debt { weight: part.weight * scale, ..part });
            rest += if is_fellow(piece) {
                own
            } else {
                self.settle(chain, link, Some(piece.source), own)
            };
        }
        rest + self.settle(chain, link, None, debt.weight - seen * scale)
    }

    fn settle(
        &mut self,
        chain: u32,
        link: Option<u32>,
        meanwhile: Option<u32>,
        weight: f64,
    ) -> f64 {
        let doing = meanwhile.map(|it| self.intervals.source(it).context);
        let release =
            link.map(|it| self.profile.links[it as usize]).map(|it| (it.thread, it.stack));
        let Some((thread, stack)) = release.or(doing.map(|it| (it.thread, it.stack))) else {
            return weight;
        };
        let site = self.lines.of(stack);
        let site = site.map(|site| doing.map_or(site, |it| self.tail_caller(site, it.stack)));
        self.charges.push((Charge { chain, thread, stack, line: site, meanwhile }, weight));
        0.0
    }

    /// A function that ends by jumping to the unlock is not on the release's stack. But the call that
    /// seems to lead to the unlock is seen to lead to that function while the lock is held.
    fn tail_caller(&mut self, release: OwnLine, meanwhile: u32) -> OwnLine {
        let Self { profile, lines, .. } = *self;
        *self.tail_callers.entry((release, meanwhile)).or_insert_with(|| {
            let mut path = std::iter::successors(Some(meanwhile), |&it| profile.stacks.parent(it));
            let callee = path.find(|&it| profile.stacks.parent(it) == Some(release.node));
            let line = callee.and_then(|node| lines.of(node).filter(|it| it.node == node));
            let is_native = |it: &OwnLine| profile.function(profile.line(*it)).kind == Kind::Native;
            // A site can be further out than a caller without a name.
            let is_named =
                |it: &OwnLine| profile.locations[profile.stacks.key(it.node) as usize].named;
            line.filter(is_native).filter(is_named).unwrap_or(release)
        })
    }
}

impl Profile {
    /// Replaces the samples by the waiting that each stack caused. Those stacks end at their sites.
    pub(in crate::profile) fn turn_to_blame(&mut self, detail: Detail) {
        let (lines, intervals) = (OwnLines::new(self), &self.intervals);
        let locks = &Locks::new(self, &lines);
        let mut tracer = Tracer {
            profile: self,
            intervals,
            lines: &lines,
            locks,
            releases: Releases::new(self, &lines, locks),
            chains: Tree::default(),
            tail_callers: FxHashMap::default(),
            random: fastrand::Rng::with_seed(0),
            charges: Vec::new(),
        };
        let (mut ends, mut refill) = (Ends::new(self), Refill::new(detail));
        let (mut charges, mut unblamed) = (FxHashMap::<_, f64>::default(), BTreeMap::new());
        let mut by_context = FxHashMap::<_, f64>::default();
        for piece in intervals.kept().flat_map(|it| intervals.pieces_of(it)) {
            let (source, time) = (intervals.source(piece.source), piece.start_ns..piece.end_ns());
            if !source.is_blocked() || !source.is_held_up() || time.is_empty() {
                continue;
            }
            let debt = Debt { time, weight: piece.weight as f64, budget: BUDGET, chain: None };
            let (rest, sum) = (tracer.follow(piece, &debt), unblamed.entry(piece.source));
            let sum: &mut u64 = sum.or_default();
            *sum = sum.saturating_add(rest.round() as u64);
            for (charge, weight) in tracer.charges.drain(..).filter(|it| it.1 >= 0.5) {
                *charges.entry(charge).or_default() += weight;
                let (thread, stack) = (charge.thread, ends.of(self, &charge));
                let (state, is_idle, link) = (State::Running, false, None);
                let context = Context { thread, stack, state, is_idle, link, ..source.context };
                *by_context.entry(context).or_default() += weight;
            }
            by_context
                .drain()
                .for_each(|(it, weight)| refill.add(it, piece, weight.round() as u64));
        }
        unblamed.retain(|_, weight| *weight > 0);
        let charges = charges.into_iter().map(|(it, weight)| (it, weight.round() as u64)).collect();
        self.blame = Some(Blame { charges, chains: tracer.chains, unblamed });
        self.stacks = ends.stacks;
        self.locations.append(&mut ends.locations);
        self.measure.0.set_title("waiting caused in others");
        refill.put_into(self);
    }
}

/// Makes stacks end at the lines that are to blame, which can have others inlined into them.
struct Ends {
    stacks: Tree<u32>,
    /// They follow the profile's own.
    locations: Vec<Location>,
    known: FxHashMap<OwnLine, u32>,
}

impl Ends {
    fn new(profile: &Profile) -> Self {
        Self { stacks: profile.stacks.clone(), locations: Vec::new(), known: FxHashMap::default() }
    }

    fn of(&mut self, profile: &Profile, charge: &Charge) -> u32 {
        let Some(line @ OwnLine { node, depth }) = charge.line else { return charge.stack };
        let location = &profile.locations[profile.stacks.key(node) as usize];
        if depth + 1 == location.lines.len() {
            return node;
        }
        *self.known.entry(line).or_insert_with(|| {
            let key = (profile.locations.len() + self.locations.len()) as u32;
            let lines = location.lines[..=depth].to_vec();
            self.locations.push(Location { lines, ..*location });
            self.stacks.child(profile.stacks.parent(node), key)
        })
    }
}
