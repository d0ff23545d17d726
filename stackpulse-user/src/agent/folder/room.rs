//! The room that the disk has for the history, which may be less than the retention allows.
//!
//! When our own spools have used it up, the oldest make way for new ones. When somebody else has,
//! deleting them would only feed that writer, so most of the history is never given up.

use serde::{Deserialize, Serialize};

use super::claim::read_state;
use super::retention::{MIN_BYTES, SHARES};
use crate::sys::dir::Dir;

/// It is remembered, or else each restart beside such a writer would give up more.
pub const FILE: &str = ".room";
/// Far more than a second's samples take.
const MAX_MARGIN: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
pub struct Room {
    /// What the spools took and what was free, when that was last measured.
    bytes: u64,
    /// Spools are making way. To measure now would lower the floor with each that is deleted.
    is_tight: bool,
}

impl Room {
    pub fn new(held: u64, free: u64) -> Self {
        Self { bytes: held.saturating_add(free), is_tight: false }
    }

    /// What an earlier run has found holds while the history is still about that large.
    pub fn resume(dir: &Dir, held: u64, free: u64) -> Self {
        let text = read_state(dir, FILE).ok().flatten().unwrap_or_default();
        let earlier = serde_json::from_str(&text).ok().filter(|it: &Self| held >= it.bytes / 2);
        let mut room = earlier.unwrap_or(Self::new(held, free));
        room.measure(held, free);
        room
    }

    pub fn bytes(&self) -> u64 {
        self.bytes.max(MIN_BYTES)
    }

    pub fn measure(&mut self, held: u64, free: u64) {
        if !self.is_tight || free >= self.bytes / 2 {
            *self = Self::new(held, free);
        }
    }

    /// The size to which the spools must shrink, if they must and may.
    pub fn limit(&mut self, held: u64, free: u64) -> Option<u64> {
        let missing = (self.bytes / SHARES).min(MAX_MARGIN).saturating_sub(free);
        self.shrink(held, held.saturating_sub(missing))
    }

    /// The same after a write has found no room.
    pub fn limit_after_failure(&mut self, held: u64) -> Option<u64> {
        self.shrink(held, 0)
    }

    fn shrink(&mut self, held: u64, wanted: u64) -> Option<u64> {
        let limit = wanted.max(self.bytes() / 4 * 3);
        self.is_tight |= limit < held;
        (limit < held).then_some(limit)
    }
}

/// What we may still write. Some file systems do not know.
pub fn free_bytes(dir: &Dir) -> u64 {
    let is_root = rustix::process::geteuid().is_root();
    let known = rustix::fs::fstatvfs(dir).ok().filter(|disk| disk.f_blocks != 0);
    known.map_or(u64::MAX, |disk| {
        disk.f_frsize.saturating_mul(if is_root { disk.f_bfree } else { disk.f_bavail })
    })
}

/// Whether no file can be made, however many bytes are free.
pub fn lacks_inodes(dir: &Dir) -> bool {
    rustix::fs::fstatvfs(dir).is_ok_and(|disk| disk.f_files != 0 && disk.f_favail == 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    #[test]
    fn our_own_spools_make_way_but_not_for_a_writer_that_takes_all() {
        let mut room = Room::new(10 * MIB, 70 * MIB);
        assert_eq!(room.limit(70 * MIB, 10 * MIB), None);
        assert_eq!((room.limit(40 * MIB, 0), room.limit_after_failure(40 * MIB)), (None, None));
        assert_eq!(room.limit(72 * MIB, 8 * MIB), Some(70 * MIB));

        let mut held = 70 * MIB;
        for _ in 0..100 {
            room.measure(held, 0);
            held = room.limit(held, 0).unwrap_or(held);
        }
        assert_eq!(held, 60 * MIB);

        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(FILE), serde_json::json!(room).to_string()).unwrap();
        let dir = Dir::open(folder.path()).unwrap();
        assert_eq!(Room::resume(&dir, held, 0).limit(held, 0), None);
    }
}
