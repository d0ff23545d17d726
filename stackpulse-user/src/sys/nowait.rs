//! Lets the thread that drains the rings use what the page cache holds of a file, and nothing more.
//!
//! An unwind rule takes a few small reads, which cost less than to wake a worker. So the same code
//! first runs in an [`attempt`], where a read that could block fails and voids the result.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, IoSliceMut};
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

use rustix::io::{ReadWriteFlags, preadv2};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    MayBlock,
    Attempting,
    Failed,
}

thread_local! {
    static MODE: Cell<Mode> = const { Cell::new(Mode::MayBlock) };
}

/// `None` if `function` would have had to wait. It must not panic, and may keep nothing that follows
/// from a failed read, unless in a [`lazy`] cell.
pub fn attempt<T>(function: impl FnOnce() -> T) -> Option<T> {
    MODE.set(Mode::Attempting);
    let result = function();
    (MODE.replace(Mode::MayBlock) == Mode::Attempting).then_some(result)
}

/// In an attempt, fails unless all the bytes are cached and the file system can say so (`RWF_NOWAIT` in
/// <https://man7.org/linux/man-pages/man2/readv.2.html>). FUSE, NFS and overlayfs cannot.
pub fn read_exact_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    let len = bytes.len();
    let mut read = || preadv2(file, &mut [IoSliceMut::new(bytes)], offset, ReadWriteFlags::NOWAIT);
    match MODE.get() {
        Mode::Attempting if read() == Ok(len) => Ok(()),
        Mode::MayBlock => file.read_exact_at(bytes, offset),
        _ => {
            MODE.set(Mode::Failed);
            Err(io::ErrorKind::WouldBlock.into())
        }
    }
}

/// The value of a cell that takes long to fill, or that another thread may be filling. An attempt
/// fails if it is still empty, and gets `None`.
pub fn lazy<T>(cell: &OnceLock<T>, fill: impl FnOnce() -> T) -> Option<&T> {
    if MODE.get() == Mode::MayBlock {
        return Some(cell.get_or_init(fill));
    }
    cell.get().or_else(|| {
        MODE.set(Mode::Failed);
        None
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_attempt_fills_no_cell_but_uses_a_full_one() {
        let cell = OnceLock::new();
        assert_eq!(attempt(|| lazy(&cell, || 1)), None);
        assert_eq!(lazy(&cell, || 2), Some(&2));
        assert_eq!(attempt(|| lazy(&cell, || 3)), Some(Some(&2)));
    }

    #[test]
    fn a_file_system_that_might_block_fails_an_attempt() {
        let (file, mut bytes) = (File::open("/proc/self/maps").unwrap(), [0; 4]);
        assert!(attempt(|| read_exact_at(&file, &mut bytes, 0)).is_none());
        assert!(read_exact_at(&file, &mut bytes, 0).is_ok());
    }
}
