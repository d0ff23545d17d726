//! Errors that any call can give, whatever it was asked to do, when a resource has run out.

use std::io;

pub const MEMORY_CURE: &str = "free some memory, or raise the limit on it (ulimit -v, MemoryMax)";

/// What to do about `error`, if it is such a one.
pub fn cure(error: &io::Error) -> Option<&'static str> {
    Some(match error.raw_os_error() {
        Some(libc::EMFILE) => "raise the limit on open files (ulimit -n, LimitNOFILE)",
        Some(libc::ENFILE) => "raise the host's limit on open files, fs.file-max",
        // A new thread fails in this way both for its stack and for its id: pthread_create(3).
        Some(libc::EAGAIN) => {
            "raise the limit on memory (ulimit -v) or on processes (ulimit -u, TasksMax)"
        }
        _ if error.kind() == io::ErrorKind::OutOfMemory => MEMORY_CURE,
        _ => return None,
    })
}

/// The same, with `usual` for all other errors.
pub fn cure_or<'a>(error: &io::Error, usual: &'a str) -> &'a str {
    cure(error).unwrap_or(usual)
}
