//! Who held a lock that is known by its code, where its waits were too many to record each.
//!
//! Most of its releases are then missing, and the last holder would get each wait. But the time that
//! threads spent between the lines that take and release it is sampled without bias.

use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use super::intervals::Source;
use super::site::OwnLines;
use crate::model::State;
use crate::profile::code::Line;
use crate::profile::tables::Profile;

/// The share of the waiting that must end in functions which take the lock themselves.
const MIN_COVERED: f64 = 0.9;

/// Time in which a thread held the lock.
#[derive(Clone, Copy)]
pub struct Hold {
    /// The source of that time, and one whose link is the release that follows.
    pub source: u32,
    pub ended_by: u32,
}

/// Each with its thread, and the sum of the weights up to its own.
pub struct Holders(Vec<(Hold, u32, u64)>);

/// The part of a function that runs with the lock.
struct Section {
    first: u32,
    last: u32,
    /// By the thread that released it there.
    ended_by: FxHashMap<u32, u32>,
    weight: u64,
}

impl Section {
    /// Python's `with` takes and releases at one line, and without debug data all lines are 0.
    fn lines(&self) -> RangeInclusive<u32> {
        self.first..=if self.last > self.first { self.last } else { u32::MAX }
    }
}

impl Holders {
    /// `waits` are the lock's sources, `all` those of their threads, and `weights` is by source.
    /// `None` if the time on a CPU is missing, or the code does not tell where the lock is held.
    pub fn new(
        profile: &Profile,
        lines: &OwnLines,
        [waits, all]: [&[u32]; 2],
        weights: &[u64],
    ) -> Option<Self> {
        let source = |index: u32| profile.intervals.source(index);
        all.iter().find(|&&it| source(it).context.state == State::Running)?;
        let sections = sections(profile, lines, waits, weights)?;
        let (kind, mut sum) = (source(waits[0]).awaited.kind, 0_u64);
        let holds =
            all.iter().filter(|&&it| source(it).awaited.kind != kind).filter_map(|&index| {
                let Source { context, thread, .. } = *source(index);
                let locations =
                    profile.stacks.path(context.stack).map(|it| &profile.locations[it as usize]);
                let ended_by = locations.flat_map(|it| &it.lines).find_map(|line| {
                    let section = sections.get(name(profile, line))?;
                    section.ended_by.get(&thread).filter(|_| section.lines().contains(&line.number))
                });
                let hold = Hold { source: index, ended_by: *ended_by? };
                sum = sum.saturating_add(weights[index as usize]);
                Some((hold, thread, sum))
            });
        Some(Self(holds.collect()))
    }

    /// One of a thread other than `waiter`, with the chance of its weight.
    pub fn draw(&self, waiter: u32, random: &mut fastrand::Rng) -> Option<Hold> {
        const TRIES: usize = 32;
        let whole = self.0.last().map(|it| it.2).filter(|&it| it > 0)?;
        let points = (0..TRIES).map(|_| random.u64(..whole));
        let mut drawn = points.map(|point| self.0[self.0.partition_point(|it| it.2 <= point)]);
        drawn.find(|it| it.1 != waiter).map(|it| it.0)
    }
}

fn name<'a>(profile: &'a Profile, line: &Line) -> &'a str {
    &profile.function(line).name
}

fn sections<'a>(
    profile: &'a Profile,
    lines: &OwnLines,
    waits: &[u32],
    weights: &[u64],
) -> Option<FxHashMap<&'a str, Section>> {
    let site = |stack| lines.of(stack).map(|it| profile.line(it));
    let mut sections = FxHashMap::<_, Section>::default();
    for line in waits.iter().filter_map(|&it| site(profile.intervals.source(it).context.stack)) {
        let new =
            || Section { first: line.number, last: 0, ended_by: FxHashMap::default(), weight: 0 };
        let section = sections.entry(name(profile, line)).or_insert_with(new);
        section.first = section.first.min(line.number);
    }
    let mut whole = 0.0;
    for &index in waits {
        let (source, weight) = (profile.intervals.source(index), weights[index as usize]);
        let Some((waker, release)) = source.waker.zip(profile.waker(&source.context)) else {
            continue;
        };
        let Some(line) = site(release.stack) else { continue };
        whole += weight as f64;
        if let Some(section) = sections.get_mut(name(profile, line)) {
            (section.last, section.weight) =
                (section.last.max(line.number), section.weight.saturating_add(weight));
            section.ended_by.entry(waker).or_insert(index);
        }
    }
    let covered: f64 = sections.values().map(|it| it.weight as f64).sum();
    (covered >= MIN_COVERED * whole).then_some(sections)
}
