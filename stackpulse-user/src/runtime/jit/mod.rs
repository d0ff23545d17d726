//! Generated code, as perf maps, jitdump files and the GDB JIT interface describe it.
//!
//! All three yield changes, which are applied to one [`Index`] as the samples' time passes them.
//! A change may also come after the samples that it explains; their frames are then named late.
//!
//! The two kinds of file can be huge, so they yield changes only for the addresses that samples have
//! hit. For a new address, the few [`blocks`] of the file that may tell of it are read again.

mod blocks;
mod gdb;
mod index;
mod jitdump;
mod parser;
mod per_file;
mod perf_map;
mod reader;
mod record;
mod rule_cache;
mod search;
mod source;
#[cfg(test)]
mod tests;
mod vm;

use std::rc::Rc;
use std::sync::Arc;

pub use vm::naming_environment;

use super::interface::{
    BUSY_NS, Environment, FrameSink, Instance, Loader, Location, Mapped, Runtime, ThreadIds,
};
use super::target::OpenTarget;
use crate::model::{Abi, FrameId};
use crate::sys::worker::{Caller, Lane, Offloaded, Unready};
use crate::unwind::{Machine, Step};
use gdb::Descriptors;
use index::Index;
use reader::Reader;
use rule_cache::{CachedRule, Place, RuleCache};
use source::Source;

pub const RUNTIME: Runtime = Runtime { inspect: |_| None, start };

/// How much of a file is read at once while samples are waiting, and when none is.
const LIVE_READ: u64 = 8 << 20;
const FULL_READ: u64 = 512 << 20;
/// Samples of this age may still be in their rings when we flush.
const LAG_NS: u64 = 200_000_000;
/// Bounds the mappings that wait for a reader that has stalled.
const MAX_QUEUED: usize = 1 << 16;

#[derive(Clone)]
struct JitLoader {
    caller: Caller,
    is_live: bool,
    open_target: OpenTarget,
    descriptors: Descriptors,
}

#[expect(clippy::unnecessary_wraps, reason = "it is a `Runtime::start`")]
fn start(environment: &Environment<'_>) -> Option<Box<dyn Loader>> {
    let Environment { caller, is_live, ref open_target, .. } = *environment;
    let (caller, open_target) = (caller.clone(), open_target.clone());
    Some(Box::new(JitLoader { caller, is_live, open_target, descriptors: Descriptors::default() }))
}

impl JitLoader {
    /// `inherited` is a copy of the reader of a parent that forked at `time_ns`.
    fn instance(&self, by: ThreadIds, inherited: Option<Reader>, time_ns: u64) -> Jit {
        let reader =
            inherited.unwrap_or_else(|| Reader::new(self.is_live, self.descriptors.clone()));
        let open_target = self.open_target.clone();
        Jit {
            loader: self.clone(),
            reader: Offloaded::new(reader, self.caller.clone(), Lane::Process(by.pid)),
            queued: vec![Box::new(move |reader| reader.open(&open_target, by, time_ns))],
            index: Rc::default(),
            rules: RuleCache::default(),
            sampled_ns: None,
            is_busy: true,
            is_finishing: false,
        }
    }
}

impl Loader for JitLoader {
    fn attach(&self, by: ThreadIds, mapped: Mapped<'_>) -> Option<Box<dyn Instance>> {
        let is_sign = matches!(mapped, Mapped::Generated | Mapped::JitDump(_));
        is_sign.then(|| Box::new(self.instance(by, None, 0)) as _)
    }
}

type ReaderJob = Box<dyn FnOnce(&mut Reader) + Send>;

struct Jit {
    loader: JitLoader,
    reader: Offloaded<Reader>,
    /// What the reader has to do before anything else.
    queued: Vec<ReaderJob>,
    /// Shared with the parent until either changes it.
    index: Rc<Index>,
    rules: RuleCache,
    sampled_ns: Option<u64>,
    is_busy: bool,
    is_finishing: bool,
}

impl Jit {
    /// Makes the index true for `time_ns`.
    fn advance(&mut self, time_ns: u64, sink: &mut dyn FrameSink) -> Result<(), Unready> {
        self.catch_up()?;
        let mut reader = self.reader.get()?;
        if time_ns >= reader.read_ns {
            let most = if self.loader.is_live { LIVE_READ } else { FULL_READ };
            reader = self.reader.run(move |reader| reader.read(most))?;
        }
        while let Some(change) = reader.changes.pop_front_if(|change| change.time_ns <= time_ns) {
            if Rc::make_mut(&mut self.index).apply(&change) {
                self.rules.update(&change, &self.index, sink);
            }
        }
        Ok(())
    }

    #[cold]
    fn add_rule(
        &mut self,
        (abi, place): (Abi, Place),
        time_ns: u64,
        sink: &mut dyn FrameSink,
    ) -> Result<&CachedRule, Unready> {
        if self.rules.is_full() || self.reader.get()?.watches_too_much() {
            self.empty_caches();
        }
        // Any other code is only up to date at the addresses that are watched.
        let object = self.index.at(place).filter(|code| code.is_object());
        let (is_object, mut rule) = (object.is_some(), object.and_then(|it| it.rule(abi, place)));
        if rule.is_none() {
            if self.reader.get()?.examined.as_ref().is_none_or(|(done, _)| *done != place) {
                self.reader.run(move |reader| {
                    let is_announced = is_object || reader.watch(place, time_ns);
                    reader.examine(abi, place, is_announced);
                })?;
            }
            rule = self.reader.get()?.examined.take().map(|(_, rule)| rule);
            self.advance(time_ns, sink)?;
        }
        let code = self.index.at(place);
        let rule = code.and_then(|code| code.rule(abi, place)).or(rule).ok_or(Unready::Stalled)?;
        Ok(self.rules.add((place, code), (abi, rule), time_ns, sink))
    }

    fn report(&mut self, sink: &mut dyn FrameSink) -> Result<(), Unready> {
        let reader = self.reader.get()?;
        reader.sources.iter().filter_map(Source::problem).for_each(|note| sink.tell(note));
        if let count @ 1.. = reader.gdb.skipped {
            sink.tell(format!("skipped {count} unreadable objects of the GDB JIT interface"));
        }
        if let count @ 1.. = self.index.dropped {
            sink.tell(format!("a process has too much generated code; {count} names were dropped"));
        }
        let lacks_names = self.rules.lack_names();
        if lacks_names && reader.vm.is_none() && !reader.has_patterns {
            sink.tell(
                "generated code lacks names; have its runtime write a perf map or a jitdump".into(),
            );
        }
        if let Some(advice) = reader.vm.and_then(|vm| vm.advice(lacks_names, self.loader.is_live)) {
            sink.tell(advice.into());
        }
        Ok(())
    }
}

impl Instance for Jit {
    fn fork(&mut self, pid: u32, time_ns: u64) -> Box<dyn Instance> {
        let inherited = self.reader.get().ok().cloned();
        let child = self.loader.instance(ThreadIds { pid, tid: pid }, inherited, time_ns);
        Box::new(Self { index: self.index.clone(), is_busy: self.is_busy, ..child })
    }

    fn mapped(&mut self, mapped: Mapped<'_>) {
        match mapped {
            _ if self.queued.len() >= MAX_QUEUED => {}
            Mapped::File { file, bias, .. } if file.elf.is_some() => {
                let file = Arc::downgrade(file);
                self.queued.push(Box::new(move |reader| reader.file_mapped(&file, bias)));
            }
            Mapped::JitDump(path) => {
                let path = path.to_owned();
                self.queued.push(Box::new(move |reader| reader.jitdump_mapped(&path)));
            }
            Mapped::File { .. } | Mapped::Generated => {}
        }
    }

    fn catch_up(&mut self) -> Result<(), Unready> {
        self.reader.get()?;
        if !self.queued.is_empty() {
            let jobs = std::mem::take(&mut self.queued);
            self.reader.run(|reader| jobs.into_iter().for_each(|job| job(reader)))?;
        }
        Ok(())
    }

    fn step(
        &mut self,
        at: Location,
        machine: &mut Machine<'_>,
        out: &mut Vec<FrameId>,
        sink: &mut dyn FrameSink,
    ) -> Result<Option<Rc<Step>>, Unready> {
        if !at.is_generated {
            return Ok(None);
        }
        if self.sampled_ns != Some(at.time_ns) {
            self.advance(at.time_ns, sink)?;
            self.sampled_ns = Some(at.time_ns);
        }
        let place = (at.pc.0, at.is_return);
        let cached = match self.rules.get(place, self.index.at(place)) {
            Some(cached) => cached,
            None => self.add_rule((machine.abi, place), at.time_ns, sink)?,
        };
        out.push(cached.frame);
        Ok(Some(cached.step.clone()))
    }

    fn flush(&mut self, now_ns: u64, sink: &mut dyn FrameSink) {
        self.is_busy = self.sampled_ns.is_some_and(|time| now_ns.saturating_sub(time) < BUSY_NS);
        if self.sampled_ns.is_some() && self.loader.is_live {
            // What is not ready now is applied at the next sample or flush.
            let _ = self.advance(now_ns.saturating_sub(LAG_NS), sink);
        }
    }

    fn finish(&mut self, sink: &mut dyn FrameSink) -> Result<(), Unready> {
        if self.sampled_ns.is_none() {
            return Ok(());
        }
        self.catch_up()?;
        if !std::mem::replace(&mut self.is_finishing, true) {
            self.reader.run(|reader| reader.read(FULL_READ))?;
        }
        let read_ns = self.reader.get()?.read_ns;
        self.advance(read_ns.saturating_sub(1), sink)?;
        self.report(sink)
    }

    fn empty_caches(&mut self) {
        if let Ok(reader) = self.reader.get() {
            reader.unwatch_all();
            self.rules = RuleCache::default();
            Rc::make_mut(&mut self.index).forget_functions();
        }
    }

    fn is_urgent(&self) -> bool {
        self.loader.is_live && self.is_busy
    }
}
