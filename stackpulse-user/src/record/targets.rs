//! The recorded processes, as either capture knows them.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::source::{bpf, perf};
use crate::sys::process::Stat;
use crate::sys::procfs;

#[derive(Clone)]
pub enum Targets {
    Bpf(Arc<bpf::Targets>),
    Perf(Arc<perf::Targets>),
}

impl Targets {
    /// For a process that the capture has reported. Perf events report no other than a target.
    pub fn contains(&self, pid: u32) -> bool {
        match self {
            Self::Bpf(targets) => targets.contains(pid),
            Self::Perf(_) => true,
        }
    }

    pub fn includes_children(&self) -> bool {
        match self {
            Self::Bpf(targets) => targets.includes_children(),
            Self::Perf(targets) => targets.includes_children(),
        }
    }

    /// A command's process calls this, between `fork` and `exec`. It neither allocates nor locks.
    pub fn add_before_exec(&self) {
        if let Self::Bpf(targets) = self {
            targets.add_self();
        }
    }

    /// We call this for the same process. It has inherited its perf events.
    pub fn add_after_exec(&self, pid: u32) {
        if let Self::Perf(targets) = self {
            targets.add(pid);
        }
    }

    pub fn running(&self) -> Vec<Stat> {
        match self {
            Self::Bpf(targets) => listed_in(targets),
            Self::Perf(targets) => targets.running(),
        }
    }
}

fn listed_in(targets: &bpf::Targets) -> Vec<Stat> {
    let mut seen = FxHashSet::default();
    loop {
        let mut pids = procfs::processes();
        pids.retain(|&pid| targets.contains(pid) && seen.insert(pid));
        // The id may have gone to a stranger before its process was read.
        let found = pids.iter().filter_map(|&pid| Stat::of(pid).filter(|_| targets.contains(pid)));
        let found: Vec<Stat> = found.collect();
        // One that has just exited may have forked first, as a daemon does.
        if pids.is_empty() || !found.is_empty() {
            return found;
        }
    }
}
