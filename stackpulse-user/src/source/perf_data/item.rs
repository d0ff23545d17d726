//! What a perf.data yields.

use super::sample::Sample;
use crate::model::{Event, Region};

#[expect(clippy::large_enum_variant, reason = "one exists at a time")]
pub enum Item<'a> {
    Sample(Sample<'a>),
    Event(Event),
    /// A mapping that holds no code, from `perf record --data`.
    Data {
        pid: u32,
        region: Region,
    },
    Other,
}
