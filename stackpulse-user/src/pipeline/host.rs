//! What the pipeline asks of the system that its events come from.

use std::fs::File;
use std::io;
use std::sync::Arc;

use stackpulse_common::runtime::Runtime;

use crate::model::{FileId, Region};
use crate::sys::root::Root;
use crate::sys::shared::LazyShared;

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
}

/// A mapping, and who made it when.
#[derive(Clone, Copy)]
pub struct Sighting<'a> {
    pub region: &'a Region,
    pub tid: u32,
    pub time_ns: u64,
}

/// A process's root folder, as it was last seen. `None` is our own.
pub type LastRoot = Option<Arc<Root>>;

pub trait Host {
    /// Whether the processes are those of the running system.
    fn is_live(&self) -> bool {
        false
    }

    /// The table by which the source of samples knows which Python code it need not describe.
    fn memo(&self) -> Option<Arc<LazyShared>> {
        None
    }

    fn is_target(&self, pid: u32) -> bool;

    /// Whether the children of a target are targets.
    fn includes_children(&self) -> bool;

    fn exists(&self, pid: u32) -> bool;

    fn scan(&mut self, pid: u32) -> io::Result<Snapshot>;

    /// The very file that is mapped, and an id that no other file has while it is open.
    fn open(&mut self, sighting: Sighting<'_>, root: &mut LastRoot) -> io::Result<(File, FileId)>;

    fn vdso(&mut self, sighting: Sighting<'_>) -> io::Result<Vec<u8>>;

    /// The path of the cgroup `id`, in which `pid` was sampled.
    fn cgroup(&mut self, id: u64, pid: u32) -> Option<Arc<str>>;

    /// Tells the source of samples what a process needs.
    fn set_runtime(&mut self, pid: u32, runtime: Option<&Runtime>);
}
