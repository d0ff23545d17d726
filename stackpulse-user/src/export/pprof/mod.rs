//! pprof's format.

mod proto;

use std::collections::BTreeMap;

use prost::Message;
use rustc_hash::FxHashMap;

use super::code::Code;
use super::strings::Strings;
use super::values::{heap_types, signed, value_type};
use crate::model::{Header, Stream};
use crate::profile::{Context, Entry, Labels, Profile, Total};

/// The streams as one protocol buffer, not compressed. Each has two of a sample's values, its count
/// of samples or of objects, and its weight, and a sample has zeros in those of the other streams.
/// A stack of more than `max_depth` frames loses its outer ones.
pub fn encode(streams: &[Profile], max_depth: Option<usize>) -> Vec<u8> {
    let (first, code, mut strings) = (&streams[0], Code::new(streams, max_depth), Strings::new());
    let sample_types = sample_types(streams, &mut strings);
    let (mappings, mapping_ids) = mappings(&code, first, &mut strings);
    let shared = &first.facts.labels;
    let quality = |profile: &Profile| match streams.len() {
        1 => profile.quality(),
        _ => format!("{}: {}", profile.measure.name, profile.quality()),
    };
    let comments = shared.iter().map(|(key, value)| format!("{key}: {value}"));
    let comments = comments.chain(streams.iter().map(quality)).map(|it| strings.add(&it)).collect();

    // Encoded messages concatenate, so samples need never all be in memory as structures.
    let (mut bytes, mut part) = (Vec::new(), proto::Profile::default());
    for (stream, profile) in streams.iter().enumerate() {
        let (mut known_labels, is_timed) = (FxHashMap::default(), profile.measure.is_timed());
        let has_objects = profile.measure.has_objects() && heap_types(&profile.measure).is_some();
        for entry in &profile.entries {
            let Context { thread, stack, state, labels: own, recording_labels, .. } = entry.context;
            let labels = (known_labels.entry((thread, state, own, recording_labels)))
                .or_insert_with(|| labels(profile, entry, shared, &mut strings));
            let mut values = vec![0; sample_types.len()];
            // A sample at a lowered rate counts for several, so that counts compare.
            let Total { samples, weight, .. } = entry.total;
            let count = if is_timed { profile.measure.count(weight) } else { samples };
            let count = if has_objects { entry.count } else { count };
            values[2 * stream..][..2].copy_from_slice(&[count, weight].map(signed));
            let locations = code.path(stream, stack).map(|index| index + 1).collect();
            part.samples = vec![proto::Sample { locations, values, labels: labels.clone() }];
            bytes.append(&mut part.encode_to_vec());
        }
    }
    // As in Go's own profile of its heap, which opens on what is in use.
    let is_heap = first.measure.has_objects() && heap_types(&first.measure).is_some();
    let live = streams.iter().position(|it| is_heap && it.measure.name == Stream::LIVE);
    let period_kind = if is_heap { strings.add("space") } else { sample_types[1].kind };
    let rest = proto::Profile {
        period_type: Some(proto::ValueType { kind: period_kind, ..sample_types[1] }),
        // Without it, pprof shows the last.
        default_sample_type: sample_types[2 * live.unwrap_or(0) + 1].kind,
        sample_types,
        samples: Vec::new(),
        mappings,
        locations: locations(&code, &mapping_ids),
        functions: functions(&code, &mut strings),
        strings: strings.into_vec(),
        time_nanos: signed(first.facts.start_unix_ns),
        duration_nanos: signed(first.facts.duration_ns),
        period: signed(first.measure.period),
        comments,
    };
    bytes.append(&mut rest.encode_to_vec());
    bytes
}

/// The first stream's are those that it has alone, so that `-sample_index=samples` always works.
fn sample_types(streams: &[Profile], strings: &mut Strings) -> Vec<proto::ValueType> {
    let types = streams.iter().enumerate().flat_map(|(stream, profile)| {
        let (kind, unit) = value_type(&profile.measure);
        let samples = match heap_types(&profile.measure) {
            Some([objects, _]) if objects != kind => objects,
            _ if stream == 0 => "samples",
            _ => &format!("{kind}_samples"),
        };
        [(samples, "count"), (kind, unit)].map(|(kind, unit)| proto::ValueType {
            kind: strings.add(kind),
            unit: strings.add(unit),
        })
    });
    types.collect()
}

/// A mapping for each image, and each image's id. Addresses are those of the file, so every
/// mapping starts at 0. pprof takes the first mapping for the program.
fn mappings(
    code: &Code<'_>,
    first: &Profile,
    strings: &mut Strings,
) -> (Vec<proto::Mapping>, Vec<u32>) {
    let programs = first.sum_by(|entry| Some(&first.thread(entry).executable));
    let mut images: Vec<_> = code.images.iter().enumerate().collect();
    images.sort_by_key(|(_, (image, _))| programs.first().is_none_or(|it| *it.0 != image.path));
    let mut ids = vec![0; images.len()];
    let mappings = (1..).zip(images).map(|(id, (index, &(image, memory_limit)))| {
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

fn locations(code: &Code<'_>, mapping_ids: &[u32]) -> Vec<proto::Location> {
    let locations = (1..).zip(&code.locations).map(|(id, location)| {
        let line = |&(function, number)| proto::Line { function: function + 1, number };
        proto::Location {
            id,
            mapping: location.image.map_or(0, |image| mapping_ids[image as usize]),
            address: location.address,
            lines: location.lines.iter().map(line).collect(),
        }
    });
    locations.collect()
}

fn functions(code: &Code<'_>, strings: &mut Strings) -> Vec<proto::Function> {
    let functions = (1..).zip(&code.functions).map(|(id, function)| proto::Function {
        id,
        name: strings.add(function.name),
        system_name: strings.add(function.linkage_name),
        filename: strings.add(function.file),
        start_line: function.start_line,
    });
    functions.collect()
}

/// An entry's thread and state, its own labels, and those of its recording that are not `shared` by
/// all. A key has the value that `--where` finds for it.
fn labels(
    profile: &Profile,
    entry: &Entry,
    shared: &[(String, String)],
    strings: &mut Strings,
) -> Vec<proto::Label> {
    let Labels { own, recording, thread } = profile.labels(entry);
    let [pid, tid] =
        [thread.pid, thread.tid].map(|id| if id == 0 { String::new() } else { id.to_string() });
    let mut labels = BTreeMap::from([
        ("pid", &*pid),
        ("tid", &tid),
        ("thread", &thread.name),
        ("process", &thread.process),
        ("cgroup", &thread.cgroup),
        ("container", &thread.container),
        ("state", if profile.measure.has_waits() { entry.context.state.name() } else { "" }),
    ]);
    labels.extend(thread.deployment());
    let mut of_user = Vec::new();
    for (key, value) in recording.pairs() {
        if !shared.iter().any(|it| (&*it.0, &*it.1) == (&**key, &**value)) {
            match key.strip_prefix(Header::USER_LABEL) {
                Some(key) => of_user.push((key, &**value)),
                None => _ = labels.insert(key, value),
            }
        }
    }
    labels.extend(of_user);
    labels.extend(own.pairs().iter().map(|(key, value)| (&**key, &**value)));
    labels.retain(|key, value| !key.is_empty() && !value.is_empty());
    let label = |(key, text)| proto::Label { key: strings.add(key), text: strings.add(text) };
    labels.into_iter().map(label).collect()
}
