//! Pyroscope's series, and its `push.v1.PushRequest`.

use std::collections::BTreeMap;

use prost::Message;

use crate::model::{Thread, printable};
use crate::profile::{Entry, Profile};

/// The server's default limit.
const MAX_VALUE: usize = 2048;

pub type Labels = BTreeMap<String, String>;

/// A profile for each service and container. The server makes a series of each label on a sample,
/// so the samples have no ids or names of threads.
pub fn series(profile: &Profile) -> impl Iterator<Item = (Labels, Profile)> {
    let mut groups = BTreeMap::<_, Vec<Entry>>::new();
    for entry in &profile.entries {
        let labels = profile.labels(entry);
        groups
            .entry((labels.service(), &*labels.thread.container, labels.recording))
            .or_default()
            .push(*entry);
    }
    let name = match profile.measure.mode_name() {
        "cpu" => "process_cpu",
        "off-cpu" => "off_cpu",
        other => other,
    };
    groups.into_iter().map(move |((service, container, _), entries)| {
        let shared = profile.labels(&entries[0]);
        let own = [
            ("__name__", name),
            ("service_name", service),
            ("host", shared.host()),
            ("container_id", container),
        ];
        let labels = shared.of_user().chain(own).filter(|(_, value)| !value.is_empty());
        let labels = labels.map(|(key, value)| {
            (
                key.replace('.', "_"),
                printable(&value[..value.floor_char_boundary(MAX_VALUE)]).into(),
            )
        });
        let program =
            |it: &Thread| Thread { executable: it.executable.clone(), ..Thread::default() };
        (labels.collect(), profile.part(&entries, program))
    })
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
