//! The agent's folder: its lock, its spools in the order of their making, and their retention.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::fs::{Access, AtFlags, CWD, accessat};

use super::Error;
use crate::record::User;
use crate::spool::Rotated;

/// A spool's name until it has a header.
const DRAFT: &str = ".stackpulse-draft";
/// A smaller change of the wall clock is not told from a delay in reading it.
const LEAST_STEP_NS: u64 = 1_000_000_000;
/// A file takes whole blocks.
const BLOCK: u64 = 4096;

#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub age: Duration,
    pub bytes: u64,
}

impl Retention {
    /// The part of the size that is set aside for the spool that is being written.
    pub fn open_bytes(self) -> u64 {
        self.bytes / 8
    }
}

/// A spool that is complete.
#[derive(Clone)]
pub struct Closed {
    /// Counts the spools that were found or made since the start.
    pub index: u64,
    pub name: Rotated,
    /// How far the wall clock has been set forward since the spool was dated.
    pub stepped_ns: i64,
}

struct Entry {
    name: Rotated,
    bytes: u64,
    /// [`Folder::stepped_ns`] when it was dated.
    stepped_ns: i64,
    /// An instant at which it was closed already, and its age then. Ages ignore the wall clock.
    closed: Option<(Instant, Duration)>,
}

#[derive(Default)]
struct State {
    entries: VecDeque<Entry>,
    /// The index of the first entry.
    first: u64,
    bytes: u64,
    next_number: u64,
    stepped_ns: i64,
    is_finished: bool,
}

pub struct Folder {
    pub path: PathBuf,
    retention: Retention,
    origin: fn() -> u64,
    first_origin: u64,
    state: Mutex<State>,
    changed: Condvar,
    /// The folder itself, locked against other agents. Whoever makes a spool holds the mutex:
    /// around a renewal there are two histories, and only one draft.
    claimed: Mutex<File>,
}

impl Folder {
    pub fn open(path: &Path, retention: Retention, origin: fn() -> u64) -> Result<Self, Error> {
        let failed = |error: io::Error| Error::Folder { path: path.into(), error };
        let claimed = Mutex::new(claim_soon(path).map_err(|error| match error.kind() {
            io::ErrorKind::WouldBlock => Error::Taken(path.into()),
            _ => failed(error),
        })?);
        let entries = list(path).map_err(failed)?;
        let state = State {
            bytes: entries.iter().map(|entry| entry.bytes).sum(),
            next_number: entries.last().map_or(1, |last| last.name.number + 2),
            entries: entries.into(),
            ..State::default()
        };
        let (state, changed) = (Mutex::new(state), Condvar::new());
        let (path, first_origin) = (path.into(), origin());
        Ok(Self { path, retention, origin, first_origin, state, changed, claimed })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn path_of(&self, name: Rotated) -> PathBuf {
        self.path.join(name.to_string())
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

    /// Makes a spool, which appears once `begin` has written its header. Returns its index.
    pub fn create<T>(
        &self,
        start_unix_ns: u64,
        begin: impl FnOnce(File) -> io::Result<T>,
    ) -> io::Result<(u64, T)> {
        let mut claimed = self.claimed.lock().unwrap_or_else(PoisonError::into_inner);
        let identity = |found: fs::Metadata| (found.dev(), found.ino());
        if fs::metadata(&self.path).map(identity).ok() != Some(identity(claimed.metadata()?)) {
            *claimed = claim(&self.path)?;
            log::warn!("{} was removed or replaced, and is locked again", self.path.display());
        }
        let (draft, number) = (self.path.join(DRAFT), self.state().next_number);
        let _ = fs::remove_file(&draft);
        let file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
        User::give(&file);
        let writer = begin(file)?;
        let name = Rotated { number, unix_seconds: start_unix_ns / 1_000_000_000 };
        fs::rename(&draft, self.path_of(name))?;

        let mut state = self.state();
        let entry = Entry { name, bytes: 0, stepped_ns: state.stepped_ns, closed: None };
        state.entries.push_back(entry);
        state.next_number += 1;
        Ok((state.first + state.entries.len() as u64 - 1, writer))
    }

    pub fn close(&self, index: u64, bytes: u64) {
        let (state, bytes) = (&mut *self.state(), bytes.next_multiple_of(BLOCK));
        let entry = &mut state.entries[(index - state.first) as usize];
        (entry.bytes, entry.closed) = (bytes, Some((Instant::now(), Duration::ZERO)));
        state.bytes += bytes;
        self.changed.notify_all();
    }

    /// Deletes the oldest spools while they are beyond the retention.
    pub fn expire(&self) {
        while let Some(path) = self.take_expired().map(|name| self.path_of(name)) {
            match fs::remove_file(&path) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    log::warn!("cannot delete {}: {error}", path.display());
                }
                _ => {}
            }
        }
    }

    fn take_expired(&self) -> Option<Rotated> {
        let (mut state, limits) = (self.state(), self.retention);
        let is_full = state.bytes > limits.bytes - limits.open_bytes();
        let oldest = state.entries.pop_front_if(|oldest| {
            oldest.closed.is_some_and(|(at, age)| is_full || at.elapsed() + age > limits.age)
        })?;
        state.bytes -= oldest.bytes;
        state.first += 1;
        Some(oldest.name)
    }

    /// The size of the closed spools.
    pub fn bytes(&self) -> u64 {
        self.state().bytes
    }

    /// The index of the first spool with this number or a later one. New spools get later ones.
    pub fn seek(&self, number: u64) -> u64 {
        let mut state = self.state();
        state.next_number = state.next_number.max(number.saturating_add(1));
        state.first + state.entries.partition_point(|entry| entry.name.number < number) as u64
    }

    /// How many closed spools there are from `index` on.
    pub fn count_from(&self, index: u64) -> u64 {
        let state = self.state();
        let later = state.entries.iter().skip(index.saturating_sub(state.first) as usize);
        later.filter(|entry| entry.closed.is_some()).count() as u64
    }

    /// Waits for the spool at `index`, or for the oldest if that one has expired. `None` if no more
    /// will come.
    pub fn wait_for(&self, index: u64) -> Option<Closed> {
        let mut state = self.state();
        loop {
            let index = index.max(state.first);
            match state.entries.get((index - state.first) as usize) {
                Some(&Entry { name, stepped_ns, closed: Some(_), .. }) => {
                    return Some(Closed { index, name, stepped_ns: state.stepped_ns - stepped_ns });
                }
                _ if state.is_finished => return None,
                _ => state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner),
            }
        }
    }

    /// Tells those who wait that no more spools will come.
    pub fn finish(&self) {
        self.state().is_finished = true;
        self.changed.notify_all();
    }
}

/// Opens or makes the folder, and locks it.
fn claim(path: &Path) -> io::Result<File> {
    let folder = open_or_make(path)?;
    folder.try_lock().map_err(|error| match error {
        fs::TryLockError::WouldBlock => {
            io::Error::new(io::ErrorKind::WouldBlock, "another agent has it")
        }
        fs::TryLockError::Error(error) => error,
    })?;
    Ok(folder)
}

/// The workers of an agent that was killed hold its lock for a moment longer than it lives.
fn claim_soon(path: &Path) -> io::Result<File> {
    let is_taken = |result: &io::Result<File>| {
        result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    };
    for _ in 0..50 {
        match claim(path) {
            result if is_taken(&result) => std::thread::sleep(std::time::Duration::from_millis(20)),
            result => return result,
        }
    }
    claim(path)
}

/// Under sudo, a new folder is for the user who called it.
fn open_or_make(path: &Path) -> io::Result<File> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let folder = match fs::DirBuilder::new().mode(0o700).create(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists && path.is_dir() => {
            File::open(path)
        }
        made => {
            made?;
            let flags = libc::O_NOFOLLOW | libc::O_DIRECTORY;
            File::options().read(true).custom_flags(flags).open(path).inspect(User::give)
        }
    };
    accessat(CWD, path, Access::WRITE_OK, AtFlags::EACCESS)?;
    folder
}

/// The spools of earlier runs, the oldest first.
fn list(path: &Path) -> io::Result<Vec<Entry>> {
    let own = |found: fs::DirEntry| {
        let name = Rotated::of(&found.path())?;
        let metadata = found.metadata().ok().filter(fs::Metadata::is_file)?;
        let age = metadata.modified().ok()?.elapsed().unwrap_or_default();
        let bytes = metadata.len().next_multiple_of(BLOCK);
        Some(Entry { name, bytes, stepped_ns: 0, closed: Some((Instant::now(), age)) })
    };
    let mut entries: Vec<Entry> = fs::read_dir(path)?.flatten().filter_map(own).collect();
    entries.sort_by_key(|entry| entry.name);
    Ok(entries)
}
