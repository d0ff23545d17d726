//! The memory into which the kernel writes an event's records.

use std::io;
use std::mem::offset_of;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};

use perf_event_open_sys::bindings::perf_event_mmap_page;

use crate::sys::shared::Shared;

/// More than the longest record that is no sample.
const MARGIN: usize = 8 << 10;

/// Positions count all bytes that were ever written.
pub struct Ring {
    fd: OwnedFd,
    memory: Shared,
    /// The offset of the data in the mapping.
    data: usize,
    len: usize,
}

impl Ring {
    /// `len` is a power of two, and a page at least.
    pub(super) fn map(fd: OwnedFd, len: usize) -> io::Result<Self> {
        let data = rustix::param::page_size();
        Ok(Self { memory: Shared::map(&fd, data + len)?, fd, data, len })
    }

    fn tail(&self) -> &AtomicU64 {
        self.memory.word(offset_of!(perf_event_mmap_page, data_tail))
    }

    /// What the kernel has written, and we have not yet released.
    pub fn unread(&self) -> Range<u64> {
        let head = self.memory.word(offset_of!(perf_event_mmap_page, data_head));
        self.tail().load(Ordering::Relaxed)..head.load(Ordering::Acquire)
    }

    /// Whether a record of `len` may have found no room, while the tail was at `position`.
    pub fn was_full(&self, position: u64, len: usize) -> bool {
        (self.unread().end - position) as usize + len >= self.len
    }

    /// Lets the kernel overwrite all before `position`.
    pub fn release(&mut self, position: u64) {
        self.tail().store(position, Ordering::SeqCst);
    }

    /// `range` before the ring's end, and its rest at the ring's start.
    ///
    /// # Safety
    /// It lies within [`Self::unread`].
    unsafe fn parts(&self, range: Range<u64>) -> [&[u8]; 2] {
        let (start, len) = (range.start as usize & (self.len - 1), range.end - range.start);
        let first = (len as usize).min(self.len - start);
        // SAFETY: the kernel leaves alone what lies between the tail and the head, and the tail
        // cannot move while `self` is borrowed.
        [(start, first), (0, len as usize - first)]
            .map(|(offset, len)| unsafe { self.memory.bytes(self.data + offset, len) })
    }

    /// The unread bytes from `start` on, `len` at most. Those that wrap around are joined in `spare`.
    pub fn bytes<'a>(&'a self, start: u64, len: usize, spare: &'a mut Vec<u8>) -> &'a [u8] {
        let unread = self.unread();
        let range = [start, start + len as u64].map(|it| it.clamp(unread.start, unread.end));
        // SAFETY: it has just been clamped.
        match unsafe { self.parts(range[0]..range[1]) } {
            [whole, []] => whole,
            parts => {
                spare.clear();
                parts.into_iter().for_each(|part| spare.extend_from_slice(part));
                spare
            }
        }
    }

    /// Moves all records to `out`. Returns whether the ring was full: the kernel itself tells of a
    /// loss only with the next record, which may be long in coming.
    pub fn read(&mut self, out: &mut Vec<u8>) -> bool {
        let unread = self.unread();
        // SAFETY: it is the unread range itself.
        let parts = unsafe { self.parts(unread.clone()) };
        parts.into_iter().for_each(|part| out.extend_from_slice(part));
        self.release(unread.end);
        self.was_full(unread.start, MARGIN)
    }
}

impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}
