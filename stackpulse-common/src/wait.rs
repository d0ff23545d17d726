//! Time off the CPU. `docs/waits.md` explains the method.

use bytemuck::{Pod, Zeroable};

use crate::wake::Futex;

/// What the scheduler's programs are loaded with.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Settings {
    /// A CPU copies one stack in this time, on average at most.
    pub gap_ns: u32,
    /// Whether to record who ends waits.
    pub wakers: u32,
    /// Unless it is 0, all waits of this length are recorded, and no others.
    pub min_wait_us: u32,
    /// One of [`late_copy`].
    pub late_copy: u32,
    /// The [kind](crate::record::kind) of the records that the sampler writes.
    pub record: u32,
}

/// Where the stack of a wait is copied if that was passed over, and turned out long.
pub mod late_copy {
    /// Nowhere.
    pub const NEVER: u32 = 0;
    /// As the thread leaves its system call, or the CPU.
    pub const AT_SYSCALL_EXIT: u32 = 1;
    /// As it leaves the scheduler. That has a tracepoint from Linux 6.16 on.
    pub const AT_SCHEDULER_EXIT: u32 = 2;
}

/// The values of [`Report::user_stack`]: which of the thread's records goes with the kernel stack.
pub mod user_stack {
    /// None, and there is no kernel stack.
    pub const NONE: u32 = 0;
    /// The last [`WAITING`](crate::record::kind::WAITING) one.
    pub const EARLIER: u32 = 1;
    /// The next [`RESUMED`](crate::record::kind::RESUMED) or `WAITING` one.
    pub const LATER: u32 = 2;
}

/// The bits of [`Clock::flags`].
pub mod flag {
    /// The thread has begun to wait for a CPU, and [`Clock::throttled_time`](super::Clock) is of then.
    pub const QUEUED: u16 = 1;
    /// Its cgroup was out of quota then.
    pub const THROTTLED: u16 = 1 << 1;
    /// It is counted among the sleepers on its futex.
    pub const ON_FUTEX: u16 = 1 << 2;
    /// And among those whose waits were chosen.
    pub const WATCHES_FUTEX: u16 = 1 << 3;
    /// Its last wait may have been a turn of one for Python's global lock.
    pub const AFTER_TURN: u16 = 1 << 4;
}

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

/// The values of [`Clock::stack`].
pub mod stack {
    /// The wait was not chosen.
    pub const PASSED_OVER: u32 = 0;
    /// It was chosen, and there was no room for its stack.
    pub const CHOSEN: u32 = 1;
    /// Its stack is in a ring.
    pub const COPIED: u32 = 2;
}

/// However many threads there are, each should have a stack for this much of its waiting.
pub const THREAD_GAP_NS: u64 = 100_000_000;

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
    /// The part of those totals that was left to chance: the chosen ones of these waits stand for all.
    pub by_chance: [u64; 4],
    /// When the current interval began.
    pub since_ns: u64,
    /// When the thread was woken from it and began to wait for a CPU, or 0.
    pub woken_ns: u64,
    /// The `since_ns` of the last wait that a scan saw. Scans write nothing else.
    pub seen_ns: u64,
    /// The process. A dying task has no id in a nested namespace, so it is kept here.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// How the current interval began.
    pub state: u32,
    /// The wait had a chance of one in this many to be chosen. 0 if no hook saw it begin.
    pub one_in: u32,
    /// One of [`stack`].
    pub stack: u32,
    /// Where the wait began, as an index into the table of expected lengths.
    pub site: u32,
    /// The low half of the time for which its run queue had been throttled when it joined that.
    pub throttled_time: u32,
    /// The CPU of that queue.
    pub queue_cpu: u16,
    /// About the current interval: see [`flag`].
    pub flags: u16,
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
    /// The thread's name, ended by a NUL.
    pub comm: [u64; 2],
    /// The id of its cgroup.
    pub cgroup: u64,
    /// One of [`occasion`].
    pub occasion: u32,
    /// The CPU that the thread was last on.
    pub cpu: u32,
    /// One of [`user_stack`].
    pub user_stack: u32,
    /// Whether its cgroup was out of quota while it waited for a CPU.
    pub is_throttled: u32,
    /// Only if wakers are recorded.
    pub futex: Futex,
    /// Only for a later stack: the sum of the user's stack and instruction pointers, which tells
    /// whether the thread has moved on by then.
    pub place: u64,
}

/// Whether the reader should scan all threads, and what it asks of that scan and of the hooks.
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
    /// Until the first scan is over, when the hooks were attached. After that, 0.
    pub attached_ns: u64,
    /// The hooks copy this many times fewer stacks than they were loaded for. At least 1.
    pub stride: u64,
    /// How many stacks the scans have left out because their threads ran meanwhile.
    pub changed: u64,
}
