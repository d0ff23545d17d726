//! The signals that end a recording, and those that would end us without a word.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, Ordering::Relaxed};

use anyhow::Context;
use rustix::process::{Signal, getpid};
use signal_hook::consts::{SIGABRT, SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::{flag, low_level};

use super::messages;
use crate::sys::{procfs, shortage};

/// Clones share what has been received.
#[derive(Clone)]
pub struct Signals(Arc<State>);

struct State {
    last: AtomicI32,
    /// Counts SIGINT and SIGTERM. A hang-up tells that the user has left, and asks for no haste.
    interrupts: AtomicU32,
    may_abort: AtomicBool,
    readable: UnixStream,
}

impl Signals {
    pub fn catch() -> anyhow::Result<Self> {
        Self::register().context("cannot catch signals")
    }

    /// Also returns the end that wakes the reader.
    pub(super) fn uncaught() -> io::Result<(Self, UnixStream)> {
        let (readable, writable) = UnixStream::pair()?;
        let (last, interrupts, may_abort) = Default::default();
        Ok((Self(Arc::new(State { last, interrupts, may_abort, readable })), writable))
    }

    fn register() -> io::Result<Self> {
        let (signals, writable) = Self::uncaught()?;
        // If we have inherited that it is ignored, no child of ours has an exit status.
        // SAFETY: the default action runs no code of ours.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
        // Under nohup, a hang-up must stay ignored, also by a command that we start.
        let ignored = procfs::text("/proc/self/status").unwrap_or_default();
        let ignored = ignored
            .lines()
            .find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
        for signal in
            [SIGINT, SIGTERM].into_iter().chain((ignored.unwrap_or(0) & 1 == 0).then_some(SIGHUP))
        {
            let state = signals.0.clone();
            // SAFETY: the handler only uses atomics and calls that are safe in one.
            unsafe { low_level::register(signal, move || state.handle(signal)) }?;
            low_level::pipe::register(signal, writable.try_clone()?)?;
        }
        Ok(signals)
    }

    /// The latest.
    pub fn received(&self) -> Option<Signal> {
        Signal::from_named_raw(self.0.last.load(Relaxed))
    }

    /// From now on a second Ctrl-C ends us at once, for a user who will not wait for a download.
    pub fn allow_abort(&self) {
        self.0.may_abort.store(true, Relaxed);
    }

    pub fn forbid_abort(&self) {
        self.0.may_abort.store(false, Relaxed);
    }

    /// Forbids an abort. The function tells whether SIGINT or SIGTERM has come since.
    pub fn next_interrupt(&self) -> impl Fn() -> bool {
        self.forbid_abort();
        let before = self.0.interrupts.load(Relaxed);
        move || self.0.interrupts.load(Relaxed) != before
    }
}

impl State {
    fn handle(&self, signal: i32) {
        if signal == SIGINT && self.may_abort.load(Relaxed) && self.interrupts.load(Relaxed) > 0 {
            messages::print_at_abort(&[]);
            let _ = low_level::emulate_default_handler(signal);
        }
        self.last.store(signal, Relaxed);
        self.interrupts.fetch_add((signal != SIGHUP).into(), Relaxed);
    }
}

impl AsFd for Signals {
    /// Readable after a signal.
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.readable.as_fd()
    }
}

/// Turns a write beyond the limit on file sizes, and a failed allocation, into errors.
pub fn catch_limits() -> io::Result<()> {
    flag::register(SIGXFSZ, Arc::default())?;
    let program = getpid();
    // Rust aborts when an allocation fails, and has no stable hook for that. Only `errno` tells
    // this abort from any other.
    let on_abort = move || {
        if io::Error::last_os_error().kind() == io::ErrorKind::OutOfMemory {
            messages::print_at_abort(&["error: out of memory; ", shortage::MEMORY_CURE, "\n"]);
            // A child must die by the signal, from which its parent learns of the failure.
            if getpid() == program {
                low_level::exit(1);
            }
        }
    };
    // SAFETY: the handler makes only calls that are safe in one.
    unsafe { low_level::register(SIGABRT, on_abort) }.map(drop)
}
