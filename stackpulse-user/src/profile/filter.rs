//! Which samples and frames a profile keeps.

use regex::Regex;

use super::condition::Condition;
use super::range::Moment;
use crate::model::{FrameKind, State, Thread};

/// The default keeps every sample. A sample must pass all the conditions that are set.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// The default is the first.
    pub stream: Option<String>,
    pub conditions: Vec<Condition>,
    pub from: Option<Moment>,
    pub to: Option<Moment>,
    pub pids: Vec<u32>,
    pub tids: Vec<u32>,
    pub process: Option<Regex>,
    pub thread: Option<Regex>,
    pub cgroup: Option<Regex>,
    pub container: Option<Regex>,
    pub states: Vec<State>,
    /// Drops the threads that do next to nothing but sleep in one place.
    pub hide_idle: bool,
    /// Keeps the samples with a matching function.
    pub focus: Option<Regex>,
    /// Drops the samples with a matching function.
    pub ignore: Option<Regex>,
    /// Takes matching functions out of the stacks. Their time goes to their callers.
    pub hide: Option<Regex>,
    pub hide_kernel: bool,
    pub hide_inlined: bool,
    pub frames: Frames,
}

/// How an interpreter's stacks are shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Frames {
    /// Interpreted functions in place of the interpreter's own.
    #[default]
    Mixed,
    All,
    Interpreted,
    /// The interpreter's own functions alone, as a profiler that knows no interpreter shows them.
    Native,
}

impl Filter {
    pub(super) fn keeps_thread(&self, thread: &Thread) -> bool {
        let matches =
            |regex: &Option<Regex>, text| regex.as_ref().is_none_or(|it| it.is_match(text));
        allows(&self.pids, &thread.pid)
            && allows(&self.tids, &thread.tid)
            && matches(&self.process, &thread.process)
            && matches(&self.thread, &thread.name)
            && matches(&self.cgroup, &thread.cgroup)
            && matches(&self.container, &thread.container)
    }

    pub(super) fn keeps_state(&self, state: State) -> bool {
        allows(&self.states, &state)
    }

    pub(super) fn shows(&self, kind: FrameKind) -> bool {
        match (self.frames, kind) {
            (Frames::Interpreted, kind) => kind == FrameKind::Interpreted,
            (frames, FrameKind::Evaluator) => frames != Frames::Mixed,
            (frames, FrameKind::Interpreted) => frames != Frames::Native,
            (_, FrameKind::Kernel) => !self.hide_kernel,
            _ => true,
        }
    }
}

fn allows<T: PartialEq>(list: &[T], value: &T) -> bool {
    list.is_empty() || list.contains(value)
}
