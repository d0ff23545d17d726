//! What a stalled worker must not keep when the program ends.

use std::fs::{self, File};
use std::os::fd::AsRawFd;

use super::pool::is_any_busy;

/// The program's last call. A stalled worker outlives it and shares its descriptors, so the reader of
/// our output would wait for that worker, and a port that we listen on would stay taken. Files are
/// left alone, since closing one can block.
pub fn release_descriptors() {
    let Some(null) = is_any_busy().then(|| File::open("/dev/null").ok()).flatten() else { return };
    let entries: Vec<_> = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten().collect();
    for entry in entries {
        // Sockets, pipes and BPF objects have names such as `socket:[7]`.
        let is_file = fs::read_link(entry.path()).is_ok_and(|target| target.is_absolute());
        if let Some(fd) = entry.file_name().to_str().and_then(|name| name.parse().ok())
            && (fd <= libc::STDERR_FILENO || !is_file)
        {
            // SAFETY: the descriptor stays open, so whoever owns it still owns a valid one.
            unsafe { libc::dup2(null.as_raw_fd(), fd) };
        }
    }
}
