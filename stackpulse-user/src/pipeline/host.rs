//! What the pipeline asks of the system that its events come from.

use std::fs::File;
use std::io;
use std::sync::Arc;

use crate::model::{FileId, LabelSet, Region};
use crate::runtime::interface::{BpfSettings, Runtime};
use crate::runtime::target::Target;
use crate::sys::root::Root;
use crate::sys::shared::LazyShared;
use crate::sys::worker::Workers;

/// A process as it is now.
pub struct Snapshot {
    /// When it was taken, on the events' clock.
    pub time_ns: u64,
    pub name: String,
    pub executable: Option<String>,
    pub threads: Vec<u32>,
    /// A thread that has not exited, through which its files can be reached.
    pub living: u32,
    pub regions: Vec<Region>,
    /// The mappings of files whose earlier parts may have been replaced by the code that precedes them.
    pub neighbours: Vec<Region>,
    /// The address of OpenTelemetry's process context.
    pub context: Option<u64>,
}

/// A mapping, and who made it when.
#[derive(Clone, Copy)]
pub struct MappedRegion<'a> {
    pub region: &'a Region,
    pub tid: u32,
    pub time_ns: u64,
}

/// A process's root folder, as it was last seen. `None` is our own.
pub type LastRoot = Option<Arc<Root>>;

/// The questions that are answered at once. The defaults suit a finished recording.
pub trait Host {
    fn system(&self) -> Arc<dyn System>;

    /// Those that make the calls to [`Self::system`].
    fn workers(&self) -> Workers {
        Workers::inline()
    }

    fn runtimes(&self) -> &'static [Runtime] {
        crate::runtime::ALL
    }

    /// Whether the processes are those of the running system.
    fn is_live(&self) -> bool {
        false
    }

    fn has_cgroup_v1(&self) -> bool {
        false
    }

    /// Whether live samples come without what BPF collects: runtimes' data, and the cgroup's id.
    fn lacks_bpf(&self) -> bool {
        false
    }

    /// The memory of a runtime's own BPF array.
    fn bpf_array(&self, _name: &str) -> Option<Arc<LazyShared>> {
        None
    }

    fn is_target(&self, _pid: u32) -> bool {
        true
    }

    /// Whether the children of a target are targets.
    fn includes_children(&self) -> bool {
        true
    }

    fn exists(&self, _pid: u32) -> bool {
        true
    }

    /// Tells the source of samples what a process needs.
    fn set_runtime(&mut self, _pid: u32, _settings: Option<&BpfSettings>) {}
}

/// The questions that take a file, `/proc` or a target's memory, and so can block for good.
pub trait System: Send + Sync {
    fn scan(&self, _pid: u32) -> io::Result<Snapshot> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// The very file that is mapped, and an id that no other file has while it is open.
    fn open(&self, mapped: MappedRegion<'_>, root: &mut LastRoot) -> io::Result<(File, FileId)>;

    fn vdso(&self, mapped: MappedRegion<'_>) -> io::Result<Vec<u8>>;

    /// The path of the cgroup `id`, in which `pid` was sampled.
    fn cgroup(&self, _id: u64, _pid: u32) -> Option<Arc<str>> {
        None
    }

    /// A process's path in the unified hierarchy, unless it has ended.
    fn unified_cgroup(&self, _pid: u32) -> Option<Arc<str>> {
        None
    }

    /// A process's path in a hierarchy of version 1, unless it has ended.
    fn v1_cgroup(&self, _pid: u32) -> Option<Arc<str>> {
        None
    }

    /// A container's labels. `None` if they may come later.
    fn container(&self, _id: &str, _cgroup: &str) -> io::Result<Option<LabelSet>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// A process's arguments, unless it has gone on to a program with another `name`.
    fn command_line(&self, _pid: u32, _name: &str) -> Option<Arc<str>> {
        None
    }

    /// If a process has its `name` from a link to its `executable`, all of the link's name.
    fn link(&self, _pid: u32, _name: &str, _executable: &str) -> Option<Arc<str>> {
        None
    }

    /// A process, for its runtimes. `tid` is one of its threads.
    fn target(&self, pid: u32, tid: u32) -> io::Result<Arc<dyn Target>>;
}
