//! Pyroscope's labels, and its `push.v1.PushRequest`.

use std::collections::{BTreeMap, BTreeSet};

use prost::Message;

use crate::model::{Thread, printable};
use crate::profile::{Measure, Profile};

/// The server's default limits.
const MAX_NAME: usize = 1024;
const MAX_VALUE: usize = 2048;

pub type Labels = BTreeMap<String, String>;

/// The labels of a series that has one thread. That thread is left with none of its own, and the
/// samples' labels get names that the server takes.
pub fn take_labels(series: &mut Profile) -> Labels {
    let shared = series.labels(&series.entries[0]);
    let Thread { container, executable, .. } = shared.thread;
    let own =
        [("service_name", shared.service()), ("host", shared.host()), ("container_id", container)];
    let labels = shared.of_user().chain(shared.of_deployment()).chain(own);
    let labels = labels.filter(|(_, value)| !value.is_empty());
    let mut labels: Labels = labels.map(|(key, value)| valid_label(key, value)).collect();
    let name = match series.measure.mode_name() {
        "cpu" => "process_cpu".into(),
        _ if series.measure.has_objects() => {
            // Otherwise the server takes what was allocated for a running total, as Go's is:
            // <https://github.com/grafana/pyroscope/blob/v1.14.0/pkg/phlaredb/delta.go>.
            labels.insert("__delta__".into(), "false".into());
            "memory".into()
        }
        other => valid_name(other),
    };
    labels.insert("__name__".into(), name);

    series.threads = vec![Thread { executable: executable.clone(), ..Thread::default() }];
    let of_samples: BTreeSet<_> = series.entries.iter().map(|it| it.context.labels).collect();
    for index in of_samples {
        let set = &mut series.label_sets[index as usize];
        *set = set.pairs().iter().map(|(key, value)| valid_label(key, value)).collect();
    }
    labels
}

/// The server joins a profile's types with colons, so it could never be asked for a tracepoint's name.
pub fn rename_event(measure: &mut Measure) {
    if measure.event().is_some() {
        measure.0.name = valid_name(&measure.name);
    }
}

/// The server refuses a whole series for one label that is too long or has another kind of name.
fn valid_label(key: &str, value: &str) -> (String, String) {
    let value = printable(value);
    (valid_name(key), value[..value.floor_char_boundary(MAX_VALUE)].into())
}

/// Letters, digits and `_`. It starts with a letter, since the server reserves names with `__`.
fn valid_name(name: &str) -> String {
    let prefix = if name.starts_with(|c: char| c.is_ascii_alphabetic()) { "" } else { "label_" };
    let rest = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' });
    prefix.chars().chain(rest).take(MAX_NAME).collect()
}

pub fn request(labels: &Labels, raw_profile: Vec<u8>) -> Vec<u8> {
    let labels = labels.clone().into_iter().map(|(name, value)| Label { name, value }).collect();
    Request { series: vec![Series { labels, samples: vec![Sample { raw_profile }] }] }
        .encode_to_vec()
}

#[derive(Message)]
struct Request {
    #[prost(message, repeated, tag = "1")]
    series: Vec<Series>,
}

#[derive(Message)]
struct Series {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<Label>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
}

#[derive(Message)]
struct Label {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Message)]
struct Sample {
    #[prost(bytes = "vec", tag = "1")]
    raw_profile: Vec<u8>,
}
