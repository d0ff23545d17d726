//! The series of a profile: its samples by service, container, state and labels, without processes and threads.
//!
//! Pyroscope makes a series of each label, also of one on a sample, and over OTLP of each attribute.
//! It takes or refuses each series of a request on its own, with one answer for all, so a request
//! with two could not be sent again without counting one twice:
//! <https://github.com/grafana/pyroscope/blob/v2.2.1/pkg/distributor/distributor.go>.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::Protocol;
use crate::model::{LabelSet, SpanIds, Thread, lock, task};
use crate::profile::{Entry, Profile};

/// Each set of the samples' labels takes a request. Those of lighter ones lose their values.
const MAX_SETS: usize = 100;
/// The server refuses a series with more than 30 labels, and the thread and the recording have theirs.
const MAX_PYROSCOPE_KEYS: usize = 8;

/// Each has one thread, which has neither ids nor a name.
pub fn of(profile: &Profile, protocol: Protocol) -> impl Iterator<Item = Profile> {
    let shared_labels = shared_labels(profile, protocol);
    let mut groups = BTreeMap::<_, Vec<Entry>>::new();
    for entry in &profile.entries {
        let labels = profile.labels(entry);
        let Thread { container, executable, .. } = labels.thread;
        let deployment: Vec<_> = labels.of_deployment().collect();
        let executable = (protocol == Protocol::Otlp).then_some(executable);
        let of_sample = (entry.context.state.code(), &shared_labels[entry.context.labels as usize]);
        let key =
            (labels.service(), container, deployment, labels.recording, executable, of_sample);
        groups.entry(key).or_default().push(*entry);
    }
    let groups: Vec<_> =
        groups.into_iter().map(|((.., (_, labels)), entries)| (labels.clone(), entries)).collect();
    groups.into_iter().map(move |(labels, entries)| {
        let heaviest = entries.iter().max_by_key(|it| it.total.weight).unwrap_or(&entries[0]);
        let shared = Thread { pid: 0, tid: 0, name: "".into(), ..profile.thread(heaviest).clone() };
        let mut series = profile.part(&entries, |_| shared.clone());
        // The server keeps a span's id with the sample, and makes no series of it.
        let is_kept = |key: &str| {
            key == SpanIds::SPAN || (key == SpanIds::TRACE && protocol == Protocol::Otlp)
        };
        let used: BTreeSet<u32> = series.entries.iter().map(|it| it.context.labels).collect();
        for index in used {
            let set = &mut series.label_sets[index as usize];
            let is_link = protocol != Protocol::Otlp || SpanIds::of(set).is_some();
            let ids = set.pairs().iter().filter(|(key, _)| is_link && is_kept(key));
            *set = labels.pairs().iter().chain(ids).cloned().collect();
        }
        series
    })
}

/// For each of the profile's sets of labels, those that its series has. A wait's reason is in its stack,
/// and an address or a thread's id would start a series for each process.
fn shared_labels(profile: &Profile, protocol: Protocol) -> Vec<LabelSet> {
    let most = if protocol == Protocol::Pyroscope { MAX_PYROSCOPE_KEYS } else { usize::MAX };
    let left_out = [task::WAIT_REASON, task::CREATED_BY, lock::FUTEX, lock::OWNER];
    let is_shared = |key: &str| !SpanIds::is_key(key) && !left_out.contains(&key);
    let shared = |set: &LabelSet| {
        set.pairs().iter().filter(|(key, _)| is_shared(key)).take(most).cloned().collect()
    };
    let all: Vec<LabelSet> = profile.label_sets.iter().map(shared).collect();
    let mut sums = profile.sum_by(|entry| Some(&all[entry.context.labels as usize]));
    sums.sort_by_key(|&(set, total)| (Reverse(total.weight), set));
    let heaviest: BTreeSet<_> = sums.into_iter().take(MAX_SETS).map(|(set, _)| set).collect();
    let other = |set: &LabelSet| {
        set.pairs().iter().map(|(key, _)| (key.clone(), LabelSet::OTHER)).collect()
    };
    all.iter().map(|set| if heaviest.contains(set) { set.clone() } else { other(set) }).collect()
}
