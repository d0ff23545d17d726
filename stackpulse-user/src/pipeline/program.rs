//! What is kept about the program that a process runs.

use std::io;
use std::sync::Arc;

use super::host::{LastRoot, Snapshot};
use super::module::Content;
use super::moved_code::MovedCode;
use super::resources::Resource;
use super::threads::Threads;
use super::watch::Watch;
use crate::process;
use crate::runtime::Instances;
use crate::sys::worker::Task;

pub type Process = process::Process<Content, Program>;

#[derive(Default)]
pub struct Program {
    pub threads: Threads,
    pub root: LastRoot,
    /// Its command line, once that has been read.
    pub command: Option<Arc<str>>,
    /// Its parent, that one's parent and so on, as far as we saw them fork; then zeros.
    pub ancestors: [u32; 4],
    /// Its path in the unified cgroup hierarchy, if that was read since its samples have no id.
    pub cgroup: Option<Arc<str>>,
    /// Its path in a cgroup hierarchy of version 1, once that has been read.
    pub v1_cgroup: Option<Arc<str>>,
    /// The id of the cgroup in its last description of a thread.
    pub cgroup_id: Option<u64>,
    pub resource: Resource,
    pub runtimes: Instances,
    pub watches: Vec<Watch>,
    pub moved_code: MovedCode,
    /// Events about it may have been lost.
    pub is_stale: bool,
    /// It has started within the recording.
    pub saw_exec: bool,
    /// Its last scan has stalled, so an address in no mapping may well be in one.
    pub is_unscanned: bool,
    /// When it was last scanned to repair its mappings. Events from before then tell nothing new.
    pub repaired_ns: u64,
    /// The hash of what the last scan found, unless an event has come since.
    pub scanned: Option<u64>,
    /// Its events and samples wait while there is one.
    pub scan: Option<Box<Scan>>,
}

/// A reading of a process's mappings from `/proc`, and of their files, that is in progress.
pub struct Scan {
    pub cause: ScanCause,
    /// Of the event or sample that called for it.
    pub time_ns: u64,
    pub task: Option<Task<io::Result<Snapshot>>>,
    pub snapshot: Option<Snapshot>,
    /// Of the snapshot's first regions.
    pub contents: Vec<Content>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ScanCause {
    /// It ran before we knew of it. If events were lost, it may have changed since its samples.
    Attach { after_loss: bool },
    /// Its events may have been lost.
    Stale,
    /// A stack has left its mappings, as after `mremap`, which the kernel does not report, or has
    /// ended at a file that may answer by now.
    UnknownCode,
}

impl Scan {
    pub fn new(cause: ScanCause, time_ns: u64) -> Box<Self> {
        Box::new(Self { cause, time_ns, task: None, snapshot: None, contents: Vec::new() })
    }

    /// Whether older samples are still to come, for which we do not know if a new mapping was there.
    pub fn is_repair(&self) -> bool {
        self.cause != ScanCause::Attach { after_loss: false }
    }
}
