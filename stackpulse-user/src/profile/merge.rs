//! Applies the filter to tallies, and merges them into one profile.

use super::condition::Matcher;
use super::entry::{Context, Entries, Entry, LinkedStack};
use super::facts::Facts;
use super::filter::Filter;
use super::idle::Idleness;
use super::interner::Interner;
use super::labels::Labels;
use super::measure::Measure;
use super::stacks::Stacks;
use super::tables::Profile;
use super::tally::{Key, Tally};
use super::timeline::{Detail, Timeline};
use crate::model::{Header, LabelSet, State, Tables, Thread};

pub struct Merger<'a> {
    filter: &'a Filter,
    matcher: Matcher<'a>,
    measure: Measure,
    detail: Detail,
    stacks: Stacks<'a>,
    threads: Interner<Thread>,
    label_sets: Interner<LabelSet>,
    links: Interner<LinkedStack>,
    entries: Entries,
    timeline: Timeline,
    idleness: Option<Idleness>,
}

impl<'a> Merger<'a> {
    pub fn new(filter: &'a Filter, measure: Measure, detail: Detail) -> Self {
        Self {
            filter,
            matcher: Matcher::new(&filter.conditions),
            measure,
            detail,
            stacks: Stacks::new(filter),
            threads: Interner::default(),
            label_sets: Interner::default(),
            links: Interner::default(),
            entries: Entries::default(),
            timeline: Timeline::new(detail),
            idleness: filter.hide_idle.then(Idleness::default),
        }
    }

    /// Adds a recording. Its tables must be whole by now, as a frame's name can come at any time.
    pub fn add(&mut self, header: &Header, tables: &Tables, tally: Tally) {
        let recording: LabelSet = header.labels.iter().map(|(key, it)| (&**key, &**it)).collect();
        let threads: Vec<Option<u32>> = (tables.threads.iter())
            .map(|it| self.filter.keeps_thread(it).then(|| self.threads.intern(it.clone())))
            .collect();
        let (no_labels, mut wanted) = (LabelSet::default(), vec![false; tables.stacks.len()]);
        let own_labels =
            |key: &Key| key.labels.map_or(&no_labels, |id| &tables.label_sets[id.index()]);
        let link = |key: &Key| key.link.map(|id| tables.links[id.index()]);

        // Only the stacks of the samples that pass are named.
        let passed = tally.entries.iter().map(|(key, _)| {
            let thread = &tables.threads[key.thread.index()];
            let labels = Labels { own: own_labels(key), recording: &recording, thread };
            threads[key.thread.index()].filter(|_| self.matcher.keeps(labels)).inspect(|_| {
                wanted[key.stack.index()] = true;
                link(key).inspect(|link| wanted[link.stack.index()] = true);
            })
        });
        let passed: Vec<Option<u32>> = passed.collect();
        let stacks = self.stacks.add(tables, wanted);

        let [unlabelled, recording_labels] =
            [&no_labels, &recording].map(|set| self.label_sets.intern(set.clone()));
        let entries = tally.entries.iter().enumerate().map(|(index, &(key, total))| {
            let (thread, verdict, state) = (passed[index]?, stacks[key.stack.index()], key.state);
            if let Some(idleness) = &mut self.idleness {
                idleness.add(thread, verdict.shown, state, total);
            }
            let focused = verdict.focused || self.filter.focus.is_none();
            if !focused || verdict.ignored || !self.filter.keeps_state(state) {
                return None;
            }
            let link = link(&key).map(|link| LinkedStack {
                role: link.role,
                thread: self.threads.intern(tables.threads[link.thread.index()].clone()),
                stack: self.stacks.close(stacks[link.stack.index()].shown, State::Running),
            });
            let context = Context {
                thread,
                stack: self.stacks.close(verdict.shown, state),
                state,
                truncation: verdict.truncation,
                labels: key
                    .labels
                    .map_or(unlabelled, |_| self.label_sets.intern(own_labels(&key).clone())),
                recording_labels,
                link: link.map(|link| self.links.intern(link)),
            };
            let rare = tally.rare.get(index).copied().unwrap_or_default();
            let count = total.samples.wrapping_add(rare.surplus);
            Some(self.entries.add(Entry { context, total, count, duration_ns: rare.duration_ns }))
        });
        let entries: Vec<Option<u32>> = entries.collect();
        self.timeline.absorb(tally.timeline, &entries);
    }

    pub fn finish(self, facts: Facts) -> Profile {
        let mut profile = Profile {
            measure: self.measure,
            facts: Facts { unmet: self.matcher.unmet(), ..facts },
            images: self.stacks.images.into_vec(),
            functions: self.stacks.functions.into_vec(),
            locations: self.stacks.locations.into_vec(),
            stacks: self.stacks.tree,
            threads: self.threads.into_vec(),
            label_sets: self.label_sets.into_vec(),
            links: self.links.into_vec(),
            entries: self.entries.into_vec(),
            timeline: self.timeline,
        };
        if let Some(idleness) = self.idleness {
            idleness.drop_idle_threads(&mut profile, self.detail);
        }
        let period_ns = if profile.measure.is_time() { profile.measure.period } else { 0 };
        profile.timeline.finish(period_ns, profile.facts.duration_ns);
        profile
    }
}
