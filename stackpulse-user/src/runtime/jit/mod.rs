//! Generated code, as perf maps, jitdump files and the GDB JIT interface describe it.
//!
//! All three yield [`Change`]s, which are applied to one [`Index`] as the samples' time passes them.
//! A change may also come after the samples that it explains; their frames are then named late.

mod gdb;
mod index;
mod jitdump;
mod output;
mod owner;
mod perf_map;
mod source;
mod vm;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::rc::Rc;

pub use gdb::Descriptors;
pub use vm::naming_environment;

use super::{Address, Frames, Mapped, Mapper, Runtime};
use crate::model::{FrameId, FrameKind, Truncation};
use crate::sys::clock;
use crate::unwind::{Rule, Step, generated_rule};
use gdb::Gdb;
use index::{Change, Index, Placed};
use owner::Owner;
use source::Source;
use vm::Vm;

/// Beyond this many addresses we start afresh.
const MAX_SITES: usize = 1 << 18;
/// A process has one perf map and one jitdump, and may have inherited some.
const MAX_SOURCES: usize = 16;
/// How much of a file is read at once while rings are waiting, and when none is.
const LIVE_READ: u64 = 8 << 20;
const FULL_READ: u64 = 512 << 20;
/// Samples of this age may still be in their rings when we flush.
const LAG_NS: u64 = 200_000_000;
/// A process that was sampled this recently is likely to be sampled again.
const BUSY_NS: u64 = 2_000_000_000;

/// An address that was sampled.
struct Site {
    frame: FrameId,
    step: Rc<Step>,
    first_ns: u64,
    is_named: bool,
}

fn step_of(rule: Rule) -> Rc<Step> {
    Rc::new(Step { rule, is_return_site: true })
}

pub struct Jit {
    /// `None` if the process was gone before we looked.
    owner: Option<Owner>,
    is_live: bool,
    sources: Vec<Source>,
    gdb: Gdb,
    vm: Option<Vm>,
    /// When the sources were last read.
    looked_ns: u64,
    /// Those that are not yet due, the oldest first.
    changes: VecDeque<Change>,
    /// Shared with the parent until either changes it.
    index: Rc<Index>,
    /// By address, and whether that is a return address.
    sites: BTreeMap<(u64, bool), Site>,
    sampled_ns: Option<u64>,
    is_busy: bool,
}

impl Jit {
    pub fn new(mapper: Mapper, is_live: bool, descriptors: Descriptors) -> Self {
        let live = || Owner::live(mapper.tid).or_else(|_| Owner::live(mapper.pid));
        let owner = if is_live { live() } else { Owner::past(mapper.pid) }.ok();
        Self {
            sources: owner.iter().map(|owner| Source::perf_map(owner.own_pid)).collect(),
            owner,
            is_live,
            gdb: Gdb::new(descriptors),
            vm: None,
            looked_ns: 0,
            changes: VecDeque::new(),
            index: Rc::default(),
            sites: BTreeMap::new(),
            sampled_ns: None,
            is_busy: true,
        }
    }

    /// Reads what is new. Whatever carries no time is taken to have followed the last look.
    fn look(&mut self, most: u64) {
        let Some(owner) = &self.owner else { return };
        let now_ns = if self.is_live { clock::monotonic() } else { u64::MAX };
        for source in &mut self.sources {
            source.read(owner, now_ns, most, &mut self.changes);
        }
        self.gdb.read(owner, self.looked_ns, &mut self.changes);
        self.changes.make_contiguous().sort_by_key(|change| change.time_ns);
        self.looked_ns = now_ns;
    }

    /// Makes the index true for `time_ns`.
    fn advance(&mut self, time_ns: u64, frames: &mut dyn Frames) {
        if time_ns >= self.looked_ns {
            self.look(if self.is_live { LIVE_READ } else { FULL_READ });
        }
        while let Some(change) = self.changes.pop_front_if(|change| change.time_ns <= time_ns) {
            for range in Rc::make_mut(&mut self.index).apply(&change) {
                self.revisit(range, &change, frames);
            }
        }
    }

    /// Names the sites that `change` explains, and forgets those that were of older code.
    fn revisit(&mut self, range: Range<u64>, change: &Change, frames: &mut dyn Frames) {
        // A return address belongs to the instruction before it.
        let keys = (range.start.saturating_add(1), false)..(range.end, false);
        let ends = [(range.start, false), (range.end, true)];
        let keys: Vec<_> = self.sites.range(keys).map(|(&key, _)| key).chain(ends).collect();
        for key in keys {
            let Some(mut site) = self.sites.remove(&key) else { continue };
            if (site.first_ns >= change.time_ns || !(site.is_named || change.is_exact))
                && let Some(code) = self.code_at(key)
            {
                code.name(site.frame, key, frames);
                site.is_named = true;
                site.step = code.rule(key).map_or(site.step, step_of);
                self.sites.insert(key, site);
            }
        }
    }

    fn code_at(&self, (pc, is_return): (u64, bool)) -> Option<&Placed> {
        self.index.find(pc.wrapping_sub(is_return.into()))
    }

    #[cold]
    fn add_site(&mut self, at: Address, frames: &mut dyn Frames) -> (FrameId, Rc<Step>) {
        let key = (at.pc.0, at.is_return);
        // Symbol tables are only searched when nothing else knows the code.
        if self.code_at(key).is_none()
            && self.vm.is_none()
            && let Some(owner) = &self.owner
            && self.gdb.search()
        {
            self.gdb.read(owner, 0, &mut self.changes);
            self.changes.make_contiguous().sort_by_key(|change| change.time_ns);
            self.advance(at.time_ns, frames);
        }
        let frame = frames.add(FrameKind::Jit, "[jit]", at.pc.0, at.is_return);
        let code = self.code_at(key).inspect(|code| code.name(frame, key, frames));
        let (is_named, rule) = (code.is_some(), code.and_then(|code| code.rule(key)));
        let step = step_of(rule.unwrap_or_else(|| self.plain_rule(at)));
        if self.sites.len() >= MAX_SITES {
            self.sites.clear();
        }
        self.sites.insert(key, Site { frame, step: step.clone(), first_ns: at.time_ns, is_named });
        (frame, step)
    }

    /// The rule for code without unwind tables.
    fn plain_rule(&mut self, at: Address) -> Rule {
        let Some(owner) = &self.owner else { return Rule::FramePointer };
        if self.vm.as_mut().is_some_and(|vm| vm.omits_frame_pointers(owner)) {
            return Rule::Stop(Truncation::NoRule);
        }
        generated_rule(at.abi, &owner.read(at.pc.0, 64), at.is_return)
    }

    fn report(&mut self, frames: &mut dyn Frames) {
        self.sources.iter().filter_map(Source::problem).for_each(|note| frames.tell(note));
        if self.gdb.skipped > 0 {
            let count = self.gdb.skipped;
            frames.tell(format!("skipped {count} unreadable objects of the GDB JIT interface"));
        }
        if self.index.dropped > 0 {
            let count = self.index.dropped;
            frames
                .tell(format!("a process has too much generated code; {count} names were dropped"));
        }
        let unnamed = self.sites.values().filter(|site| !site.is_named).count();
        let lacks_names = unnamed * 10 > self.sites.len();
        if lacks_names && self.vm.is_none() {
            frames.tell(
                "generated code lacks names; have its runtime write a perf map or a jitdump".into(),
            );
        }
        for advice in self.vm.iter().flat_map(|vm| vm.advice(lacks_names)) {
            frames.tell(advice.into());
        }
    }
}

impl Runtime for Jit {
    fn fork(&mut self, pid: u32, time_ns: u64) -> Box<dyn Runtime> {
        let mut child = Self::new(Mapper { pid, tid: pid }, self.is_live, self.gdb.descriptors());
        if let Some(owner) = &self.owner {
            let sources = self.sources.iter_mut().take(MAX_SOURCES / 2);
            child
                .sources
                .splice(..0, sources.filter_map(|source| source.inherited(owner, time_ns)));
        }
        child.changes = self.changes.iter().filter(|it| it.time_ns <= time_ns).cloned().collect();
        (child.index, child.gdb, child.vm) = (self.index.clone(), self.gdb.clone(), self.vm);
        child.is_busy = self.is_busy;
        Box::new(child)
    }

    fn mapped(&mut self, mapped: Mapped<'_>) {
        match (mapped, &self.owner) {
            (Mapped::File { file, bias }, Some(owner)) => {
                self.gdb.mapped(file, bias);
                self.vm = self.vm.or_else(|| Vm::detect(file, bias, owner));
            }
            (Mapped::JitDump(path), Some(owner))
                if self.sources.len() < MAX_SOURCES
                    && !self.sources.iter().any(|source| source.follows(path)) =>
            {
                self.sources.push(Source::jitdump(path, owner));
            }
            _ => {}
        }
    }

    fn generated(&mut self, at: Address, frames: &mut dyn Frames) -> Option<(FrameId, Rc<Step>)> {
        if self.sampled_ns.replace(at.time_ns) != Some(at.time_ns) {
            self.advance(at.time_ns, frames);
        }
        Some(match self.sites.get(&(at.pc.0, at.is_return)) {
            Some(site) => (site.frame, site.step.clone()),
            None => self.add_site(at, frames),
        })
    }

    fn flush(&mut self, now_ns: u64, is_last: bool, frames: &mut dyn Frames) {
        self.is_busy = self.sampled_ns.is_some_and(|time| now_ns.saturating_sub(time) < BUSY_NS);
        if self.sampled_ns.is_none() {
            return;
        }
        if is_last {
            self.look(FULL_READ);
            self.advance(self.looked_ns.saturating_sub(1), frames);
            self.report(frames);
        } else if self.is_live {
            self.advance(now_ns.saturating_sub(LAG_NS), frames);
        }
    }

    fn is_urgent(&self) -> bool {
        self.is_live && self.is_busy
    }
}
