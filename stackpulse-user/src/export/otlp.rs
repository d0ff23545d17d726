//! OpenTelemetry profiles, as of version 1.10 of the protocol.

use std::collections::BTreeMap;

use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue};
use opentelemetry_proto::tonic::profiles::v1development as otlp;
use opentelemetry_proto::tonic::resource::v1::Resource;
use prost::Message;

use super::strings::Strings;
use super::{signed, value_type};
use crate::model::{Thread, printable};
use crate::profile::{Entry, Interner, Kind, Labels, Profile};

/// The body of an `ExportProfilesServiceRequest`, with a resource for each process. `ProfilesData`
/// has the same fields.
pub fn encode(profile: &Profile) -> Vec<u8> {
    let mut tables = Tables {
        profile,
        strings: Strings::new(),
        attributes: Interner::default(),
        stacks: Interner::default(),
    };
    let mut processes = BTreeMap::<_, Vec<&Entry>>::new();
    for entry in &profile.entries {
        let Thread { pid, process, executable, container, .. } = profile.thread(entry);
        processes
            .entry((pid, process, executable, container, entry.context.recording_labels))
            .or_default()
            .push(entry);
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

/// The dictionary in the making. Each of its tables starts with an entry that means "none".
struct Tables<'a> {
    profile: &'a Profile,
    strings: Strings,
    attributes: Interner<(&'static str, Attribute)>,
    stacks: Interner<u32>,
}

fn index(position: u32) -> i32 {
    position as i32 + 1
}

fn table<T: Default>(entries: impl IntoIterator<Item = T>) -> Vec<T> {
    std::iter::once(T::default()).chain(entries).collect()
}

impl Tables<'_> {
    fn string(&mut self, text: &str) -> i32 {
        self.strings.add(text) as i32
    }

    fn attribute(&mut self, key: &'static str, value: impl Into<Attribute>) -> i32 {
        index(self.attributes.intern((key, value.into())))
    }

    fn value_type(&mut self, (kind, unit): (&str, &str)) -> otlp::ValueType {
        otlp::ValueType { type_strindex: self.string(kind), unit_strindex: self.string(unit) }
    }

    fn process(&mut self, entries: &[&Entry]) -> otlp::ResourceProfiles {
        let Profile { measure, facts, .. } = self.profile;
        // Backends know a CPU profile as samples counted, with a period in CPU time.
        let counts = measure.counts_samples();
        let samples = entries.iter().map(|entry| {
            let (thread, weight) = (self.profile.thread(entry), entry.total.weight);
            let mut attribute_indices = vec![
                self.attribute("thread.id", Attribute::Number(thread.tid)),
                self.attribute("thread.name", &*thread.name),
            ];
            if !counts {
                attribute_indices.push(self.attribute("thread.state", entry.context.state.name()));
            }
            otlp::Sample {
                stack_index: index(self.stacks.intern(entry.context.stack)),
                attribute_indices,
                values: vec![signed(if counts { measure.count(weight) } else { weight })],
                ..otlp::Sample::default()
            }
        });
        let samples = samples.collect();
        let sample_type = if counts { ("samples", "count") } else { value_type(measure) };
        let profile = otlp::Profile {
            samples,
            sample_type: Some(self.value_type(sample_type)),
            period_type: Some(self.value_type(value_type(measure))),
            period: signed(measure.period),
            time_unix_nano: facts.start_unix_ns,
            duration_nano: facts.duration_ns,
            ..otlp::Profile::default()
        };
        let (name, version) = ("stackpulse".into(), env!("CARGO_PKG_VERSION").into());
        let scope = Some(InstrumentationScope { name, version, ..InstrumentationScope::default() });
        otlp::ResourceProfiles {
            resource: Some(self.resource(entries[0])),
            scope_profiles: vec![otlp::ScopeProfiles {
                scope,
                profiles: vec![profile],
                ..Default::default()
            }],
            ..Default::default()
        }
    }

    fn resource(&self, entry: &Entry) -> Resource {
        let labels @ Labels { thread, .. } = self.profile.labels(entry);
        let texts = [
            ("service.name", labels.service()),
            ("host.name", labels.host()),
            ("process.executable.path", &thread.executable),
            ("container.id", &thread.container),
        ];
        let texts = labels.of_user().chain(texts).filter(|(_, text)| !text.is_empty());
        let mut attributes: BTreeMap<_, _> = texts.map(|(key, text)| (key, text.into())).collect();
        attributes.insert("process.pid", Attribute::Number(thread.pid));
        let attributes = attributes.into_iter().map(|(key, value)| KeyValue {
            key: key.into(),
            value: Some(value.into()),
            key_strindex: 0,
        });
        Resource { attributes: attributes.collect(), ..Resource::default() }
    }

    fn finish(mut self) -> otlp::ProfilesDictionary {
        let profile = self.profile;
        let images = profile.images.iter().zip(profile.image_limits());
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

        let mut functions = Interner::default();
        let location_table = table(profile.locations.iter().map(|location| {
            let frame_type = match profile.function(&location.lines[0]).kind {
                Kind::Native => Some(self.attribute("profile.frame.type", "native")),
                Kind::Kernel => Some(self.attribute("profile.frame.type", "kernel")),
                _ => None,
            };
            let lines = location.lines.iter().rev().map(|line| {
                let name = self.string(&profile.function(line).name);
                let file = self.string(line.file.as_deref().unwrap_or_default());
                let function_index = index(functions.intern((name, file)));
                otlp::Line { function_index, line: line.number.into(), column: 0 }
            });
            otlp::Location {
                mapping_index: location.image.map_or(0, index),
                address: location.address,
                lines: lines.collect(),
                attribute_indices: frame_type.into_iter().collect(),
            }
        }));
        let function_table = table(functions.iter().map(|&(name_strindex, filename_strindex)| {
            otlp::Function { name_strindex, filename_strindex, ..otlp::Function::default() }
        }));
        let stack_table = table(self.stacks.iter().map(|&stack| otlp::Stack {
            location_indices: profile.stacks.path(stack).map(index).collect(),
        }));
        let attributes = self.attributes.into_vec().into_iter();
        let attribute_table = table(attributes.map(|(key, value)| otlp::KeyValueAndUnit {
            key_strindex: self.strings.add(key) as i32,
            value: Some(value.into()),
            unit_strindex: 0,
        }));
        otlp::ProfilesDictionary {
            mapping_table,
            location_table,
            function_table,
            link_table: table([]),
            string_table: self.strings.into_vec(),
            attribute_table,
            stack_table,
        }
    }
}
