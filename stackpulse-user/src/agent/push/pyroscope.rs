//! Pyroscope's series, and its `push.v1.PushRequest`.

use std::collections::{BTreeMap, BTreeSet};

use prost::Message;

use crate::model::{Thread, printable};
use crate::profile::{Entry, Profile};

/// The server's default limits.
const MAX_NAME: usize = 1024;
const MAX_VALUE: usize = 2048;

pub type Labels = BTreeMap<String, String>;

/// A profile for each service, container and recording. The server makes a series of each label on
/// a sample, so the samples keep their own labels but have no ids or names of threads.
pub fn series(profile: &Profile) -> impl Iterator<Item = (Labels, Profile)> {
    let mut groups = BTreeMap::<_, Vec<Entry>>::new();
    for entry in &profile.entries {
        let labels = profile.labels(entry);
        let key = (labels.service(), &*labels.thread.container, labels.recording);
        groups.entry(key).or_default().push(*entry);
    }
    let name = match profile.measure.mode_name() {
        "cpu" => "process_cpu".into(),
        other => valid_name(other),
    };
    groups.into_iter().map(move |((service, container, _), entries)| {
        let shared = profile.labels(&entries[0]);
        let own = [("service_name", service), ("host", shared.host()), ("container_id", container)];
        let labels = shared.of_user().chain(own).filter(|(_, value)| !value.is_empty());
        let mut labels: Labels = labels.map(|(key, value)| valid_label(key, value)).collect();
        labels.insert("__name__".into(), name.clone());

        let program =
            |it: &Thread| Thread { executable: it.executable.clone(), ..Thread::default() };
        let mut part = profile.part(&entries, program);
        let of_samples: BTreeSet<_> = part.entries.iter().map(|it| it.context.labels).collect();
        for index in of_samples {
            let set = &mut part.label_sets[index as usize];
            *set = set.pairs().iter().map(|(key, value)| valid_label(key, value)).collect();
        }
        (labels, part)
    })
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

/// The server takes or refuses each series on its own, so a request holds just one.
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
