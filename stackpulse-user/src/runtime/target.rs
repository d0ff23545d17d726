//! What a runtime may read of its process. Every call here can block, and is for workers only.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rustix::time::{ClockId, clock_gettime};

use crate::sys::root::Root;
use crate::sys::{process, procfs, scattered};

/// How far the clocks of files and of processes may differ.
const CLOCK_SLACK: Duration = Duration::from_secs(1);

/// Opens a process, by its id and that of one of its threads.
pub type OpenTarget = Arc<dyn Fn(u32, u32) -> io::Result<Arc<dyn Target>> + Send + Sync>;

pub trait Target: Send + Sync {
    /// Its id in its own pid namespace.
    fn own_pid(&self) -> u32;

    /// The same of one of its threads, while that lives.
    fn own_tid(&self, tid: u32) -> Option<u32> {
        Some(tid)
    }

    /// The word that one of its threads sleeps on at this moment.
    fn futex_of(&self, _tid: u32) -> Option<u64> {
        None
    }

    /// Opens a file that the process has written. One of an earlier process counts as not found.
    fn open(&self, path: &Path) -> io::Result<File>;

    /// Opens a file that came with the program. One that has changed since its start counts as not found.
    fn open_installed(&self, path: &Path) -> io::Result<File> {
        self.open(path)
    }

    /// Up to `len` bytes of its memory: fewer where they cannot be read.
    fn read(&self, address: u64, len: usize) -> Vec<u8>;

    /// The word at each of `addresses`, if it can be read.
    fn words(&self, addresses: &[u64]) -> Vec<Option<u64>> {
        addresses.iter().map(|&address| word(self, address)).collect()
    }

    /// [`Self::read`] of each range, in their order and close together in time.
    fn read_all(&self, ranges: &[(u64, usize)]) -> Vec<Vec<u8>> {
        ranges.iter().map(|&(address, len)| self.read(address, len)).collect()
    }

    /// The address of the mapping with OpenTelemetry's process context.
    fn process_context(&self) -> Option<u64> {
        None
    }

    /// Its arguments and the value of `variable`, as one text.
    fn options(&self, variable: &str) -> Option<String>;

    /// The path, without symbolic links, of what `path` means to the process.
    fn real_path(&self, path: &Path) -> io::Result<PathBuf>;
}

fn word(target: &(impl Target + ?Sized), address: u64) -> Option<u64> {
    target.read(address, 8).first_chunk().copied().map(u64::from_le_bytes)
}

/// A process of this host.
pub struct LocalTarget {
    /// A thread of it, while it lives.
    tid: Option<u32>,
    own_pid: u32,
    root: Arc<Root>,
    /// The users that it ran as when we first saw it.
    users: Vec<u32>,
    /// A file that was last written before this is of an earlier process with that id.
    started: SystemTime,
    memory: Option<File>,
}

impl LocalTarget {
    /// `root` is that of the thread.
    pub fn live(tid: u32, root: Arc<Root>) -> io::Result<Self> {
        let status = format!("/proc/{tid}/status");
        let ids = procfs::numbers(&status, "NStgid")?;
        let (&pid, &own_pid) = ids.first().zip(ids.last()).ok_or(io::ErrorKind::NotFound)?;
        Ok(Self {
            tid: Some(pid),
            own_pid,
            root,
            users: procfs::numbers(&status, "Uid")?,
            started: start_time(pid).ok_or(io::ErrorKind::NotFound)?,
            memory: crate::sys::yama::open_memory(tid).ok(),
        })
    }

    /// A process of an imported recording. Like perf, we trust our own files and root's.
    pub fn past(pid: u32) -> io::Result<Self> {
        Ok(Self {
            tid: None,
            own_pid: pid,
            root: Root::at("/")?.into(),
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

    fn own_tid(&self, tid: u32) -> Option<u32> {
        let status = format!("/proc/{}/task/{tid}/status", self.tid?);
        procfs::numbers(status, "NSpid").ok()?.pop()
    }

    /// The kernel reads a sleeping thread's registers, and does not stop one that runs.
    fn futex_of(&self, tid: u32) -> Option<u64> {
        let call = fs::read_to_string(format!("/proc/{}/task/{tid}/syscall", self.tid?)).ok()?;
        let mut fields = call.split(' ');
        fields.next().filter(|number| number.parse() == Ok(libc::SYS_futex))?;
        u64::from_str_radix(fields.next()?.strip_prefix("0x")?, 16).ok()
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

    fn open_installed(&self, path: &Path) -> io::Result<File> {
        let file = self.root.open(path)?;
        let is_newer = file.metadata()?.modified()? > self.started + 2 * CLOCK_SLACK;
        if is_newer { Err(io::ErrorKind::NotFound.into()) } else { Ok(file) }
    }

    fn read(&self, address: u64, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        let read = self.memory.as_ref().and_then(|memory| memory.read_at(&mut bytes, address).ok());
        bytes.truncate(read.unwrap_or(0));
        bytes
    }

    fn words(&self, addresses: &[u64]) -> Vec<Option<u64>> {
        let mut words = Vec::with_capacity(addresses.len());
        while let Some((&first, rest)) = addresses[words.len()..].split_first() {
            // Only the file is bound to this process, and so proves that the id is still its own.
            let first = word(self, first);
            words.push(first);
            if let Some(pid) = self.tid.filter(|_| first.is_some()) {
                words.extend(scattered::read(pid, rest).into_iter().map(Some));
            }
        }
        words
    }

    fn read_all(&self, ranges: &[(u64, usize)]) -> Vec<Vec<u8>> {
        let mut all = Vec::with_capacity(ranges.len());
        while let Some((&(address, len), rest)) = ranges[all.len()..].split_first() {
            // As in `words`.
            all.push(self.read(address, len));
            if let Some(pid) = self.tid.filter(|_| all.last().is_some_and(|it| !it.is_empty())) {
                all.extend(scattered::read_ranges(pid, rest));
            }
        }
        all
    }

    fn process_context(&self) -> Option<u64> {
        procfs::process_context(&fs::read(format!("/proc/{}/maps", self.tid?)).ok()?)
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
    let started = process::duration_of_ticks(procfs::stat(pid, 22)?);
    let age = Duration::try_from(clock_gettime(ClockId::Boottime)).ok()?.saturating_sub(started);
    SystemTime::now().checked_sub(age + CLOCK_SLACK)
}

/// A process that has only memory: ranges of bytes, each with its address. Zeros fill their pages.
#[cfg(test)]
pub struct FakeTarget(pub Vec<(u64, Vec<u8>)>);

#[cfg(test)]
impl Target for FakeTarget {
    fn own_pid(&self) -> u32 {
        1
    }

    fn open(&self, path: &Path) -> io::Result<File> {
        File::open(path)
    }

    fn read(&self, address: u64, len: usize) -> Vec<u8> {
        let page = |address: u64| address / 4096;
        let is_mapped = |at: &u64| {
            let pages = |(start, bytes): &(u64, Vec<u8>)| {
                page(*start)..page(start + bytes.len() as u64 + 4095)
            };
            self.0.iter().any(|range| pages(range).contains(&page(*at)))
        };
        let mut end = address;
        while end - address < len as u64 && is_mapped(&end) {
            end = (page(end) + 1) * 4096;
        }
        let mut read = vec![0; len.min((end - address) as usize)];
        for (start, bytes) in &self.0 {
            let from = bytes.get(address.saturating_sub(*start) as usize..).unwrap_or_default();
            let to = read.get_mut(start.saturating_sub(address) as usize..).unwrap_or_default();
            let len = from.len().min(to.len());
            to[..len].copy_from_slice(&from[..len]);
        }
        read
    }

    fn options(&self, _variable: &str) -> Option<String> {
        None
    }

    fn real_path(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(path.into())
    }
}
