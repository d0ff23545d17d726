//! The opened folder, its lock, and the small files in which the agent keeps its state.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::JoinHandle;

use rustix::fs::{Access, AtFlags, Mode, OFlags, accessat, openat};

use crate::sys::dir::Dir;
use crate::sys::unshared;

/// A file's name until it has its first contents.
pub const DRAFT: &str = ".stackpulse-draft";
const MAX_STATE_LEN: u64 = 64 << 10;

pub struct Claim {
    pub dir: Dir,
    /// Where the folder was when it was opened, by a path without links.
    real_path: Option<PathBuf>,
    _lock: Lock,
    /// The text of each file of state, and whether the disk has it.
    states: BTreeMap<String, (String, bool)>,
}

impl Claim {
    /// Fails with `WouldBlock` if another agent has the folder.
    pub fn new(path: &Path) -> io::Result<Self> {
        Self::of(Dir::open_or_make(path)?)
    }

    fn of(dir: Dir) -> io::Result<Self> {
        accessat(&dir, ".", Access::WRITE_OK, AtFlags::EACCESS)?;
        let identity = |found: fs::Metadata| (found.dev(), found.ino());
        let own = identity(dir.metadata()?);
        // In another mount namespace it has no path that we could use.
        let real_path = fs::read_link(format!("/proc/self/fd/{}", dir.as_fd().as_raw_fd()))
            .ok()
            .filter(|path| fs::metadata(path).is_ok_and(|found| identity(found) == own));
        Ok(Self { _lock: Lock::take(&dir)?, dir, real_path, states: BTreeMap::new() })
    }

    /// Makes the folder again where it was, after it has been removed.
    pub fn renew(&mut self) -> io::Result<()> {
        let path = self.real_path.as_ref().ok_or(io::ErrorKind::NotFound)?;
        let old = std::mem::replace(self, Self::of(Dir::open_or_make_without_links(path)?)?);
        self.states = old.states;
        self.states.values_mut().for_each(|(_, is_saved)| *is_saved = false);
        Ok(())
    }

    pub fn new_draft(&self) -> io::Result<File> {
        let _ = self.dir.remove(DRAFT);
        self.dir.create(DRAFT)
    }

    /// Sets what the next [`Self::save_states`] writes.
    pub fn set_state(&mut self, name: &str, text: String) {
        self.states.insert(name.into(), (text, false));
    }

    /// What fails is tried again the next time.
    pub fn save_states(&mut self) -> io::Result<()> {
        let (mut states, mut result) = (std::mem::take(&mut self.states), Ok(()));
        for (name, (text, is_saved)) in states.iter_mut().filter(|(_, (_, is_saved))| !is_saved) {
            result = result.and(self.save(name, text).map(|()| *is_saved = true));
        }
        self.states = states;
        result
    }

    /// One small write in place is not torn by a kill, and needs no room on a full disk.
    fn save(&self, name: &str, text: &str) -> io::Result<()> {
        if let Ok(old) = self.dir.stat(name) {
            let len = old.len().min(MAX_STATE_LEN) as usize;
            let padded = format!("{text:0$}\n", len.saturating_sub(1));
            return self.dir.open_or_create(name)?.write_all_at(padded.as_bytes(), 0);
        }
        let mut draft = self.new_draft()?;
        writeln!(draft, "{text}").and_then(|()| draft.sync_data())?;
        self.dir.rename(DRAFT, name)
    }
}

/// `None` if there is no such file.
pub fn read_state(dir: &Dir, name: &str) -> io::Result<Option<String>> {
    let mut bytes = Vec::new();
    match dir.open_file(name).and_then(|file| file.take(MAX_STATE_LEN).read_to_end(&mut bytes)) {
        Ok(_) => Ok(Some(String::from_utf8_lossy(&bytes).into_owned())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(io::Error::new(error.kind(), format!("{name}: {error}"))),
    }
}

/// A thread holds it, so that it ends with the agent and not with the last of its workers. The thread
/// ends when the channel is dropped.
struct Lock(Option<(Receiver<io::Result<()>>, JoinHandle<()>)>);

impl Lock {
    fn take(dir: &Dir) -> io::Result<Self> {
        let (report, results) = sync_channel(0);
        let hold = move |dir: OwnedFd| match lock(&dir) {
            // The second is never received.
            Ok(_locked) => drop(report.send(Ok(())).and_then(|()| report.send(Ok(())))),
            Err(error) => drop(report.send(Err(error))),
        };
        // SAFETY: `hold` has no descriptor but `dir` and the one that it opens, and passes on neither.
        let thread = unsafe { unshared::spawn("lock", dir.as_fd().try_clone_to_owned()?, hold) }?;
        results.recv().map_err(io::Error::other)??;
        Ok(Self(Some((results, thread))))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if let Some((results, thread)) = self.0.take() {
            drop(results);
            let _ = thread.join();
        }
    }
}

fn lock(dir: &OwnedFd) -> io::Result<File> {
    let folder = File::from(openat(dir, ".", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?);
    folder.try_lock().map_err(|error| match error {
        fs::TryLockError::WouldBlock => {
            io::Error::new(io::ErrorKind::WouldBlock, "another agent has it")
        }
        fs::TryLockError::Error(error) => error,
    })?;
    Ok(folder)
}
