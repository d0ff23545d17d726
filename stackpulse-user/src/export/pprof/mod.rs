//! pprof's format.

mod proto;

use prost::Message;

use super::strings::Strings;
use super::{signed, value_type};
use crate::profile::{Interner, Profile};

/// The profile as a protocol buffer, not compressed.
pub fn encode(profile: &Profile) -> Vec<u8> {
    let mut strings = Strings::new();
    let [count, weight] = [("samples", "count"), value_type(&profile.measure)]
        .map(|(kind, unit)| proto::ValueType { kind: strings.add(kind), unit: strings.add(unit) });
    let (mappings, mapping_ids) = mappings(profile, &mut strings);
    let (locations, functions) = locations(profile, &mapping_ids, &mut strings);
    let labels = profile.facts.labels.iter().map(|(key, value)| format!("{key}: {value}"));
    let comments = labels.chain([profile.quality()]).map(|text| strings.add(&text)).collect();

    // Encoded messages concatenate, so samples need never all be in memory as structures.
    let (mut bytes, mut part) = (Vec::new(), proto::Profile::default());
    for sample in samples(profile, &mut strings) {
        part.samples = vec![sample];
        bytes.append(&mut part.encode_to_vec());
    }
    let rest = proto::Profile {
        sample_types: vec![count, weight],
        samples: Vec::new(),
        mappings,
        locations,
        functions,
        strings: strings.into_vec(),
        time_nanos: signed(profile.facts.start_unix_ns),
        duration_nanos: signed(profile.facts.duration_ns),
        period_type: Some(weight),
        period: signed(profile.measure.period),
        comments,
    };
    bytes.append(&mut rest.encode_to_vec());
    bytes
}

/// A mapping for each image, and each image's id. Addresses are those of the file, so every
/// mapping starts at 0. pprof takes the first mapping for the program.
fn mappings(profile: &Profile, strings: &mut Strings) -> (Vec<proto::Mapping>, Vec<u32>) {
    let programs = profile.sum_by(|entry| Some(&profile.thread(entry).executable));
    let mut images: Vec<_> =
        profile.images.iter().zip(profile.image_limits()).enumerate().collect();
    images.sort_by_key(|(_, (image, _))| programs.first().is_none_or(|it| *it.0 != image.path));
    let mut ids = vec![0; images.len()];
    let mappings = (1..).zip(images).map(|(id, (index, (image, memory_limit)))| {
        ids[index] = id;
        proto::Mapping {
            id,
            memory_limit,
            filename: strings.add(&image.path),
            build_id: image.build_id.as_ref().map_or(0, |id| strings.add(&id.to_string())),
            has_functions: true,
            has_filenames: true,
            has_line_numbers: true,
            has_inline_frames: true,
        }
    });
    (mappings.collect(), ids)
}

fn locations(
    profile: &Profile,
    mapping_ids: &[u32],
    strings: &mut Strings,
) -> (Vec<proto::Location>, Vec<proto::Function>) {
    let mut functions = Interner::default();
    let locations = (1..).zip(&profile.locations).map(|(id, location)| {
        let lines = location.lines.iter().rev().map(|line| {
            let name = strings.add(&profile.function(line).name);
            let file = strings.add(line.file.as_deref().unwrap_or_default());
            proto::Line { function: functions.intern((name, file)) + 1, number: line.number }
        });
        let mapping = location.image.map_or(0, |image| mapping_ids[image as usize]);
        proto::Location { id, mapping, address: location.address, lines: lines.collect() }
    });
    let locations = locations.collect();
    let function = |(id, &(name, filename))| proto::Function { id, name, filename };
    (locations, (1..).zip(functions.iter()).map(function).collect())
}

fn samples(profile: &Profile, strings: &mut Strings) -> impl Iterator<Item = proto::Sample> {
    let mut label = |key, text: &str| {
        (!text.is_empty()).then(|| proto::Label { key: strings.add(key), text: strings.add(text) })
    };
    let id = |id: u32| if id == 0 { String::new() } else { id.to_string() };
    let threads = profile.threads.iter().map(|thread| {
        [
            label("pid", &id(thread.pid)),
            label("tid", &id(thread.tid)),
            label("thread", &thread.name),
            label("process", &thread.process),
            label("cgroup", &thread.cgroup),
            label("container", &thread.container),
        ]
    });
    let threads: Vec<_> = threads.collect();
    profile.entries.iter().map(move |entry| {
        let state = if profile.measure.has_waits() { entry.context.state.name() } else { "" };
        let labels =
            threads[entry.context.thread as usize].into_iter().chain([label("state", state)]);
        proto::Sample {
            locations: profile.stacks.path(entry.context.stack).map(|index| index + 1).collect(),
            values: vec![signed(entry.total.samples), signed(entry.total.weight)],
            labels: labels.flatten().collect(),
        }
    })
}
