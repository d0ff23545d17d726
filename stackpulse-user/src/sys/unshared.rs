//! Threads with a table of descriptors of their own.
//!
//! Workers are processes that share our table. When we are killed they outlive us, for a moment or,
//! on a mount that hangs, for good, and so would a lock or a port in that table. A thread's own table
//! is closed before anyone hears of our exit.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::sync::mpsc::sync_channel;
use std::thread::{Builder, JoinHandle};

use super::worker::block_signals;

/// Runs `body` on a thread whose table has only `file` and the standard streams. `file` leaves ours.
///
/// # Safety
/// `body` and the threads that it starts must neither use nor close a descriptor of another thread,
/// and must hand none of theirs to one.
pub unsafe fn spawn(
    name: &str,
    file: OwnedFd,
    body: impl FnOnce(OwnedFd) + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    let (fd, (report, result)) = (file.as_raw_fd(), sync_channel(1));
    let thread = Builder::new().name(name.into()).spawn(move || {
        // A handler would write to a pipe that is not in this table.
        block_signals();
        let unshared = keep_only(fd);
        let is_unshared = unshared.is_ok();
        if report.send(unshared).is_ok() && is_unshared {
            body(file);
        }
    })?;
    result.recv().map_err(io::Error::other)??;
    // SAFETY: `file` now stands for the thread's copy, so nothing owns the one in our table.
    drop(unsafe { OwnedFd::from_raw_fd(fd) });
    Ok(thread)
}

/// Containers forbid `unshare`, but allow <https://man7.org/linux/man-pages/man2/close_range.2.html>.
fn keep_only(fd: RawFd) -> io::Result<()> {
    // SAFETY: the table is copied before anything in it is closed, and `spawn`'s caller has promised
    // that this thread uses no other descriptor.
    let close = |first: RawFd, last: RawFd| unsafe {
        libc::syscall(libc::SYS_close_range, first, last, libc::CLOSE_RANGE_UNSHARE)
    };
    if close(fd + 1, RawFd::MAX) != 0 {
        return Err(io::Error::last_os_error());
    }
    // It fails only if the range is empty.
    close(libc::STDERR_FILENO + 1, fd - 1);
    Ok(())
}
