//! The one bound on a recorder's memory.
//!
//! It is held against what the kernel counts for us, so no cache and no fragmentation escapes it. Each
//! cache that samples fill has a [`share`]. What a target's files make large is read only if [`grants`]
//! finds room. The recording empties the caches if the whole still nears the limit.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::procfs;

const UNLIMITED: usize = usize::MAX;

/// Memory belongs to the process, and an old recording's caches outlast the start of its successor.
static LIMIT: AtomicUsize = AtomicUsize::new(UNLIMITED);
static SHORTAGES: [AtomicU64; Use::ALL.len()] = [const { AtomicU64::new(0) }; Use::ALL.len()];

/// What memory is wanted for, in the order in which it is given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// DWARF.
    Lines,
    /// What perf maps, jitdumps and the GDB JIT interface tell.
    JitNames,
    /// All that can be read again.
    Caches,
    /// A file's large tables of symbols or of unwind rules.
    Tables,
}

impl Use {
    pub const ALL: [Self; 4] = [Self::Lines, Self::JitNames, Self::Caches, Self::Tables];

    pub fn name(self) -> &'static str {
        match self {
            Self::Lines => "lines",
            Self::JitNames => "jit-names",
            Self::Caches => "caches",
            Self::Tables => "tables",
        }
    }

    /// How much may be in use in all, with this.
    pub fn ceiling(self, limit: usize) -> usize {
        let percent = match self {
            Self::Lines => 70,
            Self::JitNames => 80,
            Self::Caches => 90,
            Self::Tables => 95,
        };
        limit / 100 * percent
    }

    /// How often it was given up.
    pub fn shortages(self) -> u64 {
        SHORTAGES[self as usize].load(Relaxed)
    }

    pub fn count_shortage(self) {
        SHORTAGES[self as usize].fetch_add(1, Relaxed);
    }
}

pub fn set_limit(bytes: usize) {
    LIMIT.store(bytes, Relaxed);
}

pub fn limit() -> Option<usize> {
    Some(LIMIT.load(Relaxed)).filter(|&limit| limit != UNLIMITED)
}

/// One part in `parts` of the limit.
#[inline]
pub fn share(parts: usize) -> usize {
    LIMIT.load(Relaxed) / parts
}

/// Our resident memory, without the pages of files and those that we share with the kernel:
/// <https://man7.org/linux/man-pages/man5/proc_pid_statm.5.html>. Workers have the same.
pub fn used() -> usize {
    let text = procfs::text("/proc/self/statm").unwrap_or_default();
    let mut pages = text.split(' ').skip(1).map(|count| count.parse::<usize>().unwrap_or(0));
    let (resident, shared) = pages.next().zip(pages.next()).unwrap_or_default();
    resident.saturating_sub(shared) * rustix::param::page_size()
}

/// Whether `bytes` more may be taken now. It asks the kernel, so it is for large amounts.
pub fn grants(wanted: Use, bytes: usize) -> bool {
    let fits = limit().is_none_or(|limit| used().saturating_add(bytes) <= wanted.ceiling(limit));
    if !fits {
        wanted.count_shortage();
    }
    fits
}
