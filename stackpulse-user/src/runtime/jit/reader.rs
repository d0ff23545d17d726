//! All that is read of a process to learn of its generated code. It only runs on workers.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::{Arc, Weak};

use super::gdb::{Descriptors, Gdb};
use super::index::Change;
use super::source::Source;
use super::vm::Vm;
use crate::model::{Abi, LoadBias, Truncation};
use crate::runtime::interface::ThreadIds;
use crate::runtime::target::{OpenTarget, Target};
use crate::symbolize::CodeFile;
use crate::sys::clock;
use crate::unwind::{Rule, generated_rule};

/// A process has one perf map and one jitdump, and may have inherited some.
const MAX_SOURCES: usize = 16;

#[derive(Clone)]
pub struct Reader {
    /// `None` if the process was gone before we looked.
    target: Option<Arc<dyn Target>>,
    is_live: bool,
    pub sources: Vec<Source>,
    pub gdb: Gdb,
    pub vm: Option<Vm>,
    /// When the sources were last read.
    pub read_ns: u64,
    /// Those that are not yet due, the oldest first.
    pub changes: VecDeque<Change>,
    /// What [`Self::examine`] found, by address and whether that is a return address.
    pub examined: Option<((u64, bool), Rule)>,
}

impl Reader {
    pub fn new(is_live: bool, descriptors: Descriptors) -> Self {
        let (target, sources, vm, read_ns, changes, examined) = Default::default();
        Self {
            target,
            is_live,
            sources,
            gdb: Gdb::new(descriptors),
            vm,
            read_ns,
            changes,
            examined,
        }
    }

    /// Starts to follow a process. If this is a copy of its parent's reader, it keeps what the parent
    /// had announced until `time_ns`.
    pub fn open(&mut self, open_target: &OpenTarget, by: ThreadIds, time_ns: u64) {
        let (parent, mut sources) = (self.target.take(), std::mem::take(&mut self.sources));
        if let Some(parent) = parent {
            let sources = sources.iter_mut().take(MAX_SOURCES / 2);
            self.sources.extend(sources.filter_map(|source| source.inherited(&*parent, time_ns)));
        }
        self.changes.retain(|change| change.time_ns <= time_ns);
        self.target = open_target(by.pid, by.tid).ok();
        self.sources.extend(self.target.iter().map(|target| Source::perf_map(target.own_pid())));
        (self.read_ns, self.examined) = (0, None);
    }

    pub fn file_mapped(&mut self, file: &Weak<CodeFile>, bias: LoadBias) {
        if let Some((file, target)) = file.upgrade().zip(self.target.as_deref()) {
            self.gdb.mapped(&file, bias);
            self.vm = self.vm.or_else(|| Vm::detect(&file, bias, target));
        }
    }

    pub fn jitdump_mapped(&mut self, path: &Path) {
        let is_new = !self.sources.iter().any(|source| source.follows(path));
        if let Some(target) = self.target.as_deref().filter(|_| is_new)
            && self.sources.len() < MAX_SOURCES
        {
            self.sources.push(Source::jitdump(path, target));
        }
    }

    /// Reads what is new, `most` bytes of each file at most. Whatever carries no time is taken to
    /// have followed the last read.
    pub fn read(&mut self, most: u64) {
        let now_ns = if self.is_live { clock::monotonic() } else { u64::MAX };
        let last_ns = std::mem::replace(&mut self.read_ns, now_ns);
        let Some(target) = self.target.as_deref() else { return };
        for source in &mut self.sources {
            source.read(target, now_ns, most, &mut self.changes);
        }
        self.gdb.read(target, last_ns, &mut self.changes);
        self.changes.make_contiguous().sort_by_key(|change| change.time_ns);
    }

    /// Finds the rule for code without unwind tables. If nothing has announced the code, it also
    /// searches the process's files for GDB's interface, which takes long.
    pub fn examine(&mut self, abi: Abi, (pc, is_return): (u64, bool), is_announced: bool) {
        let rule = self.target.as_deref().map_or(Rule::FramePointer, |target| {
            if !is_announced && self.vm.is_none() && self.gdb.search() {
                self.gdb.read(target, 0, &mut self.changes);
                self.changes.make_contiguous().sort_by_key(|change| change.time_ns);
            }
            if self.vm.as_mut().is_some_and(|vm| vm.omits_frame_pointers(target)) {
                return Rule::Stop(Truncation::NoRule);
            }
            generated_rule(abi, &target.read(pc, 64), is_return)
        });
        self.examined = Some(((pc, is_return), rule));
    }
}
