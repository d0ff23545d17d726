//! Our own share of the system's resources.

use rustix::process::{
    Resource, Rlimit, getpriority_process, getrlimit, setpriority_process, setrlimit,
};

/// The limit on descriptors as we found it.
#[derive(Clone, Copy)]
pub struct FileLimit(Rlimit);

impl FileLimit {
    /// We hold a descriptor for each mapped file, and a few for each CPU.
    pub fn raise() -> Self {
        let found = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: found.maximum, ..found });
        Self(found)
    }

    pub fn current() -> usize {
        getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize)
    }

    /// A command must get the limit that it would have had without us.
    pub fn restore(self) -> rustix::io::Result<()> {
        setrlimit(Resource::Nofile, self.0)
    }
}

/// Holds the limit on locked memory at its most. A command must not inherit that.
pub struct LockLimit(Rlimit);

impl LockLimit {
    pub fn raise() -> Self {
        let found = getrlimit(Resource::Memlock);
        let _ = setrlimit(Resource::Memlock, Rlimit { current: None, maximum: None })
            .or_else(|_| setrlimit(Resource::Memlock, Rlimit { current: found.maximum, ..found }));
        Self(found)
    }

    /// `None` if there is no limit.
    pub fn current() -> Option<u64> {
        getrlimit(Resource::Memlock).current
    }
}

impl Drop for LockLimit {
    fn drop(&mut self) {
        let _ = setrlimit(Resource::Memlock, self.0);
    }
}

/// The reader has little to do, but a ring fills if it waits behind the target.
pub const READER_NICENESS: i32 = -10;

/// Holds this thread's niceness below 0, where that is allowed.
pub struct Priority {
    is_raised: bool,
}

impl Priority {
    pub fn raise(niceness: i32) -> Self {
        // A niceness that the user has chosen is kept.
        Self {
            is_raised: getpriority_process(None) == Ok(0)
                && setpriority_process(None, niceness).is_ok(),
        }
    }
}

impl Drop for Priority {
    fn drop(&mut self) {
        if self.is_raised {
            let _ = setpriority_process(None, 0);
        }
    }
}
