//! Samples, and what they refer to.

use std::sync::Arc;

use super::change::Change;
use super::coded::coded_enum;
use super::ids::{FrameId, LabelSetId, LinkId, StackId, StreamId, ThreadId};
use super::label::LabelSet;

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
    /// Its container's id, and what else is known of that: its name, pod and so on.
    pub container: Arc<str>,
    pub labels: LabelSet,
    /// The name of the link through which the executable was started, unless its own name holds that.
    pub link: Arc<str>,
    /// The process's arguments, with spaces between them. Kept only on request: they may hold secrets.
    pub command: Arc<str>,
}

impl Thread {
    /// The kernel cuts a thread's name to this many bytes.
    pub const MAX_NAME: usize = 15;

    /// The keys of [`Self::deployment`].
    pub const NAMESPACE: &str = "namespace";
    pub const POD: &str = "pod";
    pub const CONTAINER_NAME: &str = "container_name";
    pub const WORKLOAD: &str = "workload";
    pub const UNIT: &str = "unit";
    pub const SERVICE_NAME: &str = "service.name";

    /// Whether it is no thread, but stands for a kind of its process's [tasks](super::task).
    pub fn is_for_tasks(&self) -> bool {
        self.tid == 0 && self.pid != 0
    }

    /// The labels that say what it was deployed as: its container's, and its unit.
    pub fn deployment(&self) -> impl Iterator<Item = (&str, &str)> {
        let labels = self.labels.pairs().iter().map(|(key, value)| (&**key, &**value));
        labels.chain(self.unit().map(|unit| (Self::UNIT, unit)))
    }

    /// Its innermost systemd service or scope, unless that only holds a container or runs pods.
    pub fn unit(&self) -> Option<&str> {
        let is_unit = |name: &&str| matches!(name.rsplit_once('.'), Some((_, "service" | "scope")));
        let unit = self.cgroup.rsplit('/').find(is_unit)?;
        let is_container = !self.container.is_empty() && unit.contains(&*self.container);
        (!is_container && !self.cgroup.contains("kubepods")).then_some(unit)
    }

    /// The process's name, and all of it if its link or its executable tells what was cut.
    pub fn program(&self) -> &str {
        let file = self.executable.rsplit('/').next().unwrap_or_default();
        let is_cut =
            |name: &&str| self.process.len() == Self::MAX_NAME && name.starts_with(&*self.process);
        [&*self.link, file].into_iter().find(is_cut).unwrap_or(&self.process)
    }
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
        /// Off the CPU until it gets its interpreter's global lock.
        GilWait = 4, "gil-wait";
        /// Ready, but its cgroup has used up its quota of CPU time.
        Throttled = 5, "throttled";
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
    /// How many events or objects it stands for. Mostly 1, and 0 for a snapshot of tasks, whose
    /// duration is only the time since the one before.
    pub count: u32,
    pub labels: Option<LabelSetId>,
    pub link: Option<LinkId>,
    /// Only, and always, in a live stream.
    pub change: Option<Change>,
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
            change: None,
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
        /// Not samples: stacks that changed while they were read. Their time is counted otherwise.
        Changed = 5, "changed";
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

impl LossReason {
    pub fn is_of_samples(self) -> bool {
        !matches!(self, Self::Sideband | Self::Changed)
    }
}

impl Loss {
    pub fn samples(&self) -> u64 {
        if self.reason.is_of_samples() { self.count } else { 0 }
    }
}
