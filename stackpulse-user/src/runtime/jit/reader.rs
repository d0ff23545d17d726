//! All that is read of a process to learn of its generated code. It only runs on workers.

use std::collections::{BTreeSet, VecDeque};
use std::path::Path;
use std::sync::{Arc, Weak};

use super::gdb::{Descriptors, Gdb};
use super::index::{Action, Change, Code};
use super::rule_cache::{MAX_ADDRESSES, Place};
use super::source::Source;
use super::vm::Vm;
use crate::model::{Abi, LoadBias, Truncation};
use crate::runtime::interface::ThreadIds;
use crate::runtime::target::{OpenTarget, Target};
use crate::symbolize::CodeFile;
use crate::sys::clock;
use crate::unwind::{Rule, frame_pointer_rule, generated_rule, sljit_rule};

/// A process has one perf map and one jitdump, and may have inherited some.
const MAX_SOURCES: usize = 16;
/// After this many addresses in a row that are not PCRE's, no more is searched for its blocks.
const PATTERN_ATTEMPTS: u8 = 64;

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
    /// The instructions that samples have hit. A child shares them with its parent until either adds one.
    watched: Arc<BTreeSet<u64>>,
    /// Those that are not yet due, the oldest first.
    pub changes: VecDeque<Change>,
    /// What [`Self::examine`] found, by address and whether that is a return address.
    pub examined: Option<((u64, bool), Rule)>,
    pattern_attempts: u8,
    /// It has PCRE's code, or is PHP, which compiles each pattern. No perf map would name that.
    pub has_patterns: bool,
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
            watched: Arc::default(),
            changes,
            examined,
            pattern_attempts: PATTERN_ATTEMPTS,
            has_patterns: false,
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
            self.has_patterns |=
                file.elf.as_ref().is_some_and(|it| it.may_export("php_pcre_match_impl"));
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
            source.read(target, (now_ns, most), &self.watched, &mut self.changes);
        }
        self.gdb.read(target, last_ns, &mut self.changes);
        self.changes.make_contiguous().sort_by_key(|change| change.time_ns);
    }

    /// From now on the changes tell what is at `place`, starting with what was there at `time_ns`.
    /// Returns `false` if the place is new, and no file has anything for it.
    pub fn watch(&mut self, (pc, is_return): Place, time_ns: u64) -> bool {
        let address = pc.wrapping_sub(is_return.into());
        if self.watched.contains(&address) {
            return true;
        }
        let Some(end) = address.checked_add(1) else { return false };
        Arc::make_mut(&mut self.watched).insert(address);
        // If one file cannot tell, what another says may be out of date.
        let histories = self.sources.iter().map(|source| source.history(address, time_ns));
        let history = histories.collect::<Result<Vec<_>, _>>().unwrap_or_default().concat();
        let is_announced = !history.is_empty();
        // What came for a neighbour may reach here, and be out of date too.
        let reset =
            Change { time_ns: 0, is_exact: true, range: address..end, action: Action::Unload };
        for change in [reset].into_iter().chain(history) {
            let at = self.changes.partition_point(|other| other.time_ns <= change.time_ns);
            self.changes.insert(at, change);
        }
        is_announced
    }

    pub fn watches_too_much(&self) -> bool {
        self.watched.len() >= MAX_ADDRESSES
    }

    pub fn unwatch_all(&mut self) {
        (self.watched, self.examined) = Default::default();
    }

    /// The rule at `place`, if PCRE has compiled a regular expression to it. That also names it.
    fn examine_pattern(&mut self, abi: Abi, (pc, is_return): Place) -> Option<Rule> {
        self.pattern_attempts = self.pattern_attempts.checked_sub(1)?;
        let target = self.target.as_deref()?;
        let read = |address, len| target.read(address, len as usize);
        let (function, rule) = sljit_rule(abi, pc, is_return, &read)?;
        (self.pattern_attempts, self.has_patterns) = (PATTERN_ATTEMPTS, true);
        let code = Code::Function { name: "[PCRE JIT]".into(), lines: None, unwinding: None };
        let action = Action::Load { code, start: function.start };
        // Like a file's changes, it tells only of the address that is watched.
        let address = pc.wrapping_sub(is_return.into());
        let range = address..address.checked_add(1)?;
        let at = self.changes.partition_point(|other| other.time_ns == 0);
        self.changes.insert(at, Change { time_ns: 0, is_exact: false, range, action });
        Some(rule)
    }

    /// Finds the rule for code without unwind tables. If nothing has announced the code, it also
    /// searches the process's files for GDB's interface, which takes long.
    pub fn examine(&mut self, abi: Abi, (pc, is_return): (u64, bool), is_announced: bool) {
        // An address that a parent has watched counts as announced.
        if (!is_announced || self.has_patterns)
            && self.vm.is_none()
            && let Some(rule) = self.examine_pattern(abi, (pc, is_return))
        {
            self.examined = Some(((pc, is_return), rule));
            return;
        }
        let rule = self.target.as_deref().map_or(Rule::UnprovenFramePointer, |target| {
            if !is_announced && self.vm.is_none() && self.gdb.search() {
                self.gdb.read(target, 0, &mut self.changes);
                self.changes.make_contiguous().sort_by_key(|change| change.time_ns);
            }
            if self.vm.as_mut().is_some_and(|vm| vm.omits_frame_pointers(target)) {
                return Rule::Stop(Truncation::NoRule);
            }
            generated_rule(abi, &target.read(pc, 64), is_return).unwrap_or_else(|| match self.vm {
                Some(vm) if vm.keeps_frame_pointers() => Rule::FramePointer,
                _ => {
                    frame_pointer_rule(abi, pc, &|address, len| target.read(address, len as usize))
                }
            })
        });
        self.examined = Some(((pc, is_return), rule));
    }
}
