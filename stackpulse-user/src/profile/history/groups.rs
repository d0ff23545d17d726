//! Samples that no key of interest tells apart are one group.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use crate::model::{Header, LabelSet, Thread, task};
use crate::profile::condition::{Condition, Matcher};
use crate::profile::interner::Interner;
use crate::profile::labels::Labels;

const MAX_CACHED: usize = 20_000;
const MAX_EXAMPLES: usize = 200;

/// The key of why a task is parked. Graphs show that as a frame, so no summary may give it up. No
/// label has this key, since it holds a NUL.
pub const PARKED_FOR: &str = "parked\0for";

pub enum Keys {
    AllBut(BTreeSet<String>),
    Only(Vec<String>),
}

/// Some keys, each with some of its values.
pub type Examples = BTreeMap<String, BTreeSet<String>>;

pub struct Groups<'a> {
    pub keys: Keys,
    conditions: &'a [Condition],
    pub matcher: Matcher<'a>,
    /// Each group's keys, with the values that [`Labels::get`] gave.
    pub sets: Interner<LabelSet>,
    /// Of all that was seen, whether it met the conditions or not.
    pub examples: Option<Examples>,
    /// Each spool of a history defines the same threads again.
    cache: FxHashMap<(Thread, LabelSet, LabelSet), Option<u32>>,
}

impl<'a> Groups<'a> {
    pub fn new(keys: Keys, conditions: &'a [Condition]) -> Self {
        let (sets, cache) = Default::default();
        Self { keys, conditions, matcher: Matcher::new(conditions), sets, examples: None, cache }
    }

    /// Whether a summary that lacks the `omitted` keys can tell these groups apart.
    pub fn can_do_without(&self, omitted: &BTreeSet<String>) -> bool {
        let shown = if let Keys::Only(keys) = &self.keys { &keys[..] } else { &[] };
        let mut needed = shown.iter().chain(self.conditions.iter().map(|it| &it.key));
        // A summary has the user's labels only under their short keys.
        needed.all(|key| !omitted.contains(key) && !key.starts_with(Header::USER_LABEL))
    }

    /// `None` if the conditions drop such samples.
    pub fn of(&mut self, labels: Labels<'_>) -> Option<u32> {
        let key = (labels.thread.clone(), labels.own.clone(), labels.recording.clone());
        if let Some(&group) = self.cache.get(&key) {
            return group;
        }
        if self.cache.len() == MAX_CACHED {
            self.cache.clear();
        }
        let group = self.resolve(labels, labels.keys());
        self.cache.insert(key, group);
        group
    }

    /// The same for a group of a summary.
    pub fn of_set(&mut self, own: &LabelSet) -> Option<u32> {
        let labels = Labels { own, recording: &LabelSet::default(), thread: &Thread::default() };
        self.resolve(labels, own.pairs().iter().map(|(key, _)| &**key))
    }

    fn resolve<'k>(
        &mut self,
        labels: Labels<'k>,
        keys: impl Iterator<Item = &'k str>,
    ) -> Option<u32> {
        let mut pairs: Vec<_> = keys.filter_map(|key| Some((key, labels.get(key)?))).collect();
        let reason = labels.own.get(task::WAIT_REASON).filter(|_| labels.thread.is_for_tasks());
        pairs.extend(reason.map(|reason| (PARKED_FOR, reason.into())));
        if let Some(examples) = &mut self.examples {
            for (key, value) in pairs.iter().filter(|(key, _)| *key != PARKED_FOR) {
                add_example(examples, key, value);
            }
        }
        let is_kept = |key: &str| match &self.keys {
            Keys::AllBut(omitted) => !omitted.contains(key),
            Keys::Only(keys) => keys.iter().any(|it| it == key),
        };
        let set = pairs.into_iter().filter(|(key, _)| is_kept(key)).collect();
        self.matcher.keeps(labels).then(|| self.sets.intern(set))
    }
}

fn add_example(examples: &mut Examples, key: &str, value: &str) {
    if examples.len() < MAX_EXAMPLES && !examples.contains_key(key) {
        examples.insert(key.into(), BTreeSet::new());
    }
    if let Some(values) = examples.get_mut(key)
        && values.len() < MAX_EXAMPLES
        && !values.contains(value)
    {
        values.insert(value.into());
    }
}
