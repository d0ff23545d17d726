//! The folder that holds the summaries of one folder of spools.
//!
//! They tell what the spools tell, so only our own user may enter it, under sudo too.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufWriter, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustc_hash::FxHashSet;

/// A query that listed the spools later than we did may have written a summary that we do not know.
const MIN_AGE: Duration = Duration::from_mins(1);

/// Opens a folder, or makes it, and fails unless it is ours alone.
pub fn make_private(path: &Path) -> io::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    let flags = libc::O_DIRECTORY | libc::O_NOFOLLOW;
    let folder = OpenOptions::new().read(true).custom_flags(flags).open(path)?;
    let metadata = folder.metadata()?;
    if metadata.uid() != rustix::process::geteuid().as_raw() || metadata.mode() & 0o077 != 0 {
        return Err(io::Error::other("other users have access to it"));
    }
    rustix::fs::access(path, rustix::fs::Access::WRITE_OK)?;
    Ok(folder)
}

pub struct Store(PathBuf);

impl Store {
    pub fn new(root: &Path, spools: &Path) -> Self {
        let mut hasher = DefaultHasher::new();
        spools.hash(&mut hasher);
        Self(root.join(format!("{:016x}", hasher.finish())))
    }

    /// It may have been deleted or replaced since the last call, so `work` gets a path that leads
    /// to the very folder that was just checked.
    fn within<T>(&self, work: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
        // In /tmp, another user can put a link or a folder where the whole index was.
        self.0.parent().map(make_private).transpose()?;
        let folder = make_private(&self.0)?;
        work(format!("/proc/self/fd/{}", folder.as_raw_fd()).as_ref())
    }

    pub fn open(&self, name: &str) -> io::Result<File> {
        self.within(|folder| File::open(folder.join(name)))
    }

    pub fn remove(&self, name: &str) {
        let _ = self.within(|folder| fs::remove_file(folder.join(name)));
    }

    /// Has `write` make a file, unless another process has meanwhile: it waits for one that is at it.
    pub fn create(
        &self,
        name: &str,
        write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
    ) -> io::Result<()> {
        self.within(|folder| {
            let [path, lock] = [name, &format!("{name}.lock")].map(|it| folder.join(it));
            let locked = OpenOptions::new().append(true).create(true).mode(0o600).open(&lock)?;
            locked.lock()?;
            let create = || {
                // No sync: what a crash leaves of it fails its checksums.
                let draft = tempfile::NamedTempFile::new_in(folder)?;
                let mut out = BufWriter::new(draft.as_file());
                write(&mut out).and_then(|()| out.flush())?;
                drop(out);
                draft.persist(&path).map(drop).map_err(|it| it.error)
            };
            let created = if path.exists() { Ok(()) } else { create() };
            let _ = fs::remove_file(lock);
            created
        })
    }

    /// Deletes all other files, so that nothing outlasts the spools that it was made of.
    pub fn keep_only(&self, names: &FxHashSet<String>, listed: SystemTime) -> io::Result<()> {
        self.within(|folder| {
            for entry in fs::read_dir(folder)?.flatten() {
                let age = || listed.duration_since(entry.metadata().ok()?.modified().ok()?).ok();
                if !names.contains(&*entry.file_name().to_string_lossy()) && age() > Some(MIN_AGE) {
                    let _ = fs::remove_file(entry.path());
                }
            }
            Ok(())
        })
    }
}
