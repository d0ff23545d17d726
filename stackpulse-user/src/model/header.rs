//! What is known about a recording before its first sample.

use std::fmt;
use std::hash::{BuildHasher, RandomState};

use super::coded::coded_enum;
use super::ids::StreamId;
use super::stream::Stream;

coded_enum! {
    /// The architecture of the recorded host.
    Arch("arch") {
        X86_64 = 0, "x86_64";
        Aarch64 = 1, "aarch64";
    }
}

impl Arch {
    #[cfg(target_arch = "x86_64")]
    pub const HOST: Self = Self::X86_64;
    #[cfg(target_arch = "aarch64")]
    pub const HOST: Self = Self::Aarch64;
}

/// Spools with one id hold the same samples, as a spool and its copy with better names do, or
/// other events of one perf.data. It displays as 32 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RecordingId(pub u128);

impl RecordingId {
    pub fn random() -> Self {
        // The standard hasher has 128 bits of key from the kernel, and another key each time.
        let keys = RandomState::new();
        Self(u128::from(keys.hash_one(0)) << 64 | u128::from(keys.hash_one(1)))
    }
}

impl fmt::Display for RecordingId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub id: RecordingId,
    pub arch: Arch,
    /// The wall clock, in nanoseconds since 1970, at sample time 0.
    pub start_unix_ns: u64,
    /// By [`StreamId`]. Never empty.
    pub streams: Vec<Stream>,
    /// Facts about the whole recording: `host`, `kernel`, `target`, `version`.
    pub labels: Vec<(String, String)>,
}

impl Header {
    /// Starts the key of a label that the user chose.
    pub const USER_LABEL: &str = "label.";
    /// The key of a label that an import has if perf recorded what ran already.
    pub const ATTACHED: &str = "attached";

    pub fn stream_named(&self, name: &str) -> Option<StreamId> {
        self.streams.iter().position(|it| it.name == name).map(|index| StreamId(index as u16))
    }
}
