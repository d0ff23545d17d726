//! Bounds the labels that targets give their samples. A label can hold anything, such as the id of
//! each request, and every set of them takes room in the spool and in each reader.

use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::interner::Interner;
use crate::model::{LabelSet, SpanIds};

const MAX_KEYS: usize = 64;
/// Of each key.
const MAX_VALUES: usize = 1000;
const MAX_SETS: usize = 20_000;
const MAX_SPANS: usize = 100_000;
/// The limits hold for this long, so that an agent is not stuck with its first values.
const WINDOW_NS: u64 = 600_000_000_000;

#[derive(Default)]
pub struct LabelLimits {
    /// Which window the rest is of.
    window: u64,
    values: FxHashMap<Arc<str>, FxHashSet<Arc<str>>>,
    /// The hashes of the sets without their spans' ids, and of those ids.
    sets: FxHashSet<u64>,
    spans: FxHashSet<u64>,
}

/// Whether `item` is among the first `most`.
fn admits<T: Eq + std::hash::Hash>(known: &mut FxHashSet<T>, item: T, most: usize) -> bool {
    known.contains(&item) || (known.len() < most && known.insert(item))
}

impl LabelLimits {
    /// What is kept of `labels`, at `time_ns` since the start. The user is told of each limit.
    pub fn apply(&mut self, labels: &LabelSet, time_ns: u64, notes: &mut Interner) -> LabelSet {
        if time_ns / WINDOW_NS > self.window {
            *self = Self { window: time_ns / WINDOW_NS, ..Self::default() };
        }
        let (mut ids, mut kept) = (Vec::new(), Vec::with_capacity(labels.pairs().len()));
        for (key, value) in labels.pairs().iter().filter(|it| !it.0.is_empty() && !it.1.is_empty())
        {
            if SpanIds::is_key(key) {
                ids.push((key.clone(), value.clone()));
            } else {
                kept.extend(self.value(key, value, notes).map(|value| (key.clone(), value)));
            }
        }
        if !admits(&mut self.sets, FxBuildHasher.hash_one(&kept), MAX_SETS) {
            notes.note(format!(
                "labels came in more than {MAX_SETS} combinations in ten minutes; the values of \
                 further ones are {}",
                LabelSet::OTHER
            ));
            kept.iter_mut().for_each(|(_, value)| *value = LabelSet::OTHER.into());
        }
        if !ids.is_empty() && !admits(&mut self.spans, FxBuildHasher.hash_one(&ids), MAX_SPANS) {
            notes.note(format!(
                "samples were in more than {MAX_SPANS} spans in ten minutes; those in further ones \
                 have no link to their span"
            ));
            ids.clear();
        }
        kept.into_iter().chain(ids).collect()
    }

    fn value(
        &mut self,
        key: &Arc<str>,
        value: &Arc<str>,
        notes: &mut Interner,
    ) -> Option<Arc<str>> {
        if self.values.len() >= MAX_KEYS && !self.values.contains_key(key) {
            notes.note(format!(
                "labels had more than {MAX_KEYS} keys in ten minutes; further ones are left out"
            ));
            return None;
        }
        if admits(self.values.entry(key.clone()).or_default(), value.clone(), MAX_VALUES) {
            return Some(value.clone());
        }
        notes.note(format!(
            "the label {key:?} had more than {MAX_VALUES} values in ten minutes; further ones are {}",
            LabelSet::OTHER
        ));
        Some(LabelSet::OTHER.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_limit_holds_is_told_and_ends_with_its_window() {
        let (mut limits, mut notes) = (LabelLimits::default(), Interner::default());
        let mut apply = |time_ns: u64, pairs: &[(&str, usize)]| {
            let labels = pairs.iter().map(|&(key, value)| (key, value.to_string())).collect();
            limits.apply(&labels, time_ns, &mut notes)
        };
        for number in 0..=MAX_SPANS {
            let kept = apply(0, &[("user", number), ("path", 7), ("span_id", number)]);
            assert_eq!(kept.get("user") == Some(LabelSet::OTHER), number >= MAX_VALUES);
            assert_eq!(kept.get("span_id").is_some(), number < MAX_SPANS);
            assert_eq!(kept.get("path"), Some("7"));
        }
        assert_eq!(apply(1, &[("user", 5)]).get("user"), Some("5"));
        assert_eq!(apply(WINDOW_NS, &[("user", 5000)]).get("user"), Some("5000"));

        let sets =
            (0..2 * MAX_SETS).map(|it| apply(WINDOW_NS, &[("a", it % 500), ("b", it / 500)]));
        assert_eq!(sets.collect::<FxHashSet<_>>().len(), MAX_SETS);
        let keys = (0..2 * MAX_KEYS).map(|it| apply(2 * WINDOW_NS, &[(&it.to_string(), 0)]));
        assert_eq!(keys.filter(|kept| !kept.pairs().is_empty()).count(), MAX_KEYS);
        let told = ["\"user\" had more than 1000 values", "spans", "combinations", "64 keys"];
        assert_eq!(notes.batch.notes.len(), told.len());
        assert!(notes.batch.notes.iter().zip(told).all(|(note, words)| note.contains(words)));
    }
}
