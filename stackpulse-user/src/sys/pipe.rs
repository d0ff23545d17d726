//! Pipes and terminals, whose other end can stall.

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

/// How long a write waits before it asks whether to give up.
const PATIENCE: Duration = Duration::from_secs(3);

/// Whether `fd` gets ready for `flags`, or fails, within `limit`. It is safe in a signal handler.
pub fn is_ready(fd: impl AsFd, flags: PollFlags, limit: Duration) -> bool {
    let limit = Timespec::try_from(limit).ok();
    rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&fd, flags)], limit.as_ref())) != Ok(0)
}

/// Also works if another holder of `fd`, such as Node, has made it non-blocking.
pub fn write_all(fd: impl AsFd, mut bytes: &[u8], gives_up: impl Fn() -> bool) -> io::Result<()> {
    while !bytes.is_empty() {
        if is_ready(&fd, PollFlags::OUT, PATIENCE) {
            // A pipe that is ready takes this much without blocking.
            match rustix::io::write(&fd, &bytes[..bytes.len().min(libc::PIPE_BUF)]) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(len) => bytes = &bytes[len..],
                Err(Errno::AGAIN | Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
        } else if gives_up() {
            return Err(io::Error::new(io::ErrorKind::TimedOut, "its reader has stalled"));
        }
    }
    Ok(())
}
