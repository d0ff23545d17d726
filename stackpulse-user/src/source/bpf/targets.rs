//! Which processes BPF records.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use stackpulse_common::config::{PID_LIMIT, scope};

use crate::sys::shared::Shared;
use crate::sys::{cgroup, procfs};

#[derive(Clone, Debug)]
pub enum Scope {
    /// The processes that are added to [`Targets`].
    Processes {
        descendants: bool,
    },
    Cgroup {
        hierarchy: cgroup::Hierarchy,
        folder: PathBuf,
        id: u64,
    },
    All,
}

impl Scope {
    pub(super) fn for_bpf(&self) -> (u32, u64) {
        match *self {
            Self::Processes { descendants: false } => (scope::PROCESSES, 0),
            Self::Processes { descendants: true } => (scope::DESCENDANTS, 0),
            Self::Cgroup { id, .. } => (scope::CGROUP, id),
            Self::All => (scope::ALL, 0),
        }
    }
}

/// The recorded processes.
pub struct Targets {
    bitmap: Shared,
    scope: Scope,
}

impl Targets {
    pub(super) fn new(bitmap: Shared, scope: Scope) -> Self {
        Self { bitmap, scope }
    }

    fn bit(&self, pid: u32) -> (&AtomicU64, u64) {
        (self.bitmap.word((pid % PID_LIMIT) as usize / 64 * 8), 1 << (pid % 64))
    }

    /// Makes no system call, so a child can add itself between `fork` and `exec`.
    pub fn add(&self, pid: u32) {
        let (word, mask) = self.bit(pid);
        word.fetch_or(mask, Ordering::SeqCst);
    }

    pub fn contains(&self, pid: u32) -> bool {
        match &self.scope {
            Scope::Processes { .. } => {
                let (word, mask) = self.bit(pid);
                word.load(Ordering::SeqCst) & mask != 0
            }
            Scope::Cgroup { hierarchy, folder, .. } => {
                hierarchy.folder_of(pid).is_some_and(|own| own.starts_with(folder))
            }
            Scope::All => true,
        }
    }

    /// If so, [`Self::contains`] reads `/proc`.
    pub fn is_cgroup(&self) -> bool {
        matches!(self.scope, Scope::Cgroup { .. })
    }

    pub fn includes_children(&self) -> bool {
        !matches!(self.scope, Scope::Processes { descendants: false })
    }

    /// Adds `roots`, and returns all targets that exist now.
    pub fn attach(&self, roots: &[u32]) -> Vec<u32> {
        let mut found = roots.to_vec();
        roots.iter().for_each(|&pid| self.add(pid));
        match &self.scope {
            Scope::All => return procfs::processes(),
            Scope::Cgroup { folder, .. } => return cgroup::members(folder),
            Scope::Processes { descendants } if !descendants || roots.is_empty() => return found,
            Scope::Processes { .. } => {}
        }
        // BPF adds the children of what is added, so this ends. We are not our own target, even if
        // the target started us.
        loop {
            let known = found.len();
            for pid in procfs::processes() {
                let is_new = pid != std::process::id() && !self.contains(pid);
                if is_new && procfs::parent(pid).is_some_and(|parent| self.contains(parent)) {
                    self.add(pid);
                    found.push(pid);
                }
            }
            if found.len() == known {
                return found;
            }
        }
    }
}
