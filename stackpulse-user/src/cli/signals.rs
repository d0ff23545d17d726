//! The signals that end a recording.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use rustix::process::Signal;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::{flag, low_level};

pub struct Signals {
    last: Arc<AtomicUsize>,
    is_finishing: Arc<AtomicBool>,
    readable: UnixStream,
}

impl Signals {
    pub fn catch() -> io::Result<Self> {
        let (readable, writable) = UnixStream::pair()?;
        let signals = Self { last: Arc::default(), is_finishing: Arc::default(), readable };
        // Under nohup, a hang-up must stay ignored, also by a command that we start.
        let ignored = crate::sys::procfs::text("/proc/self/status").unwrap_or_default();
        let ignored = ignored
            .lines()
            .find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
        for signal in
            [SIGINT, SIGTERM].into_iter().chain((ignored.unwrap_or(0) & 1 == 0).then_some(SIGHUP))
        {
            flag::register_usize(signal, signals.last.clone(), signal as usize)?;
            low_level::pipe::register(signal, writable.try_clone()?)?;
        }
        flag::register_conditional_default(SIGINT, signals.is_finishing.clone())?;
        // A write beyond the limit on file sizes should fail, not kill us.
        flag::register(SIGXFSZ, Arc::default())?;
        Ok(signals)
    }

    pub fn received(&self) -> Option<Signal> {
        Signal::from_named_raw(self.last.load(Ordering::Relaxed) as i32)
    }

    /// From now on Ctrl-C ends us at once, for a user who will not wait for a download.
    pub fn allow_abort(&self) {
        self.is_finishing.store(true, Ordering::Relaxed);
    }
}

impl AsFd for Signals {
    /// Readable after a signal.
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.readable.as_fd()
    }
}
