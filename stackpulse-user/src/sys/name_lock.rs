//! Keeps two of our processes from writing to one name in a folder, with no lock file that could be
//! left behind.
//!
//! The lock is on one byte of the folder, at the name's hash. A folder cannot be opened for writing
//! and so takes only read locks, but `F_OFD_GETLK` tells whether anybody else has one:
//! <https://man7.org/linux/man-pages/man2/fcntl_locking.2.html>.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use super::dir::Dir;

const ATTEMPTS: u32 = 10;

/// It ends with this value, or with the process.
pub struct NameLock {
    _folder: File,
}

impl NameLock {
    /// `None` if another process has it.
    pub fn take(dir: &Dir, name: &OsStr) -> io::Result<Option<Self>> {
        for _ in 0..ATTEMPTS {
            let folder = dir.as_file()?;
            control(&folder, libc::F_OFD_SETLK, libc::F_RDLCK, name)?;
            if !has_other_holder(&folder, name)? {
                return Ok(Some(Self { _folder: folder }));
            }
            // Two that come at once both step back, each for its own time. And the workers of a
            // process that was killed hold its locks for a moment longer than it lives.
            drop(folder);
            std::thread::sleep(Duration::from_millis(10 + u64::from(std::process::id() % 23)));
        }
        Ok(None)
    }

    pub fn is_taken(dir: &Dir, name: &OsStr) -> bool {
        dir.as_file().and_then(|folder| has_other_holder(&folder, name)).unwrap_or(false)
    }
}

fn has_other_holder(folder: &File, name: &OsStr) -> io::Result<bool> {
    Ok(control(folder, libc::F_OFD_GETLK, libc::F_WRLCK, name)? != libc::F_UNLCK)
}

/// Returns the kind of lock that the kernel has filled in.
fn control(folder: &File, command: i32, kind: i32, name: &OsStr) -> io::Result<i32> {
    let mut lock = libc::flock {
        l_type: kind as i16,
        l_whence: libc::SEEK_SET as i16,
        l_start: crc32fast::hash(name.as_bytes()).into(),
        l_len: 1,
        l_pid: 0,
    };
    // SAFETY: both commands take a pointer to a `flock`, and this one outlives the call.
    match unsafe { libc::fcntl(folder.as_raw_fd(), command, &raw mut lock) } {
        0 => Ok(lock.l_type.into()),
        _ => Err(io::Error::last_os_error()),
    }
}
