//! The agent's folder. It is opened once, so whatever becomes of its path redirects nothing.

mod claim;
mod queue;
mod retention;
mod room;
mod spools;

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Instant;

pub use queue::Closed;
pub use retention::{Limits, MIN_BYTES, Retention};
pub use spools::BLOCK;

use super::Error;
use crate::spool::Rotated;
use crate::sys::sync::lock;
use claim::{Claim, DRAFT};
use room::Room;
use spools::Spools;

/// Holds the room for a spool that counts what a full disk has cost.
const RESERVE: &str = ".stackpulse-reserve";
/// A smaller change of the wall clock is not told from a delay in reading it.
const LEAST_STEP_NS: u64 = 1_000_000_000;

struct State {
    spools: Spools,
    room: Room,
    next_number: u64,
    stepped_ns: i64,
    /// The user has heard that the disk limits the history, and that unsent spools were deleted.
    warned_of_room: bool,
    warned_of_unsent: bool,
    finished: Option<Instant>,
}

pub struct Folder {
    pub path: PathBuf,
    pub retention: Retention,
    origin: fn() -> u64,
    first_origin: u64,
    /// Held while the disk is used, and locked before `state`. Around a renewal there are two
    /// histories, and only one draft.
    claim: Mutex<Claim>,
    /// Never held while the disk is used, so that a disk that hangs does not stop the metrics.
    state: Mutex<State>,
    changed: Condvar,
}

impl Folder {
    pub fn open(path: &Path, limits: Limits, origin: fn() -> u64) -> Result<Self, Error> {
        let failed = |error: io::Error| match error.kind() {
            ErrorKind::WouldBlock => Error::Taken(path.into()),
            _ => Error::Folder { path: path.into(), error },
        };
        let mut claim = Claim::new(path).map_err(failed)?;
        let spools = Spools::list(&claim.dir).map_err(failed)?;
        let retention = Retention::choose(&claim.dir, &spools, limits).map_err(failed)?;
        claim.set_state(retention::FILE, serde_json::json!(retention).to_string());
        let room = Room::resume(&claim.dir, spools.bytes(), room::free_bytes(&claim.dir));
        claim.set_state(room::FILE, serde_json::json!(room).to_string());
        let state = State {
            room,
            next_number: spools.first_free_number(),
            spools,
            stepped_ns: 0,
            warned_of_room: false,
            warned_of_unsent: false,
            finished: None,
        };
        let (claim, state, changed) = (Mutex::new(claim), Mutex::new(state), Condvar::new());
        Ok(Self {
            path: path.into(),
            retention,
            origin,
            first_origin: origin(),
            claim,
            state,
            changed,
        })
    }

    fn claim(&self) -> MutexGuard<'_, Claim> {
        lock(&self.claim)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// How far the wall clock has been set forward since the start.
    pub fn stepped_ns(&self) -> i64 {
        let (now, mut state) =
            ((self.origin)().wrapping_sub(self.first_origin) as i64, self.state());
        if now.abs_diff(state.stepped_ns) > LEAST_STEP_NS {
            state.stepped_ns = now;
            state.next_number += 1;
        }
        state.stepped_ns
    }

    /// The size of the closed spools.
    pub fn bytes(&self) -> u64 {
        self.state().spools.bytes()
    }

    /// The size at which a spool must end.
    pub fn max_spool_bytes(&self) -> u64 {
        self.retention.bytes.min(self.state().room.bytes()) / retention::SHARES
    }

    pub fn is_removed(&self) -> bool {
        self.claim().dir.metadata().is_ok_and(|own| own.nlink() == 0)
    }

    /// Makes a spool, which appears once `begin` has written its header. First it sets `reserve`
    /// bytes aside for [`Self::create_in_reserve`]. The spools that are still open take `open_bytes`.
    pub fn create<T>(
        &self,
        start_unix_ns: u64,
        reserve: u64,
        open_bytes: u64,
        begin: impl FnOnce(File) -> io::Result<T>,
    ) -> io::Result<(Rotated, T)> {
        let mut claim = self.claim();
        let prepare = |claim: &Claim| set_aside(claim, reserve).and_then(|()| claim.new_draft());
        let draft = prepare(&claim).or_else(|error| {
            if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::StaleNetworkFileHandle) {
                return Err(error);
            }
            claim.renew()?;
            log::warn!("{} was removed, and is made and locked again", self.path.display());
            let (found, mut state) = (Spools::list(&claim.dir)?, self.state());
            state.next_number = state.next_number.max(found.first_free_number());
            state.spools.replace_closed(found);
            drop(state);
            prepare(&claim)
        })?;
        let writer = begin(draft)?;
        let name = self.publish(&claim, DRAFT, start_unix_ns)?;
        // If the disk is full, a write to the spool will tell.
        let _ = claim.save_states();
        let (free, state) = (room::free_bytes(&claim.dir), &mut *self.state());
        state.room.measure(state.spools.bytes() + open_bytes, free);
        Ok((name, writer))
    }

    /// Makes a spool that needs no free room. `begin` must overwrite all of the file.
    pub fn create_in_reserve<T>(
        &self,
        start_unix_ns: u64,
        begin: impl FnOnce(File) -> io::Result<T>,
    ) -> io::Result<(Rotated, T)> {
        let claim = self.claim();
        let writer = begin(claim.dir.open_or_create(RESERVE)?)?;
        Ok((self.publish(&claim, RESERVE, start_unix_ns)?, writer))
    }

    fn publish(&self, claim: &Claim, draft: &str, start_unix_ns: u64) -> io::Result<Rotated> {
        let number = self.state().next_number;
        let name = Rotated { number, unix_seconds: start_unix_ns / 1_000_000_000 };
        claim.dir.rename(draft, name.to_string())?;
        let state = &mut *self.state();
        state.spools.begin(name, state.stepped_ns);
        state.next_number += 1;
        Ok(name)
    }

    pub fn close(&self, name: Rotated, bytes: u64) {
        self.state().spools.close(name, bytes);
        self.changed.notify_all();
    }

    /// Deletes the oldest spools while they are beyond the retention, or leave the disk too full.
    /// Those that are being written take `open_bytes`. Returns how many it has deleted.
    pub fn expire(&self, open_bytes: u64) -> u64 {
        let count = self.delete_beyond(self.retention.closed_bytes());
        let (free, held) = (room::free_bytes(&self.claim().dir), self.bytes() + open_bytes);
        let limit = self.state().room.limit(held, free);
        count + limit.map_or(0, |limit| self.make_way(limit, open_bytes))
    }

    /// Deletes spools if `error` says that they have filled the disk. Returns whether it has.
    pub fn make_room(&self, error: &io::Error, open_bytes: u64) -> bool {
        // The free space tells of neither a quota nor the inodes.
        let is_unmeasured = match error.kind() {
            ErrorKind::QuotaExceeded => true,
            ErrorKind::StorageFull => room::lacks_inodes(&self.claim().dir),
            _ => return false,
        };
        let (held, mut state) = (self.bytes() + open_bytes, self.state());
        if is_unmeasured {
            state.room.measure(held, 0);
        }
        let limit = state.room.limit_after_failure(held);
        drop(state);
        limit.is_some_and(|limit| self.make_way(limit, open_bytes) > 0)
    }

    fn make_way(&self, limit: u64, open_bytes: u64) -> u64 {
        let count = self.delete_beyond(limit.saturating_sub(open_bytes));
        let room = serde_json::json!(self.state().room).to_string();
        // It is tried again with the next spool.
        let _ = self.save_state(room::FILE, room);
        if count > 0 && !std::mem::replace(&mut self.state().warned_of_room, true) {
            log::warn!(
                "the disk of {} is full, so the oldest spools are deleted from {} KiB on; \
                 free some room, or lower --max-size",
                self.path.display(),
                limit >> 10
            );
        }
        count
    }

    fn delete_beyond(&self, max_bytes: u64) -> u64 {
        let take = || self.state().spools.take_expired(self.retention.age, max_bytes);
        let mut count = 0;
        for name in std::iter::from_fn(take) {
            match self.claim().dir.remove(name.to_string()) {
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    log::warn!("cannot delete {name} in {}: {error}", self.path.display());
                }
                _ => count += 1,
            }
        }
        let mut state = self.state();
        let has_lost = state.spools.queues.values().any(|queue| queue.expired > 0);
        if has_lost && !std::mem::replace(&mut state.warned_of_unsent, true) {
            drop(state);
            log::warn!(
                "{} is full, so spools are deleted before they were sent",
                self.path.display()
            );
        }
        count
    }
}

fn set_aside(claim: &Claim, bytes: u64) -> io::Result<()> {
    if claim.dir.stat(RESERVE).is_ok_and(|found| found.len() >= bytes) {
        return Ok(());
    }
    claim.new_draft()?.write_all(&vec![0; bytes as usize])?;
    claim.dir.rename(DRAFT, RESERVE)
}
