//! What ended a wait.

pub use stackpulse_common::wake::Futex;

use super::Thread;

/// What the sample of a waker is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wake {
    /// The thread that is woken, and the [`Wait::since_ns`](super::Wait::since_ns) of its wait.
    pub woken: u32,
    pub since_ns: u64,
    pub release: Option<Release>,
    /// If not, nothing of its process may be read.
    pub is_target: bool,
    /// The kernel's frames always come, since they tell a thread from an interrupt.
    pub shows_kernel: bool,
}

/// A wake-up through a futex, which also concerns those that sleep on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Release {
    pub futex: Futex,
    /// The time since the release before it, recorded or not.
    pub held_ns: u64,
    /// It was recorded at a chance of `held_ns / gap_ns`, and surely if that is 1 or more.
    pub gap_ns: u64,
}

/// A waker that is no thread. Its [`Link`](super::Link) has a stand-in with the ids 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum WakeCause {
    Timer,
    /// A disk or the network.
    Io,
    /// Any other.
    Interrupt,
}

impl WakeCause {
    pub fn of(thread: &Thread) -> Option<Self> {
        let all = [Self::Timer, Self::Io, Self::Interrupt];
        all.into_iter().find(|cause| thread.tid == 0 && cause.name() == &*thread.name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Timer => "[timer]",
            Self::Io => "[io]",
            Self::Interrupt => "[interrupt]",
        }
    }

    pub fn stand_in(self) -> Thread {
        Thread { name: self.name().into(), process: self.name().into(), ..Thread::default() }
    }
}
