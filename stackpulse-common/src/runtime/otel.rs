//! OpenTelemetry's thread context: a thread-local pointer to a record of the active span.
//!
//! A [`chunk::SPAN`](crate::record::chunk::SPAN) holds a copy of that record:
//! <https://github.com/open-telemetry/opentelemetry-specification/blob/main/oteps/profiles/4947-thread-ctx.md>.

use bytemuck::{Pod, Zeroable};

/// So many bytes of attributes are copied. With the head, that is the 640 that publishers are advised.
pub const MAX_ATTRIBUTES: usize = 612;

/// Is followed by the attributes, each a byte for its key, one for its length, and its text.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct SpanHead {
    /// Zeros if no span is active.
    pub trace_id: [u8; 16],
    /// Likewise.
    pub span_id: [u8; 8],
    /// Anything but 1 means that the record must not be read.
    pub valid: u8,
    /// W3C's trace flags.
    pub flags: u8,
    /// In bytes.
    pub attributes_len: u16,
}
