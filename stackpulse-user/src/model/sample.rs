//! Samples, and what they refer to.

use std::sync::Arc;

use super::coded::coded_enum;
use super::ids::{FrameId, LabelSetId, LinkId, StackId, StreamId, ThreadId};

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
    State("state") {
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

coded_enum! {
    /// What a linked stack is to its sample.
    LinkRole("role") {
        /// It ended the sample's wait.
        Waker = 0, "waker";
        /// It started the sample's task, or awaits it.
        Parent = 1, "parent";
        /// The link was in a damaged block of the spool.
        Damaged = 2, "damaged";
    }
}

/// A second stack that explains a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Link {
    pub role: LinkRole,
    pub thread: ThreadId,
    pub stack: StackId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    pub stream: StreamId,
    /// Nanoseconds since the header's start; of an interval, to its beginning. A spool keeps whole
    /// microseconds.
    pub time_ns: u64,
    /// The length of this one wait or call, and 0 for an instant. A wait that was picked from many
    /// weighs more than it lasted.
    pub duration_ns: u64,
    pub thread: ThreadId,
    pub stack: StackId,
    pub cpu: u32,
    pub state: State,
    /// What the sample stands for, in its stream's unit.
    pub weight: u64,
    /// How many events or objects it stands for. Mostly 1.
    pub count: u32,
    pub labels: Option<LabelSetId>,
    pub link: Option<LinkId>,
}

const _: () = assert!(size_of::<Sample>() == 56, "queues and windows hold many samples");

impl Sample {
    /// One instant of a thread that runs on CPU 0, with no labels and no link.
    #[inline]
    pub fn new(
        stream: StreamId,
        time_ns: u64,
        thread: ThreadId,
        stack: StackId,
        weight: u64,
    ) -> Self {
        let (duration_ns, cpu, state, count, labels, link) = (0, 0, State::Running, 1, None, None);
        Self {
            stream,
            time_ns,
            duration_ns,
            thread,
            stack,
            cpu,
            state,
            weight,
            count,
            labels,
            link,
        }
    }
}

/// From this time on, a stream is sampled with another period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PeriodChange {
    /// On the samples' clock.
    pub time_ns: u64,
    pub stream: StreamId,
    /// In the stream's unit. Never 0.
    pub period: u64,
}

coded_enum! {
    /// What was lost, and why.
    LossReason("reason") {
        /// Samples that found their ring full.
        RingFull = 0, "ring-full";
        /// Samples that the kernel held back to protect itself.
        Throttled = 1, "throttled";
        /// Samples that could not be written.
        Unwritten = 2, "unwritten";
        /// Not samples: reports of mappings, forks and exits. The processes were read again.
        Sideband = 3, "sideband";
        /// Samples that found the queue of those that wait for their files full.
        Backlog = 4, "backlog";
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loss {
    /// When it was noticed, on the samples' clock.
    pub time_ns: u64,
    /// `None` if the stream is not known, as when streams share a ring.
    pub stream: Option<StreamId>,
    pub reason: LossReason,
    pub count: u64,
}

impl Loss {
    pub fn samples(&self) -> u64 {
        if self.reason == LossReason::Sideband { 0 } else { self.count }
    }
}
