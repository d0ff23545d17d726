//! Weights as pprof and OTLP hold them.

use crate::model::Stream;

/// The type and the unit. Both formats call every unit but time and size `count`.
pub fn value_type(stream: &Stream) -> (&str, &str) {
    let kind = if stream.name == "off-cpu" { "off_cpu" } else { &stream.name };
    (kind, if stream.is_time() || is_size(stream) { &stream.unit } else { "count" })
}

pub fn is_size(stream: &Stream) -> bool {
    stream.unit == "bytes"
}

/// Protocol buffers hold counts as signed numbers.
pub fn signed(value: u64) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}
