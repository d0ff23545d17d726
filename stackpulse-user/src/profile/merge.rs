//! Applies the filter to tallies, and merges them into one profile.

use super::condition::Matcher;
use super::entry::{Context, Entries, Entry, LinkedStack};
use super::facts::Facts;
use super::filter::Filter;
use super::held::{Held, Joiner};
use super::idle::{Idleness, Place};
use super::interner::Interner;
use super::labels::Labels;
use super::measure::Measure;
use super::series::Series;
use super::stacks::Stacks;
use super::tables::Profile;
use super::tally::{Key, Tally};
use super::timeline::{Detail, Timeline};
use super::waits::Gatherer;
use crate::model::{
    Header, LabelSet, LinkRole, StackId, State, Tables, Thread, ThreadId, Truncation,
};

pub struct Merger<'a> {
    filter: &'a Filter,
    matcher: Matcher<'a>,
    measure: Measure,
    stacks: Stacks<'a>,
    threads: Interner<Thread>,
    label_sets: Interner<LabelSet>,
    links: Interner<LinkedStack>,
    entries: Entries,
    timeline: Timeline,
    series: Option<Series>,
    /// Of a live stream.
    joiner: Option<Joiner>,
    intervals: Gatherer,
    detail: Detail,
}

impl<'a> Merger<'a> {
    pub fn new(filter: &'a Filter, measure: Measure, detail: Detail) -> Self {
        let in_objects = filter.objects && measure.has_objects();
        let measure = if in_objects { Measure(measure.0.in_objects()) } else { measure };
        Self {
            filter,
            matcher: Matcher::new(&filter.conditions),
            stacks: Stacks::new(filter, measure.has_waits()),
            joiner: measure.is_live().then(Joiner::default),
            measure,
            threads: Interner::default(),
            label_sets: Interner::default(),
            links: Interner::default(),
            entries: Entries::default(),
            timeline: Timeline::new(if detail == Detail::Series { Detail::Slices } else { detail }),
            series: (detail == Detail::Series).then(Series::default),
            intervals: Gatherer::default(),
            detail,
        }
    }

    /// Adds a recording. Its tables must be whole by now, as a frame's name can come at any time.
    /// Returns the profile's entry for each of the tally's, unless the filter drops it.
    pub fn add(&mut self, header: &Header, tables: &Tables, mut tally: Tally) -> Vec<Option<u32>> {
        let recording: LabelSet = header.labels.iter().map(|(key, it)| (&**key, &**it)).collect();
        tally.close();
        // A wait that passes is explained by those of other threads, whether they pass or not.
        let needs_all = tally.pieces.is_some();
        self.stacks.tells_primitives = needs_all;
        let kept_threads = self.filter.keeps_threads(&tables.threads);
        let threads: Vec<Option<u32>> = (tables.threads.iter().zip(&kept_threads))
            .map(|(it, &is_kept)| (is_kept || needs_all).then(|| self.threads.intern(it.clone())))
            .collect();
        let (no_labels, mut wanted) = (LabelSet::default(), vec![false; tables.stacks.len()]);
        let labels_of = |key: &Key| Labels {
            own: key.labels.map_or(&no_labels, |id| &tables.label_sets[id.index()]),
            recording: &recording,
            thread: &tables.threads[key.thread.index()],
        };
        let link = |key: &Key| key.link.map(|id| tables.links[id.index()]);

        // Only the stacks of the samples that pass are named.
        let passed = tally.entries.iter().map(|(key, _)| {
            let passes = kept_threads[key.thread.index()] && self.matcher.keeps(labels_of(key));
            if passes || needs_all {
                wanted[key.stack.index()] = true;
                link(key).inspect(|link| wanted[link.stack.index()] = true);
            }
            passes
        });
        let passed: Vec<bool> = passed.collect();
        let stacks = self.stacks.add(tables, wanted);

        let place = |index: usize| {
            let Key { thread, stack, state, .. } = tally.entries[index].0;
            let thread = threads[thread.index()].filter(|_| passed[index] || needs_all)?;
            let verdict = stacks[stack.index()];
            Some(Place { thread, stack: verdict.shown, state, wait: verdict.wait })
        };
        let timed = if self.measure.has_waits() { &tally.entries[..] } else { &[] };
        // A sleep without a stack does not tell whether it was in the thread's usual place.
        let is_placed = |key: &Key| {
            key.state != State::Sleeping
                || stacks[key.stack.index()].truncation != Some(Truncation::Unattributed)
        };
        let timed = timed.iter().enumerate().filter(|(_, (key, _))| is_placed(key));
        let timed = timed.filter_map(|(at, it)| Some((place(at)?, labels_of(&it.0).thread, it.1)));
        let idleness = Idleness::new(timed);

        let [unlabelled, recording_labels] =
            [&no_labels, &recording].map(|set| self.label_sets.intern(set.clone()));
        let mut sources = Vec::new();
        let entries = tally.entries.iter().enumerate().map(|(index, &(key, total))| {
            let (place @ Place { thread, state, .. }, verdict) =
                (place(index)?, stacks[key.stack.index()]);
            let labels = labels_of(&key);
            let is_idle = idleness.is_idle(&place, labels.thread);
            let verdict = self.stacks.with_wait_reason(verdict, labels);
            let is_kept = self.stacks.keeps(verdict, state) && self.filter.keeps_state(state);
            let is_kept = is_kept && passed[index] && !(is_idle && self.filter.hide_idle);
            if !is_kept && !needs_all {
                return None;
            }
            let waker = link(&key).filter(|it| it.role == LinkRole::Waker);
            let link = link(&key).map(|link| LinkedStack {
                role: link.role,
                thread: self.threads.intern(tables.threads[link.thread.index()].clone()),
                stack: self.stacks.close(stacks[link.stack.index()].shown, State::Running),
            });
            let stack = self.stacks.close(verdict.shown, state);
            let context = Context {
                thread,
                stack: self.stacks.split(stack, labels),
                state,
                is_idle,
                truncation: verdict.truncation,
                labels: key
                    .labels
                    .map_or(unlabelled, |_| self.label_sets.intern(labels.own.clone())),
                recording_labels,
                link: link.map(|link| self.links.intern(link)),
            };
            if needs_all {
                let side = |thread: ThreadId, stack: StackId| {
                    (&tables.threads[thread.index()], stacks[stack.index()].primitive)
                };
                let (waiter, waker) =
                    (side(key.thread, key.stack), waker.map(|it| side(it.thread, it.stack)));
                let host = recording.get("host").unwrap_or_default();
                sources.push(self.intervals.source((context, is_kept), host, waiter, waker));
            }
            let rare = tally.rare.get(index).copied().unwrap_or_default();
            let count = total.samples.wrapping_add(rare.surplus);
            is_kept.then(|| {
                self.entries.add(Entry { context, total, count, duration_ns: rare.duration_ns })
            })
        });
        let entries: Vec<Option<u32>> = entries.collect();
        self.intervals.add(tally.pieces.unwrap_or_default(), &sources);
        if let Some(series) = &mut self.series {
            series.add(&mut tally.timeline, &entries);
        }
        if let Some(joiner) = &mut self.joiner {
            joiner.add(tally.steps, &entries, tally.part_of);
        }
        self.timeline.absorb(tally.timeline, &entries);
        entries
    }

    pub fn finish(self, facts: Facts) -> Profile {
        let mut profile = Profile {
            intervals: self.intervals.finish(self.measure.has_waits(), self.measure.is_time()),
            blame: None,
            measure: self.measure,
            facts: Facts {
                unmet: self.matcher.unmet(),
                link_names: self.stacks.link_names,
                ..facts
            },
            images: self.stacks.images.into_vec(),
            functions: self.stacks.functions.into_vec(),
            locations: self.stacks.locations.into_vec(),
            stacks: self.stacks.tree,
            threads: self.threads.into_vec(),
            label_sets: self.label_sets.into_vec(),
            links: self.links.into_vec(),
            entries: self.entries.into_vec(),
            timeline: self.timeline,
            series: self.series,
            held: None,
        };
        if let Some(Joiner { steps, .. }) = self.joiner {
            let Profile { facts, entries, measure, timeline, .. } = &mut profile;
            let end_ns = facts.recorded.last().map_or(facts.duration_ns, |it| it.end);
            let view = (self.filter.at.unwrap_or_default(), self.filter.growth);
            let held = Held::new(steps, entries, view, end_ns);
            *entries = held.entries(measure, timeline);
            profile.held = Some(held);
        }
        if let Some(least) = self.filter.min_wait {
            profile.keep_from(least.as_nanos().try_into().unwrap_or(u64::MAX), self.detail);
        }
        if self.filter.blame {
            profile.turn_to_blame(self.detail);
        } else if self.filter.wakers {
            profile.append_wakers();
        }
        let period_ns = if profile.measure.is_time() { profile.measure.period } else { 0 };
        let thread_of = |entry: u32| profile.entries[entry as usize].context.thread;
        profile.timeline.finish(period_ns, profile.facts.duration_ns, thread_of);
        profile
    }
}
