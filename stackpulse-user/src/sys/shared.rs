//! Memory that we share with the kernel.

use std::fs::File;
use std::io;
use std::ops::Deref;
use std::os::fd::AsFd;
use std::sync::atomic::AtomicU64;

use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

/// The memory of a BPF map that is created only if the recording comes to need it.
pub type LazyShared = std::sync::OnceLock<Shared>;

pub struct Shared {
    start: *mut u8,
    len: usize,
}

// SAFETY: the mapping belongs to no thread, and is only written through atomics.
unsafe impl Send for Shared {}
// SAFETY: as above.
unsafe impl Sync for Shared {}

impl Shared {
    pub fn map(fd: impl AsFd, len: usize) -> io::Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel picks the address, so nothing is replaced.
        let start = unsafe { mmap(std::ptr::null_mut(), len, access, MapFlags::SHARED, fd, 0) }?;
        Ok(Self { start: start.cast(), len })
    }

    /// The word at byte `offset`.
    pub fn word(&self, offset: usize) -> &AtomicU64 {
        assert!(offset.is_multiple_of(8) && offset < self.len);
        // SAFETY: it is aligned, and mapped for as long as `self` lives.
        unsafe { AtomicU64::from_ptr(self.start.add(offset).cast()) }
    }

    /// # Safety
    /// Nothing writes the range while the result lives.
    pub unsafe fn bytes(&self, offset: usize, len: usize) -> &[u8] {
        assert!(offset <= self.len && len <= self.len - offset);
        // SAFETY: it is mapped, and the caller promises the rest.
        unsafe { std::slice::from_raw_parts(self.start.add(offset), len) }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // SAFETY: this is our mapping, and every reference into it borrows `self`.
        let _ = unsafe { munmap(self.start.cast(), self.len) };
    }
}

/// A file of sysfs that never changes, mapped whole.
pub struct Constant(Shared);

impl Constant {
    /// `None` unless the kernel can map it.
    pub fn map(file: &File) -> Option<Self> {
        const SYSFS_MAGIC: u64 = 0x6265_6572;
        // A file that was mounted in its place could shrink.
        (rustix::fs::fstatfs(file).ok()?.f_type as u64 == SYSFS_MAGIC).then_some(())?;
        let (len, access) = (file.metadata().ok()?.len() as usize, ProtFlags::READ);
        // SAFETY: the kernel picks the address, so nothing is replaced.
        let start = unsafe { mmap(std::ptr::null_mut(), len, access, MapFlags::PRIVATE, file, 0) };
        Some(Self(Shared { start: start.ok()?.cast(), len }))
    }
}

impl Deref for Constant {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: nothing writes it.
        unsafe { self.0.bytes(0, self.0.len) }
    }
}
