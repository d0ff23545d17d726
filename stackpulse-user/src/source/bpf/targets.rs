//! Which processes BPF records.

use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use stackpulse_common::config::{PID_LIMIT, TargetFlags, scope};

use crate::sys::shared::Shared;
use crate::sys::{cgroup, procfs};

#[derive(Clone, Debug)]
pub enum Scope {
    /// The processes that are added to [`Targets`].
    Processes {
        descendants: bool,
    },
    Cgroup {
        folder: PathBuf,
        id: u64,
    },
    All,
}

impl Scope {
    pub(super) fn for_bpf(&self) -> u32 {
        match self {
            Self::Processes { descendants: false } => scope::PROCESSES,
            Self::Processes { descendants: true } => scope::DESCENDANTS,
            Self::Cgroup { .. } => scope::CGROUP,
            Self::All => scope::ALL,
        }
    }
}

/// The recorded processes.
pub struct Targets {
    bitmap: Shared,
    flags: TargetFlags,
    scope: Scope,
    /// The socket at which a command waits for its probes.
    gate: OnceLock<UnixStream>,
    /// Keeps the bitmap true also after the recording, when a command's descendants are ended.
    _fork_link: OwnedFd,
}

impl Targets {
    pub(super) fn new(
        bitmap: Shared,
        flags: TargetFlags,
        scope: Scope,
        fork_link: OwnedFd,
    ) -> Self {
        let targets = Self { bitmap, flags, scope, gate: OnceLock::new(), _fork_link: fork_link };
        if let Scope::Cgroup { id, .. } = targets.scope {
            targets.cgroup_id().store(id, Ordering::SeqCst);
        }
        targets
    }

    fn cgroup_id(&self) -> &AtomicU64 {
        self.bitmap.word(self.flags.cgroup_word() as usize * 8)
    }

    /// Turns to the cgroup that now has the target's folder, if that is another: systemd makes a new
    /// one when it restarts a service. Returns the processes that it has already.
    pub fn follow_cgroup(&self) -> Option<Vec<u32>> {
        let Scope::Cgroup { folder, .. } = &self.scope else { return None };
        let id = cgroup::id_of(folder).ok()?;
        (self.cgroup_id().swap(id, Ordering::SeqCst) != id).then(|| self.attach(&[]))
    }

    fn bit(&self, pid: u32) -> (&AtomicU64, u64) {
        let (word, bit) = self.flags.place(pid % PID_LIMIT);
        (self.bitmap.word(word as usize * 8), 1 << bit)
    }

    /// Has [`Self::add_self`] send its process's id to the returned socket, and wait for a byte.
    pub(super) fn hold_next_command(&self) -> io::Result<UnixStream> {
        let (ours, theirs) = UnixStream::pair()?;
        // It has both ends, so it would not notice our death.
        theirs.set_read_timeout(Some(Duration::from_secs(30)))?;
        let _ = self.gate.set(theirs);
        Ok(ours)
    }

    /// It neither allocates nor locks, so a child can call it between `fork` and `exec`.
    pub fn add_self(&self) {
        let pid = std::process::id();
        self.add(pid);
        if let Some(mut gate) = self.gate.get() {
            let _ = gate.write_all(&pid.to_ne_bytes()).and_then(|()| gate.read_exact(&mut [0]));
        }
    }

    pub fn add(&self, pid: u32) {
        let (word, mask) = self.bit(pid);
        word.fetch_or(mask, Ordering::SeqCst);
    }

    pub fn contains(&self, pid: u32) -> bool {
        let (word, mask) = self.bit(pid);
        matches!(self.scope, Scope::All) || word.load(Ordering::SeqCst) & mask != 0
    }

    pub(super) fn includes_all(&self) -> bool {
        matches!(self.scope, Scope::All)
    }

    pub(super) fn is_cgroup(&self) -> bool {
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
            Scope::Cgroup { folder, .. } => {
                return cgroup::members(folder).into_iter().inspect(|&pid| self.add(pid)).collect();
            }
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
