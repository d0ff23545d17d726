//! Samples, and what they refer to.

use std::sync::Arc;

use super::{FrameId, StackId, ThreadId, coded_enum};

/// A frame and its callers. Stacks share their outer parts, so they form a tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StackNode {
    /// Always defined before this node.
    pub caller: Option<StackId>,
    pub frame: FrameId,
}

/// A thread while it has one name and runs one program. Unknown texts are empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Thread {
    pub pid: u32,
    pub tid: u32,
    pub name: Arc<str>,
    /// The main thread's name.
    pub process: Arc<str>,
    pub executable: Arc<str>,
    pub cgroup: Arc<str>,
    pub container: Arc<str>,
}

coded_enum! {
    /// What a thread was doing.
    State {
        /// Running on a CPU.
        Running = 0, "running";
        /// In an interruptible wait: a timer, a lock, a pipe.
        Sleeping = 1, "sleeping";
        /// In an uninterruptible wait, usually for a disk.
        DiskWait = 2, "disk-wait";
        /// Ready, and waiting for a CPU.
        Runnable = 3, "runnable";
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    /// Nanoseconds since the header's start. A spool keeps whole microseconds.
    pub time_ns: u64,
    pub thread: ThreadId,
    pub stack: StackId,
    pub cpu: u32,
    pub state: State,
    /// What the sample stands for, in the header's unit.
    pub weight: u64,
}

coded_enum! {
    /// What was lost, and why.
    LossReason {
        /// Samples that found their ring full.
        RingFull = 0, "ring-full";
        /// Samples that the kernel held back to protect itself.
        Throttled = 1, "throttled";
        /// Samples that could not be written.
        Unwritten = 2, "unwritten";
        /// Not samples: reports of mappings, forks and exits. The processes were read again.
        Sideband = 3, "sideband";
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loss {
    /// When it was noticed, on the samples' clock.
    pub time_ns: u64,
    pub reason: LossReason,
    pub count: u64,
}

impl Loss {
    pub fn samples(&self) -> u64 {
        if self.reason == LossReason::Sideband { 0 } else { self.count }
    }
}
