//! What the parsers of perf maps and jitdumps yield. It borrows their input, since most records are of
//! code that no sample hits.

use std::ops::Range;
use std::sync::Arc;

/// Longer names are cut.
const MAX_NAME: usize = 1024;

/// The next part of a file.
pub enum Item<'a> {
    Record(Record<'a>),
    Malformed,
    /// It says nothing of any address by itself.
    Other,
}

pub struct Record<'a> {
    /// Never empty.
    pub range: Range<u64>,
    /// On the runtime's clock, which need not be ours.
    pub time_ns: Option<u64>,
    pub kind: Kind<'a>,
}

pub enum Kind<'a> {
    /// `lines` is a jitdump's table, not yet parsed.
    Load {
        name: &'a [u8],
        lines: Option<Vec<u8>>,
        eh_frame: Option<Box<[u8]>>,
    },
    MoveFrom(u64),
}

impl Record<'_> {
    /// Where the code was, if it has moved.
    pub fn vacated(&self) -> Option<Range<u64>> {
        let Kind::MoveFrom(from) = self.kind else { return None };
        Some(from..from.checked_add(self.range.end - self.range.start)?)
    }

    /// The addresses that hold something else from now on.
    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> + use<> {
        self.vacated().into_iter().chain([self.range.clone()])
    }
}

/// A name that a target chose.
pub fn text(bytes: &[u8]) -> Arc<str> {
    String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_NAME)]).into()
}
