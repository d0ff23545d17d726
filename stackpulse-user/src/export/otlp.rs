//! OpenTelemetry profiles, as of version 1.10 of the protocol.
//!
//! <https://github.com/open-telemetry/opentelemetry-proto/blob/v1.10.0/opentelemetry/proto/profiles/v1development/profiles.proto>

use std::collections::BTreeMap;
use std::mem::take;
use std::rc::Rc;

use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue};
use opentelemetry_proto::tonic::profiles::v1development as otlp;
use opentelemetry_proto::tonic::resource::v1::Resource;
use prost::Message;

use super::code::Code;
use super::frame_type;
use super::strings::Strings;
use super::values::{signed, value_type};
use crate::model::{SpanIds, Thread, printable};
use crate::profile::{Entry, Interner, Labels, Profile};

/// The body of an `ExportProfilesServiceRequest`, with a resource for each process, and in that a
/// profile for each stream. `ProfilesData` has the same fields. A stack of more than `max_depth`
/// frames loses its outer ones.
pub fn encode(streams: &[Profile], max_depth: Option<usize>) -> Vec<u8> {
    let mut tables = Tables {
        streams,
        code: Code::new(streams, max_depth),
        strings: Strings::new(),
        attributes: Interner::default(),
        stacks: Interner::default(),
        spans: Interner::default(),
    };
    let mut processes = BTreeMap::<_, Vec<(usize, &Entry)>>::new();
    for (stream, profile) in streams.iter().enumerate() {
        for entry in &profile.entries {
            let Labels { recording, thread, .. } = profile.labels(entry);
            let Thread { pid, process, executable, container, .. } = thread;
            let deployment: Vec<_> = thread.deployment().collect();
            let key = (pid, process, executable, container, deployment, recording);
            processes.entry(key).or_default().push((stream, entry));
        }
    }
    let resource_profiles = processes.values().map(|entries| tables.process(entries)).collect();
    otlp::ProfilesData { resource_profiles, dictionary: Some(tables.finish()) }.encode_to_vec()
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Attribute {
    Text(String),
    Number(u32),
}

impl From<&str> for Attribute {
    fn from(text: &str) -> Self {
        Self::Text(printable(text).into_owned())
    }
}

impl From<Attribute> for AnyValue {
    fn from(attribute: Attribute) -> Self {
        let value = match attribute {
            Attribute::Text(text) => Value::StringValue(text),
            Attribute::Number(number) => Value::IntValue(number.into()),
        };
        Self { value: Some(value) }
    }
}

/// The dictionary, as it is built. Each of its tables starts with an entry that means "none".
struct Tables<'a> {
    streams: &'a [Profile],
    code: Code<'a>,
    strings: Strings,
    attributes: Interner<(&'a str, Attribute)>,
    stacks: Interner<Rc<[i32]>>,
    spans: Interner<SpanIds>,
}

fn index(position: u32) -> i32 {
    position as i32 + 1
}

fn table<T: Default>(entries: impl IntoIterator<Item = T>) -> Vec<T> {
    std::iter::once(T::default()).chain(entries).collect()
}

impl<'a> Tables<'a> {
    fn string(&mut self, text: &str) -> i32 {
        self.strings.add(text) as i32
    }

    fn attribute(&mut self, key: &'a str, value: impl Into<Attribute>) -> i32 {
        index(self.attributes.intern((key, value.into())))
    }

    fn value_type(&mut self, (kind, unit): (&str, &str)) -> otlp::ValueType {
        otlp::ValueType { type_strindex: self.string(kind), unit_strindex: self.string(unit) }
    }

    /// `entries` are those of one process, each after its stream, in the order of the streams.
    fn process(&mut self, entries: &[(usize, &Entry)]) -> otlp::ResourceProfiles {
        let profiles = entries.chunk_by(|a, b| a.0 == b.0).map(|it| self.profile(it)).collect();
        let (name, version) = ("stackpulse".into(), env!("CARGO_PKG_VERSION").into());
        let scope = Some(InstrumentationScope { name, version, ..InstrumentationScope::default() });
        let (stream, entry) = entries[0];
        otlp::ResourceProfiles {
            resource: Some(resource(self.streams[stream].labels(entry))),
            scope_profiles: vec![otlp::ScopeProfiles { scope, profiles, ..Default::default() }],
            ..Default::default()
        }
    }

    /// `entries` are all of one stream.
    fn profile(&mut self, entries: &[(usize, &Entry)]) -> otlp::Profile {
        let Profile { measure, facts, .. } = &self.streams[entries[0].0];
        // Backends know a CPU profile as samples counted, with a period in CPU time.
        let counts = measure.counts_samples();
        let samples = entries.iter().map(|&(stream, entry)| {
            let path = self.code.path(stream, entry.context.stack).map(index).collect();
            let weight = entry.total.weight;
            let span = SpanIds::of(self.streams[stream].labels(entry).own);
            otlp::Sample {
                link_index: span.map_or(0, |span| index(self.spans.intern(span))),
                stack_index: index(self.stacks.intern(path)),
                attribute_indices: self.sample_attributes(stream, entry),
                values: vec![signed(if counts { measure.count(weight) } else { weight })],
                ..otlp::Sample::default()
            }
        });
        let samples = samples.collect();
        let sample_type = if counts { ("samples", "count") } else { value_type(measure) };
        otlp::Profile {
            samples,
            sample_type: Some(self.value_type(sample_type)),
            period_type: Some(self.value_type(value_type(measure))),
            period: signed(measure.period),
            time_unix_nano: facts.start_unix_ns,
            duration_nano: facts.duration_ns,
            ..otlp::Profile::default()
        }
    }

    /// Keys must be distinct, so a label replaces a fact of the thread that has its key.
    fn sample_attributes(&mut self, stream: usize, entry: &Entry) -> Vec<i32> {
        let profile = &self.streams[stream];
        let Labels { own, thread, .. } = profile.labels(entry);
        let state = profile.measure.has_waits().then(|| entry.context.state.name());
        let facts =
            [("thread.id", Attribute::Number(thread.tid)), ("thread.name", (*thread.name).into())];
        let facts = facts.into_iter().filter(|_| thread.tid != 0 || !thread.name.is_empty());
        let facts = facts.filter(|&(key, _)| key != "thread.id" || !thread.is_for_tasks());
        let facts = facts.chain(state.map(|state| ("thread.state", state.into())));
        let is_linked = SpanIds::of(own).is_some();
        let labels = own
            .pairs()
            .iter()
            .filter(|(key, _)| !(is_linked && SpanIds::is_key(key)))
            .map(|(key, value)| (&**key, (**value).into()));
        let all = facts.filter(|(key, _)| own.get(key).is_none()).chain(labels);
        all.map(|(key, value)| self.attribute(key, value)).collect()
    }

    fn finish(mut self) -> otlp::ProfilesDictionary {
        let types = frame_type::of_locations(&self.code, self.streams);
        let images = take(&mut self.code.images).into_iter();
        let mapping_table = table(images.map(|(image, memory_limit)| {
            otlp::Mapping {
                memory_limit,
                filename_strindex: self.string(&image.path),
                attribute_indices: (image.build_id.iter())
                    .map(|id| self.attribute("process.executable.build_id.gnu", &*id.to_string()))
                    .collect(),
                ..otlp::Mapping::default()
            }
        }));
        let locations = take(&mut self.code.locations).into_iter().zip(types);
        let location_table = table(locations.map(|(location, frame_type)| {
            let frame_type = frame_type.map(|name| self.attribute("profile.frame.type", name));
            let lines = location.lines.into_iter().map(|(function, number)| otlp::Line {
                function_index: index(function),
                line: number.into(),
                column: 0,
            });
            otlp::Location {
                mapping_index: location.image.map_or(0, index),
                address: location.address,
                lines: lines.collect(),
                attribute_indices: frame_type.into_iter().collect(),
            }
        }));
        let functions = take(&mut self.code.functions).into_iter();
        let function_table = table(functions.map(|function| otlp::Function {
            name_strindex: self.string(function.name),
            system_name_strindex: self.string(function.linkage_name),
            filename_strindex: self.string(function.file),
            start_line: function.start_line.into(),
        }));
        let stacks = self.stacks.into_vec().into_iter();
        let stack_table = table(stacks.map(|path| otlp::Stack { location_indices: path.to_vec() }));
        let attributes = self.attributes.into_vec().into_iter();
        let attribute_table = table(attributes.map(|(key, value)| otlp::KeyValueAndUnit {
            key_strindex: self.strings.add(key) as i32,
            value: Some(value.into()),
            unit_strindex: 0,
        }));
        let link =
            |SpanIds { trace, span }| otlp::Link { trace_id: trace.into(), span_id: span.into() };
        otlp::ProfilesDictionary {
            mapping_table,
            location_table,
            function_table,
            link_table: table(self.spans.into_vec().into_iter().map(link)),
            string_table: self.strings.into_vec(),
            attribute_table,
            stack_table,
        }
    }
}

/// A workload has none, since its kind is unknown.
/// <https://opentelemetry.io/docs/specs/semconv/resource/k8s/>
fn conventional_key<'a>(key: &'a str, thread: &Thread) -> &'a str {
    match key {
        Thread::NAMESPACE => "k8s.namespace.name",
        Thread::POD => "k8s.pod.name",
        Thread::CONTAINER_NAME if thread.labels.get(Thread::POD).is_some() => "k8s.container.name",
        Thread::CONTAINER_NAME => "container.name",
        other => other,
    }
}

fn resource(labels @ Labels { thread, .. }: Labels<'_>) -> Resource {
    let texts = [
        ("service.name", labels.service()),
        ("host.name", labels.host()),
        ("process.executable.path", &thread.executable),
        ("container.id", &thread.container),
    ];
    let deployment =
        labels.of_deployment().map(|(key, text)| (conventional_key(key, thread), text));
    let texts =
        deployment.chain(labels.of_user()).chain(texts).filter(|(_, text)| !text.is_empty());
    let mut attributes: BTreeMap<_, _> = texts.map(|(key, text)| (key, text.into())).collect();
    attributes.extend((thread.pid != 0).then_some(("process.pid", Attribute::Number(thread.pid))));
    let attributes = attributes.into_iter().map(|(key, value)| KeyValue {
        key: key.into(),
        value: Some(value.into()),
        key_strindex: 0,
    });
    Resource { attributes: attributes.collect(), ..Resource::default() }
}
