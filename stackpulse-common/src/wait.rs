//! Time off the CPU. `docs/waits.md` explains the method.

use bytemuck::{Pod, Zeroable};

/// The values of [`Clock::state`], and the indices of [`Clock::totals`].
pub mod state {
    /// On a CPU.
    pub const RUNNING: u32 = 0;
    /// In an interruptible wait.
    pub const SLEEPING: u32 = 1;
    /// In an uninterruptible wait.
    pub const DISK_WAIT: u32 = 2;
    /// Waiting for a CPU.
    pub const RUNNABLE: u32 = 3;
}

/// The values of [`Report::occasion`].
pub mod occasion {
    /// The wait is over: the thread has a CPU again.
    pub const SWITCHED_IN: u32 = 0;
    /// A scan found the thread in a long wait.
    pub const LONG_WAIT: u32 = 1;
    /// A scan asked every thread for its totals.
    pub const POLLED: u32 = 2;
    /// The thread has died, or is no target any more.
    pub const ENDED: u32 = 3;
}

/// How many threads can be timed at once.
pub const MAX_THREADS: u32 = 1 << 16;

/// As [`Clock::since_ns`]: the other fields are being changed.
pub const CHANGING: u64 = 0;

/// The exact account of one thread's time. An interval is one stay on a CPU, or one wait.
///
/// The scheduler's hooks write it, and a thread scan reads it on another CPU with no lock.
/// [`Self::since_ns`] serves as the count of a [sequence lock]: a hook sets it to [`CHANGING`] before
/// it changes the totals, and to a later time after.
///
/// [sequence lock]: https://docs.kernel.org/locking/seqlock.html
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct Clock {
    /// When the account was opened.
    pub opened_ns: u64,
    /// The time of the intervals that are over.
    pub totals: [u64; 4],
    /// When the current interval began.
    pub since_ns: u64,
    /// When the thread was woken from it and began to wait for a CPU, or 0.
    pub woken_ns: u64,
    /// The `since_ns` of the last wait that a scan saw. Scans write nothing else.
    pub seen_ns: u64,
    /// The thread.
    pub tid: u32,
    /// How the current interval began.
    pub state: u32,
    /// The wait's stack was copied at a chance of one in this many, or with 0 was not.
    pub one_in: u32,
    /// Where the wait began, as an index into the table of expected lengths.
    pub site: u32,
}

impl Clock {
    /// How much of the interval was spent in [`Self::state`], and how much after that for a CPU.
    #[must_use]
    pub fn interval(&self, now_ns: u64) -> [u64; 2] {
        let len = now_ns.saturating_sub(self.since_ns);
        let queued =
            if self.woken_ns == 0 { 0 } else { now_ns.saturating_sub(self.woken_ns).min(len) };
        [len - queued, queued]
    }
}

/// A thread's clock at a record's time. Its kernel stack follows, to the record's end.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Report {
    /// Before the event changed it.
    pub clock: Clock,
    /// One of [`occasion`].
    pub occasion: u32,
    /// The CPU that the thread was last on.
    pub cpu: u32,
    /// Whether the thread's last [`WAITING`](crate::record::kind::WAITING) record is of this wait,
    /// and has yet to be joined with the kernel stack.
    pub has_stack: u64,
}

/// Whether the reader should scan all threads, and what it asks of that scan.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct ScanRequest {
    /// A wait that may turn out long was not sure to be sampled. BPF sets this, and the reader clears it.
    pub is_wanted: u64,
    /// Copy the stacks of the waits that are this old.
    pub least_age_ns: u64,
    /// Whether every thread reports its totals.
    pub reports_all: u64,
    /// Whether to copy also the stacks that an earlier scan has copied.
    pub copies_again: u64,
}
