//! How many mapped files we keep open, and which are opened as soon as they are mapped.
//!
//! A file that is opened at once is ours even if it is deleted, or its process exits, before a sample
//! needs it. But to open and parse it costs as much as the `dlopen` did, and most are never sampled.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use crate::model::Region;
use crate::sys::limits::FileLimit;
use crate::sys::worker::Pending;

const MAX_OPEN: usize = 8192;
/// How many new files a thread has opened at once, and how many more after each sweep.
const BURST: u32 = 256;
const PER_SWEEP: u32 = 64;
/// A file with this much code is always opened. It may be a runtime, which BPF must know of in time.
const LARGE: u64 = 1 << 20;
/// How long samples wait for others to let go of descriptors.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct FileQuota {
    descriptors: usize,
    /// By thread, how much of its burst is used.
    used: FxHashMap<u32, u32>,
    crowded_since: Option<Instant>,
}

impl FileQuota {
    pub fn new() -> Self {
        Self { descriptors: FileLimit::current(), used: FxHashMap::default(), crowded_since: None }
    }

    /// Each may also have a debug file. The other half is for CPUs, processes and sockets.
    pub fn capacity(&self) -> usize {
        (self.descriptors / 4).clamp(8, MAX_OPEN)
    }

    /// Whether a file that `tid` has mapped is opened now, besides those that are `open`.
    pub fn admits(&mut self, tid: u32, region: &Region, open: usize) -> bool {
        if region.size() >= LARGE {
            return !self.is_crowded();
        }
        let has_room = open < self.capacity() && !self.is_crowded();
        let used = self.used.entry(tid).or_default();
        let is_admitted = has_room && *used < BURST;
        *used += u32::from(is_admitted);
        is_admitted
    }

    /// A file that we have closed stays open until its frames are named.
    pub fn wait_for_room(&mut self) -> Result<(), Pending> {
        if !self.is_crowded() {
            self.crowded_since = None;
        } else if self.crowded_since.get_or_insert_with(Instant::now).elapsed() < PATIENCE {
            return Err(Pending);
        }
        Ok(())
    }

    fn is_crowded(&self) -> bool {
        crate::elf::open_files() >= self.descriptors / 8 * 5
    }

    pub fn sweep(&mut self) {
        self.used.retain(|_, used| {
            *used = used.saturating_sub(PER_SWEEP);
            *used > 0
        });
    }
}
