//! Sleeps until a descriptor is readable.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::buffer::spare_capacity;
use rustix::event::{Timespec, epoll};

/// That of the descriptors which only end a wait.
const NO_TOKEN: u64 = u64::MAX;

pub struct Waiter(OwnedFd);

impl Waiter {
    pub fn new() -> io::Result<Self> {
        Ok(Self(epoll::create(epoll::CreateFlags::CLOEXEC)?))
    }

    /// Makes [`Self::wait`] return whenever `fd` is readable.
    pub fn add(&self, fd: BorrowedFd<'_>) -> io::Result<()> {
        self.register(fd, NO_TOKEN, epoll::EventFlags::IN)
    }

    /// Makes it return `token`, once, when `fd` becomes readable.
    pub fn add_once(&self, fd: BorrowedFd<'_>, token: u64) -> io::Result<()> {
        self.register(fd, token, epoll::EventFlags::IN | epoll::EventFlags::ONESHOT)
    }

    fn register(&self, fd: BorrowedFd<'_>, token: u64, flags: epoll::EventFlags) -> io::Result<()> {
        Ok(epoll::add(&self.0, fd, epoll::EventData::new_u64(token), flags)?)
    }

    /// A signal ends it too.
    pub fn wait(&self, timeout: Duration) -> io::Result<Vec<u64>> {
        let (mut ready, timeout) = (Vec::with_capacity(64), Timespec::try_from(timeout).ok());
        match epoll::wait(&self.0, spare_capacity(&mut ready), timeout.as_ref()) {
            Err(rustix::io::Errno::INTR) => Ok(0),
            other => other,
        }?;
        Ok(ready.iter().map(|it| it.data.u64()).filter(|&token| token != NO_TOKEN).collect())
    }
}
