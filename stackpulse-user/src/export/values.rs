//! Weights as pprof and OTLP hold them.

use crate::model::Stream;

/// The type and the unit. Both formats call every unit but time and size `count`.
pub fn value_type(stream: &Stream) -> (&str, &str) {
    let kind = match (heap_types(stream), &*stream.name) {
        (Some([objects, space]), _) => {
            if is_size(stream) {
                space
            } else {
                objects
            }
        }
        (None, "off-cpu") => "off_cpu",
        (None, name) => name,
    };
    (kind, if stream.is_time() || is_size(stream) { &stream.unit } else { "count" })
}

/// The types of a heap's objects and bytes, by which pprof and Pyroscope know its profile:
/// <https://github.com/golang/go/blob/go1.26.0/src/runtime/pprof/protomem.go>.
pub fn heap_types(stream: &Stream) -> Option<[&'static str; 2]> {
    match &*stream.name {
        _ if !stream.has_objects() && stream.unit != Stream::OBJECTS => None,
        Stream::ALLOCATED => Some(["alloc_objects", "alloc_space"]),
        Stream::LIVE => Some(["inuse_objects", "inuse_space"]),
        _ => None,
    }
}

pub fn is_size(stream: &Stream) -> bool {
    stream.unit == "bytes"
}

/// Protocol buffers hold counts as signed numbers.
pub fn signed(value: u64) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}
