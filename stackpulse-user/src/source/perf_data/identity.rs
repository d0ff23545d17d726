//! An id that each import of one perf.data gets, whatever its name and whichever events are read.

use crate::model::RecordingId;

/// FNV-1a, which unlike the standard hasher stays the same from release to release:
/// <https://datatracker.ietf.org/doc/html/draft-eastlake-fnv#section-5>.
const OFFSET_BASIS: u128 = 0x6c62_272e_07bb_0142_62b8_2175_6295_c58d;
const PRIME: u128 = 1 << 88 | 0x13b;

/// A hash of the kernel's ids for the events, and of its records up to the first sample.
pub struct Identity {
    hash: u128,
    is_whole: bool,
}

impl Identity {
    pub fn new(mut event_ids: Vec<u64>) -> Self {
        let mut identity = Self { hash: OFFSET_BASIS, is_whole: false };
        event_ids.sort_unstable();
        identity.add(bytemuck::cast_slice(&event_ids), false);
        identity
    }

    #[inline]
    pub fn add(&mut self, record: &[u8], is_sample: bool) {
        if !self.is_whole {
            let mix = |hash: u128, &byte: &u8| (hash ^ u128::from(byte)).wrapping_mul(PRIME);
            (self.hash, self.is_whole) = (record.iter().fold(self.hash, mix), is_sample);
        }
    }

    pub fn id(&self) -> RecordingId {
        RecordingId(self.hash)
    }
}
