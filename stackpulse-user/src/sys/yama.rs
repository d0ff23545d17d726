//! Opens another process's memory, as far as the security module Yama lets a user.
//!
//! With `kernel.yama.ptrace_scope` 1, Ubuntu's default, only an ancestor may:
//! <https://docs.kernel.org/admin-guide/LSM/Yama.html>. Our workers are processes of their own, and no
//! ancestors of a command that we launch, so one of our threads opens it for them.

use std::fs::File;
use std::io;
use std::sync::OnceLock;
use std::sync::mpsc::{Sender, channel};

use rustix::thread::{CapabilitySet, capabilities};

use super::procfs;

type Request = (u32, Sender<io::Result<File>>);

static OPENER: OnceLock<Sender<Request>> = OnceLock::new();

/// Whose memory we may read, of the processes of our user.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    All,
    Descendants,
    None,
}

pub fn reach() -> Reach {
    let is_exempt =
        capabilities(None).is_ok_and(|sets| sets.effective.contains(CapabilitySet::SYS_PTRACE));
    match (procfs::sysctl("kernel/yama/ptrace_scope").unwrap_or(0), is_exempt) {
        (0, _) | (1 | 2, true) => Reach::All,
        (1, false) => Reach::Descendants,
        _ => Reach::None,
    }
}

/// Starts that thread, if it is needed. A worker cannot.
pub fn start_opener() -> io::Result<()> {
    if reach() == Reach::Descendants && OPENER.get().is_none() {
        let (sender, requests) = channel::<Request>();
        let serve = move || requests.into_iter().for_each(|(tid, to)| _ = to.send(open(tid)));
        std::thread::Builder::new().name("memory-opener".into()).spawn(serve)?;
        let _ = OPENER.set(sender);
    }
    Ok(())
}

fn open(tid: u32) -> io::Result<File> {
    File::open(format!("/proc/{tid}/mem"))
}

/// It may block, and is for workers.
pub fn open_memory(tid: u32) -> io::Result<File> {
    open(tid).or_else(|error| {
        let (reply, result) = channel();
        let opener = OPENER.get().filter(|_| error.kind() == io::ErrorKind::PermissionDenied);
        let _ = opener.ok_or(error)?.send((tid, reply));
        result.recv().map_err(io::Error::other)?
    })
}
