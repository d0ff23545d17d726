//! The processes that a launched command has started.
//!
//! They share our process group, since only that can read the terminal, so no one call reaches them.

use std::collections::BTreeSet;

use rustix::process::Signal;

use super::targets::Targets;
use crate::sys::process::{Process, Stat, with_descendants};

pub struct Descendants {
    command: Option<Process>,
    /// If the capture follows the command's forks. Otherwise we see only those whose parents we have seen.
    targets: Option<Targets>,
    /// Those of the last scan.
    known: Vec<Process>,
    signalled: BTreeSet<Process>,
}

impl Descendants {
    /// `command` is a child of ours that we have not waited for.
    pub fn of(command: u32, targets: Option<Targets>) -> Self {
        Self {
            command: Stat::of(command).map(|stat| stat.process),
            targets: targets.filter(Targets::includes_children),
            known: Vec::new(),
            signalled: BTreeSet::new(),
        }
    }

    pub fn are_recorded(&self) -> bool {
        self.targets.is_some()
    }

    /// Those that run now, the oldest first.
    pub fn scan(&mut self) -> Vec<Stat> {
        let mut found = self.targets.as_ref().map_or_else(|| self.by_parents(), Targets::running);
        found.retain(|stat| Some(stat.process) != self.command);
        found.sort_by_key(|stat| stat.process);
        self.known = found.iter().map(|stat| stat.process).collect();
        found
    }

    pub fn are_gone(&mut self) -> bool {
        self.known.iter().all(|process| process.stat().is_none()) && self.scan().is_empty()
    }

    fn by_parents(&self) -> Vec<Stat> {
        let roots = self.command.iter().chain(&self.known);
        with_descendants(roots.filter_map(|process| process.stat()).collect())
    }

    /// Signals all that a [scan](Self::scan) has `found`.
    pub fn signal(&mut self, found: &[Stat], signal: Signal) {
        for stat in found {
            // A new process is in /proc a moment before BPF has set or cleared its bit.
            if stat.has_run || self.has_parent(stat, found) {
                // A shell has its background jobs ignore SIGINT.
                stat.process.signal(if stat.ignores(signal) { Signal::TERM } else { signal });
                self.signalled.insert(stat.process);
            }
        }
    }

    /// Signals those that were born too late for [`Self::signal`], and that have no parent to end
    /// them. The others may be what their parents run to clean up. Returns whether any still runs.
    pub fn signal_orphans(&mut self, signal: Signal) -> bool {
        let found = self.scan();
        let is_orphan = |stat: &&Stat| {
            !self.signalled.contains(&stat.process) && !self.has_parent(stat, &found)
        };
        let orphans: Vec<Stat> = found.iter().filter(is_orphan).copied().collect();
        self.signal(&orphans, signal);
        !found.is_empty()
    }

    fn has_parent(&self, child: &Stat, found: &[Stat]) -> bool {
        let mut all = self.command.into_iter().chain(found.iter().map(|stat| stat.process));
        all.any(|process| process.pid == child.parent)
    }
}
