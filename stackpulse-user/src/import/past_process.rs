//! The files that a recorded process has left for profilers.
//!
//! `/tmp/perf-PID.map` says nothing of whose it is, and ids are used again. A wrong map would give
//! wrong names, so a local one counts only if its host and its time fit the recording.

use std::fs::{File, Metadata};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rustix::time::{ClockId, clock_gettime};

use crate::runtime::target::{LocalTarget, Target, start_time};
use crate::source::perf_data::Facts;
use crate::sys::root::Root;

/// Without `perf record -k`, the time of day of a process's start is only about known.
const START_SLACK: Duration = Duration::from_mins(1);
/// Some file systems round their times.
const END_SLACK: Duration = Duration::from_secs(2);

/// Where and when a recording was made.
#[derive(Clone)]
pub struct Origin {
    /// Its host's name, if that is not this host's.
    other_host: Option<String>,
    /// When perf's clock showed 0, or earlier.
    boot: SystemTime,
    /// When it had ended. That of a pipe is not known.
    end: Option<SystemTime>,
}

impl Origin {
    pub fn new(facts: &Facts) -> Self {
        let time = |unix_ns: u64| SystemTime::UNIX_EPOCH + Duration::from_nanos(unix_ns);
        let uptime = Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or_default();
        let system = rustix::system::uname();
        Self {
            other_host: facts.host.clone().filter(|it| *it != system.nodename().to_string_lossy()),
            // The file's own estimate is too late if it is a copy, and ours if we have booted since.
            boot: time(facts.unix_at(0)).min(SystemTime::now() - uptime),
            end: facts.written_unix_ns.map(time),
        }
    }
}

pub struct PastProcess {
    pub local: LocalTarget,
    pub sysroot: Option<Arc<Root>>,
    pub origin: Origin,
    /// When it started its program, on perf's clock. 0 if that was before the recording.
    pub started_ns: u64,
}

impl PastProcess {
    /// Why a local map is not this process's.
    fn misfit(&self, map: &Metadata) -> io::Result<Option<String>> {
        if let Some(host) = &self.origin.other_host {
            return Ok(Some(format!("the recording is of the host {host}")));
        }
        let modified = map.modified()?;
        let is_late = |time: SystemTime| self.origin.end.is_some_and(|end| time > end + END_SLACK);
        let (started, is_later_process) = match start_time(self.own_pid()) {
            // It still runs, and may write its map at any time.
            Some(started) if self.origin.end.is_some_and(|end| started < end) => (started, false),
            _ => {
                // A service goes on adding to its map. What perf started has ended with it.
                let created = map.created().ok().filter(|_| self.started_ns == 0);
                let started = self.origin.boot + Duration::from_nanos(self.started_ns);
                (started, is_late(created.map_or(modified, |created| created.min(modified))))
            }
        };
        Ok(if is_later_process {
            Some("it was written after the recording".into())
        } else {
            (modified + START_SLACK < started).then(|| "it is older than the process".into())
        })
    }
}

impl Target for PastProcess {
    fn own_pid(&self) -> u32 {
        self.local.own_pid()
    }

    fn open(&self, path: &Path) -> io::Result<File> {
        if let Some(copy) = self.sysroot.as_ref().and_then(|root| root.open(path).ok()) {
            return Ok(copy);
        }
        let file = self.local.open(path)?;
        // A jitdump's path is in the recording.
        if path.extension().is_some_and(|it| it == "map")
            && let Some(misfit) = self.misfit(&file.metadata()?)?
        {
            let cure = "give the right one below --sysroot, or trust this one with --sysroot /";
            return Err(io::Error::other(format!("{misfit}; {cure}")));
        }
        Ok(file)
    }

    fn read(&self, _address: u64, _len: usize) -> Vec<u8> {
        Vec::new()
    }

    fn options(&self, _variable: &str) -> Option<String> {
        None
    }

    fn real_path(&self, path: &Path) -> io::Result<std::path::PathBuf> {
        self.local.real_path(path)
    }
}
