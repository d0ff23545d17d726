//! Where the parsers of perf maps and jitdumps put their results.

use std::collections::VecDeque;

use super::index::Change;

/// What a format makes of a file's bytes.
pub struct Output<'a> {
    pub changes: &'a mut VecDeque<Change>,
    /// When the bytes were not yet there, and when they were.
    pub written: (u64, u64),
    /// Counts malformed records.
    pub skipped: &'a mut u64,
}
