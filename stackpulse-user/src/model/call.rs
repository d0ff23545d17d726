//! The calls of a timed function, within which other samples may lie.

use std::ops::Range;

/// The label of a sample within a timed call, and of that call's own.
pub const CALL_LABEL: &str = "call";

/// What makes a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Runner {
    Thread(u32),
    Goroutine { pid: u32, address: u64 },
}

/// Times are on the source's clock.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CallEvent {
    /// A call that holds no sample may be left out.
    Ended(Runner, Range<u64>),
    /// All others that began before `time_ns` have been told of.
    InProgress { time_ns: u64, starts_ns: Vec<(Runner, u64)> },
}
