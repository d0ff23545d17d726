//! Who ends a wait, and who released its lock meanwhile. `docs/waits.md` explains the method.

use bytemuck::{Pod, Zeroable};

/// The word that a thread sleeps on. All zeros for any other wait.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct Futex {
    /// In the sleeper's memory.
    pub address: u64,
    /// Its process, or 0 if the word may be shared with others.
    pub pid: u64,
}

impl Futex {
    /// The same for both words of an aligned pair, such as those that glibc's conditions alternate between.
    #[must_use]
    #[inline]
    pub fn pair(self) -> Self {
        Self { address: self.address & !7, ..self }
    }
}

/// The values of [`Wake::waker`].
pub mod waker {
    /// A thread of a program that is no target.
    pub const OUTSIDER: u32 = 0;
    /// A thread of the kernel that is no target.
    pub const KERNEL_THREAD: u32 = 1;
    /// A target, whose [`WAKER`](crate::record::kind::WAKER) record follows.
    pub const TARGET: u32 = 2;
}

/// A wake-up, and the task that was on the CPU for it, which in an interrupt is a bystander. That
/// CPU's kernel stack follows, to the record's end.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Wake {
    /// [`Clock::since_ns`](crate::wait::Clock::since_ns) of the wait that it ends.
    pub since_ns: u64,
    /// Of that wait, if the waker is in a call of `futex` too. The wake-up is then a *release*.
    pub futex: Futex,
    /// For a release: the time since the one before, copied or not.
    pub held_ns: u64,
    /// It was copied at a chance of `held_ns / gap_ns`, and surely if that is 1 or more.
    pub gap_ns: u64,
    /// The waker's name, ended by a NUL.
    pub comm: [u64; 2],
    /// The waker's process.
    pub pid: u32,
    /// Its thread.
    pub tid: u32,
    /// The thread that is woken.
    pub woken: u32,
    /// One of [`waker`].
    pub waker: u32,
}
