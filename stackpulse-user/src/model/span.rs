//! The span of a trace in which a sample was taken. Two of the sample's labels hold its ids, in hex.

use std::fmt::Write;

use super::label::LabelSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SpanIds {
    pub trace: [u8; 16],
    pub span: [u8; 8],
}

impl SpanIds {
    pub const TRACE: &str = "trace_id";
    pub const SPAN: &str = "span_id";

    pub fn is_key(key: &str) -> bool {
        key == Self::TRACE || key == Self::SPAN
    }

    pub fn of(labels: &LabelSet) -> Option<Self> {
        let number = |key: &str, digits: usize| {
            let is_id =
                |it: &&str| it.len() == digits && it.bytes().all(|byte| byte.is_ascii_hexdigit());
            u128::from_str_radix(labels.get(key).filter(is_id)?, 16).ok().filter(|&id| id != 0)
        };
        let (trace, span) = (number(Self::TRACE, 32)?, number(Self::SPAN, 16)? as u64);
        Some(Self { trace: trace.to_be_bytes(), span: span.to_be_bytes() })
    }

    pub fn labels(self) -> [(&'static str, String); 2] {
        let hex = |bytes: &[u8]| {
            let mut text = String::with_capacity(2 * bytes.len());
            bytes.iter().for_each(|byte| _ = write!(text, "{byte:02x}"));
            text
        };
        [(Self::TRACE, hex(&self.trace)), (Self::SPAN, hex(&self.span))]
    }
}
