//! The process context: a header in a mapping with a known name, which points to a protocol buffer.
//! <https://github.com/open-telemetry/opentelemetry-specification/blob/main/oteps/profiles/4719-process-ctx.md>

use std::sync::Arc;

use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};
use opentelemetry_proto::tonic::resource::v1::Resource;
use prost::Message;

use crate::elf::number;
use crate::model::LabelSet;
use crate::runtime::target::Target;

const SIGNATURE: &[u8] = b"OTEL_CTX";
const VERSION: u64 = 2;
const HEADER_LEN: usize = 32;
const MAX_PAYLOAD: u64 = 256 << 10;
const ATTEMPTS: usize = 3;
/// Backends limit the labels of a series: Pyroscope to 30.
const MAX_ATTRIBUTES: usize = 12;
const MAX_TEXT: usize = 256;
/// We know these ourselves, or they tell no deployment from another. And a command line can hold secrets.
const LEFT_OUT: [&str; 4] = ["process.", "host.", "os.", "telemetry."];
/// The values of `threadlocal.schema_version` whose records we can read.
const SCHEMAS: [&str; 2] = ["tlsdesc_v1_dev", "tls_v1"];

#[derive(Message)]
struct Payload {
    #[prost(message, optional, tag = "1")]
    resource: Option<Resource>,
    #[prost(message, repeated, tag = "2")]
    attributes: Vec<KeyValue>,
}

#[derive(Debug, Default)]
pub struct ProcessContext {
    /// Of the header.
    pub address: u64,
    pub resource: LabelSet,
    /// Those of the threads' attributes, by their indices.
    pub keys: Vec<Arc<str>>,
}

impl ProcessContext {
    /// It is sought among the mappings, unless it is still at the `known` address.
    pub fn read(target: &dyn Target, known: Option<u64>) -> Option<Self> {
        let at = |address: u64| (0..ATTEMPTS).find_map(|_| Self::read_at(target, address));
        known.and_then(at).or_else(|| at(target.process_context()?))
    }

    fn read_at(target: &dyn Target, address: u64) -> Option<Self> {
        let header = target.read(address, HEADER_LEN);
        let len = number(&header, 12, 4).filter(|&len| len <= MAX_PAYLOAD)? as usize;
        // The time is 0 during an update, and another one after it.
        if !header.starts_with(SIGNATURE)
            || number(&header, 8, 4)? != VERSION
            || number(&header, 16, 8)? == 0
        {
            return None;
        }
        let bytes = target.read(number(&header, 24, 8)?, len);
        if bytes.len() != len || target.read(address, HEADER_LEN) != header {
            return None;
        }
        let Payload { resource, attributes } = Payload::decode(&*bytes).ok()?;
        Some(Self {
            address,
            resource: labels(&resource.unwrap_or_default().attributes),
            keys: keys(&attributes),
        })
    }
}

fn text(value: &AnyValue) -> Option<String> {
    match value.value.as_ref()? {
        Value::StringValue(text) => Some(text[..text.floor_char_boundary(MAX_TEXT)].into()),
        Value::IntValue(number) => Some(number.to_string()),
        Value::DoubleValue(number) => Some(number.to_string()),
        Value::BoolValue(truth) => Some(truth.to_string()),
        _ => None,
    }
}

fn labels(attributes: &[KeyValue]) -> LabelSet {
    let is_kept = |key: &str| {
        (1..=MAX_TEXT).contains(&key.len()) && !LEFT_OUT.iter().any(|it| key.starts_with(it))
    };
    let kept = attributes.iter().filter(|it| is_kept(&it.key));
    let mut labels: Vec<_> =
        kept.filter_map(|it| Some((&*it.key, text(it.value.as_ref()?)?))).collect();
    labels.sort_by_key(|(key, _)| (!key.starts_with("service."), !key.starts_with("deployment.")));
    labels.into_iter().take(MAX_ATTRIBUTES).collect()
}

fn keys(attributes: &[KeyValue]) -> Vec<Arc<str>> {
    let get = |key: &str| attributes.iter().find(|it| it.key == key)?.value.as_ref();
    let is_known =
        get("threadlocal.schema_version").and_then(text).is_none_or(|it| SCHEMAS.contains(&&*it));
    match get("threadlocal.attribute_key_map").and_then(|it| it.value.as_ref()) {
        Some(Value::ArrayValue(keys)) if is_known => {
            keys.values.iter().take(256).map(|key| text(key).unwrap_or_default().into()).collect()
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use opentelemetry_proto::tonic::common::v1::ArrayValue;

    use super::*;
    use crate::runtime::target::FakeTarget;

    const ADDRESS: u64 = 0x7000;

    fn published(time: u64) -> Vec<u8> {
        let any = |value| AnyValue { value: Some(value) };
        let pair = |key: &str, value| KeyValue {
            key: key.into(),
            value: Some(any(value)),
            key_strindex: 0,
        };
        let string = |text: &str| Value::StringValue(text.into());
        let mut attributes: Vec<_> =
            (0..20).map(|it| pair(&format!("a{it}"), Value::IntValue(it))).collect();
        attributes.insert(0, pair("process.command_line", string("--password=1")));
        attributes.push(pair("service.name", string("shop")));
        let keys = Value::ArrayValue(ArrayValue { values: vec![any(string("route"))] });
        let resource = Some(Resource { attributes, ..Resource::default() });
        let payload =
            Payload { resource, attributes: vec![pair("threadlocal.attribute_key_map", keys)] }
                .encode_to_vec();
        let words = [VERSION | (payload.len() as u64) << 32, time, ADDRESS + HEADER_LEN as u64];
        [SIGNATURE, bytemuck::cast_slice(&words), &payload].concat()
    }

    fn read(bytes: Vec<u8>) -> Option<ProcessContext> {
        ProcessContext::read(&FakeTarget(vec![(ADDRESS, bytes)]), Some(ADDRESS))
    }

    #[test]
    fn a_context_is_bounded_has_no_arguments_and_is_not_read_during_an_update() {
        let ProcessContext { resource, keys, .. } = read(published(1)).unwrap();
        assert_eq!((resource.get("service.name"), resource.get("a1")), (Some("shop"), Some("1")));
        assert_eq!(
            (resource.pairs().len(), resource.get("process.command_line")),
            (MAX_ATTRIBUTES, None)
        );
        assert_eq!(keys, ["route".into()]);
        assert!(read(published(0)).is_none());
    }

    #[test]
    fn a_damaged_context_stays_within_the_bounds() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut bytes = published(1);
            let at = rng.usize(..bytes.len());
            bytes[at] = rng.u8(..);
            assert!(read(bytes).is_none_or(|it| it.resource.pairs().len() <= MAX_ATTRIBUTES));
        }
    }
}
