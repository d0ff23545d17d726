//! What a runtime may read of its process. Every call here can block, and is for workers only.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rustix::time::{ClockId, clock_gettime};

use crate::sys::procfs;
use crate::sys::root::Root;

/// Opens a process, by its id and that of one of its threads.
pub type OpenTarget = Arc<dyn Fn(u32, u32) -> io::Result<Arc<dyn Target>> + Send + Sync>;

pub trait Target: Send + Sync {
    /// Its id in its own pid namespace.
    fn own_pid(&self) -> u32;

    /// Opens a file that the process has written. One of an earlier process counts as not found.
    fn open(&self, path: &Path) -> io::Result<File>;

    /// Up to `len` bytes of its memory: fewer where they cannot be read.
    fn read(&self, address: u64, len: usize) -> Vec<u8>;

    /// Its arguments and the value of `variable`, as one text.
    fn options(&self, variable: &str) -> Option<String>;

    /// The path, without symbolic links, of what `path` means to the process.
    fn real_path(&self, path: &Path) -> io::Result<PathBuf>;
}

/// A process of this host.
pub struct LocalTarget {
    /// A thread of it, while it lives.
    tid: Option<u32>,
    own_pid: u32,
    root: Root,
    /// The users that it ran as when we first saw it.
    users: Vec<u32>,
    /// A file that was last written before this is of an earlier process with that id.
    started: SystemTime,
    memory: Option<File>,
}

impl LocalTarget {
    pub fn live(tid: u32) -> io::Result<Self> {
        let status = format!("/proc/{tid}/status");
        let ids = procfs::numbers(&status, "NStgid")?;
        let (&pid, &own_pid) = ids.first().zip(ids.last()).ok_or(io::ErrorKind::NotFound)?;
        Ok(Self {
            tid: Some(pid),
            own_pid,
            root: Root::of_thread(tid)?,
            users: procfs::numbers(&status, "Uid")?,
            started: start_time(pid).ok_or(io::ErrorKind::NotFound)?,
            memory: File::open(format!("/proc/{tid}/mem")).ok(),
        })
    }

    /// A process of an imported recording. Like perf, we trust our own files and root's.
    pub fn past(pid: u32) -> io::Result<Self> {
        Ok(Self {
            tid: None,
            own_pid: pid,
            root: Root::at("/")?,
            users: vec![0, rustix::process::geteuid().as_raw()],
            started: SystemTime::UNIX_EPOCH,
            memory: None,
        })
    }
}

impl Target for LocalTarget {
    fn own_pid(&self) -> u32 {
        self.own_pid
    }

    fn open(&self, path: &Path) -> io::Result<File> {
        let file = self.root.open(path)?;
        let metadata = file.metadata()?;
        let users_now = || procfs::numbers(format!("/proc/{}/status", self.tid?), "Uid").ok();
        let user = metadata.uid();
        if !self.users.contains(&user) && !users_now().is_some_and(|users| users.contains(&user)) {
            return Err(io::Error::other(format!(
                "it belongs to user {user}, and the process does not"
            )));
        }
        if metadata.modified()? < self.started {
            Err(io::ErrorKind::NotFound.into())
        } else {
            Ok(file)
        }
    }

    fn read(&self, address: u64, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        let read = self.memory.as_ref().and_then(|memory| memory.read_at(&mut bytes, address).ok());
        bytes.truncate(read.unwrap_or(0));
        bytes
    }

    fn options(&self, variable: &str) -> Option<String> {
        let read = |name: &str| fs::read(format!("/proc/{}/{name}", self.tid?)).ok();
        let (mut text, environment) =
            (read("cmdline").filter(|it| !it.is_empty())?, read("environ")?);
        let mut entries = environment.split(|&byte| byte == 0);
        let value = entries.find_map(|it| it.strip_prefix(variable.as_bytes())?.strip_prefix(b"="));
        text.extend(value.unwrap_or_default());
        Some(String::from_utf8_lossy(&text).into())
    }

    fn real_path(&self, path: &Path) -> io::Result<PathBuf> {
        let process = PathBuf::from(format!("/proc/{}", self.tid.ok_or(io::ErrorKind::NotFound)?));
        // The kernel gives the paths of a process in a `chroot` from outside.
        let root = fs::read_link(process.join("root"))?;
        let inside = |path: PathBuf| Path::new("/").join(path.strip_prefix(&root).unwrap_or(&path));
        let working = inside(fs::read_link(process.join("cwd"))?);
        self.root.real_path(&working.join(path)).map(inside)
    }
}

/// A little before the process started, for the clocks' coarseness.
pub fn start_time(pid: u32) -> Option<SystemTime> {
    let ticks = procfs::stat(pid, 22)?;
    let started = Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second());
    let age = Duration::try_from(clock_gettime(ClockId::Boottime)).ok()?.saturating_sub(started);
    SystemTime::now().checked_sub(age + Duration::from_secs(1))
}
