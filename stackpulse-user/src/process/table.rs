//! Births, new programs and deaths.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Mappings;

/// A thread is still sampled for a moment after the kernel has reported its exit.
const GRACE_NS: u64 = 2_000_000_000;

/// `T` is what a mapping holds, and `S` the caller's state for the program that the process runs.
pub struct Process<T, S> {
    /// Shared with the parent until either maps something.
    pub mappings: Rc<Mappings<T>>,
    pub name: Arc<str>,
    pub executable: Option<Arc<str>>,
    /// Those that have not exited.
    pub threads: FxHashSet<u32>,
    pub state: S,
    /// When its last thread exited.
    ended_ns: Option<u64>,
}

impl<T, S: Default> Process<T, S> {
    pub fn new(pid: u32, name: &str) -> Self {
        let threads = FxHashSet::from_iter([pid]);
        Self {
            mappings: Rc::default(),
            name: name.into(),
            executable: None,
            threads,
            state: S::default(),
            ended_ns: None,
        }
    }

    pub fn has_ended(&self) -> bool {
        self.ended_ns.is_some()
    }

    /// A child, whose state is still the default.
    pub fn fork(&self, pid: u32) -> Self {
        Self {
            mappings: self.mappings.clone(),
            executable: self.executable.clone(),
            ..Self::new(pid, &self.name)
        }
    }
}

pub struct Table<T, S> {
    pub processes: FxHashMap<u32, Process<T, S>>,
    /// Times and ids, the oldest first.
    ended: VecDeque<(u64, u32)>,
}

impl<T, S> Default for Table<T, S> {
    fn default() -> Self {
        Self { processes: FxHashMap::default(), ended: VecDeque::new() }
    }
}

impl<T, S> Table<T, S> {
    /// A process lives until its last thread exits, which need not be the main one.
    pub fn exit(&mut self, time_ns: u64, pid: u32, tid: u32) {
        if let Some(process) = self.processes.get_mut(&pid) {
            process.threads.remove(&tid);
            if process.threads.is_empty() {
                self.end(time_ns, pid);
            }
        }
    }

    pub fn end(&mut self, time_ns: u64, pid: u32) {
        if let Some(process) = self.processes.get_mut(&pid) {
            process.ended_ns = Some(time_ns);
            self.ended.push_back((time_ns, pid));
        }
    }

    /// Drops the processes that ended a while ago, and shows them to `forget`.
    pub fn sweep(&mut self, now_ns: u64, mut forget: impl FnMut(u32, Process<T, S>)) {
        while let Some((time_ns, pid)) =
            self.ended.pop_front_if(|(time_ns, _)| time_ns.saturating_add(GRACE_NS) < now_ns)
        {
            // The id may have a new owner.
            if let std::collections::hash_map::Entry::Occupied(entry) = self.processes.entry(pid)
                && entry.get().ended_ns == Some(time_ns)
            {
                forget(pid, entry.remove());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_processes_without_threads_are_swept() {
        let mut table = Table::<(), ()>::default();
        table.processes.extend((1..=3).map(|pid| (pid, Process::new(pid, ""))));
        table.processes.get_mut(&1).unwrap().threads.insert(9);
        (1..=3).for_each(|pid| table.exit(0, pid, pid));
        table.processes.insert(2, Process::new(2, "the id's next owner"));
        let mut swept = Vec::new();
        table.sweep(GRACE_NS, |pid, _| swept.push(pid));
        assert!(swept.is_empty());
        table.sweep(GRACE_NS + 1, |pid, _| swept.push(pid));
        assert_eq!(swept, [3]);
    }
}
