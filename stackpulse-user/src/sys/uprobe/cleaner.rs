//! A process that removes our definitions from tracefs after us, however we end.
//!
//! The breakpoints go with our descriptors, but a definition would stay, and keep its file open. The
//! cleaner also holds the last event of each probe, since the kernel takes some 50 ms to close that.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::panic::catch_unwind;
use std::time::{Duration, Instant};

use rustix::process::{Pid, WaitOptions, setsid, waitpid};

use crate::sys::worker::block_signals;

/// How long we wait for it at our end. Many probes take longer, and then it goes on alone.
const PATIENCE: Duration = Duration::from_secs(2);
/// How long it waits for the events of a dying process to be closed.
const MAX_BUSY: Duration = Duration::from_mins(1);
const PAUSE: Duration = Duration::from_millis(5);

type Remove = fn(&File, &str) -> io::Result<()>;

/// The control message that carries one descriptor: `cmsg(3)`.
#[repr(C)]
struct Rights {
    head: libc::cmsghdr,
    fd: RawFd,
}

pub struct Cleaner {
    /// Carries names, each ended by a space, and descriptors.
    socket: UnixStream,
    pid: Pid,
}

impl Cleaner {
    pub fn start(list: &File, remove: Remove) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        // SAFETY: the child takes no lock but the allocator's, which libc keeps usable across a fork.
        let pid = unsafe { libc::fork() };
        if pid == 0 {
            let _ = catch_unwind(|| serve(&theirs, list, remove));
            // SAFETY: the call has no preconditions.
            unsafe { libc::_exit(0) };
        }
        Ok(Self { socket, pid: Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error)? })
    }

    pub fn remove_later(&self, name: &str) -> io::Result<()> {
        io::Write::write_all(&mut &self.socket, format!("{name} ").as_bytes())
    }

    pub fn hold(&self, fd: BorrowedFd<'_>) -> io::Result<()> {
        let sent = with_message(&mut [b' '], fd.as_raw_fd(), |message| {
            // SAFETY: the message points to live buffers, with their true lengths.
            unsafe { libc::sendmsg(self.socket.as_raw_fd(), message, libc::MSG_NOSIGNAL) }
        });
        if sent < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
    }
}

impl Drop for Cleaner {
    fn drop(&mut self) {
        let _ = self.socket.shutdown(std::net::Shutdown::Write);
        let (pid, start) = (Some(self.pid), Instant::now());
        while matches!(waitpid(pid, WaitOptions::NOHANG), Ok(None)) {
            if start.elapsed() > PATIENCE {
                let _ =
                    std::thread::Builder::new().spawn(move || waitpid(pid, WaitOptions::empty()));
                return;
            }
            std::thread::sleep(PAUSE);
        }
    }
}

fn with_message(
    bytes: &mut [u8],
    fd: RawFd,
    call: impl FnOnce(&mut libc::msghdr) -> isize,
) -> isize {
    // SAFETY: both are structures of integers and pointers.
    let (mut rights, mut message): (Rights, libc::msghdr) = unsafe { std::mem::zeroed() };
    (rights.head.cmsg_level, rights.head.cmsg_type) = (libc::SOL_SOCKET, libc::SCM_RIGHTS);
    (rights.head.cmsg_len, rights.fd) =
        ((size_of::<libc::cmsghdr>() + size_of::<RawFd>()) as _, fd);
    let mut part = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    (message.msg_iov, message.msg_iovlen) = (&raw mut part, 1);
    (message.msg_control, message.msg_controllen) =
        ((&raw mut rights).cast(), size_of::<Rights>() as _);
    call(&mut message)
}

fn serve(socket: &UnixStream, list: &File, remove: Remove) {
    // Neither a signal to our process group nor one to our name must reach it.
    block_signals();
    let _ = setsid();
    let _ = rustix::thread::set_name(c"probe-cleaner");
    let _ = std::env::set_current_dir("/");
    let kept = [socket.as_raw_fd(), list.as_raw_fd()];
    close_all_but(kept);
    let (mut names, mut piece) = (Vec::new(), [0; 256]);
    // A descriptor that comes is ours from then on.
    // SAFETY: the message points to live buffers, with their true lengths.
    let receive = |message: &mut _| unsafe { libc::recvmsg(socket.as_raw_fd(), message, 0) };
    while let len @ 1.. = with_message(&mut piece, -1, receive) {
        names.extend_from_slice(&piece[..len as usize]);
    }
    close_all_but(kept);
    let start = Instant::now();
    for name in String::from_utf8_lossy(&names).split_whitespace() {
        let is_busy = |error: io::Error| error.kind() == io::ErrorKind::ResourceBusy;
        while remove(list, name).is_err_and(is_busy) && start.elapsed() < MAX_BUSY {
            std::thread::sleep(PAUSE);
        }
    }
}

fn close_all_but([one, other]: [RawFd; 2]) {
    let (low, high) = (one.min(other), one.max(other));
    for (first, last) in [(0, low - 1), (low + 1, high - 1), (high + 1, RawFd::MAX)] {
        if first <= last {
            // SAFETY: nothing that owns the other descriptors runs in this process again.
            unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) };
        }
    }
}
