//! HotSpot, the JVM of OpenJDK.
//!
//! Java frames are on the native stack, so the copy has them all. What names them and gives their
//! sizes lasts for seconds or more, and is read from the process afterwards.
//!
//! | Module | Job |
//! |---|---|
//! | [`structs`], [`layout`] | The JVM's own tables of its types, and what we need of them |
//! | [`code_cache`] | From an address to its blob |
//! | [`compiled`], [`interpreter`], [`stub`], [`exit`] | The three kinds of blob, and how to leave each |
//! | [`method`], [`names`], [`stream`], [`frames`] | Names and lines |
//! | [`threads`], [`fields`] | The names of threads |
//! | [`locks`] | What they wait for |
//! | [`classes`] | The classes of allocated objects |
//! | [`reader`], [`lease`], [`unloading`] | What workers have read, and whether it is still true |
//! | [`cache`], [`site`], [`step`] | The drain's side |

mod cache;
mod classes;
mod code_cache;
mod compiled;
mod exit;
mod fields;
mod frames;
mod interpreter;
mod layout;
mod lease;
mod locks;
mod method;
#[cfg(test)]
mod mutations;
mod names;
mod reader;
mod site;
mod step;
mod stream;
mod structs;
mod stub;
mod threads;
mod unloading;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use super::interface::{
    Allocated, BUSY_NS, Environment, FileFact, FrameSink, Instance, Loader, Location, LockReader,
    Mapped, Runtime, ThreadIds,
};
use super::target::OpenTarget;
use crate::model::{FrameId, LoadBias, Truncation};
use crate::symbolize::CodeFile;
use crate::sys::clock;
use crate::sys::worker::{Caller, Lane, Offloaded, Unready};
use crate::unwind::{Machine, Rule, Step};
use cache::{Cache, Failure};
use frames::Frames;
use reader::{Library, Reader};
use step::{Arrival, Stepper};
use structs::Exports;

pub const RUNTIME: Runtime = Runtime { inspect, start };

fn inspect(file: &CodeFile) -> Option<FileFact> {
    let elf = file.elf.as_ref().filter(|elf| elf.may_export("gHotSpotVMStructs"))?;
    let abi = elf.abi.filter(|abi| abi.word() == 8)?;
    Some(Arc::new(Library { abi, exports: Exports::of(elf)? }))
}

#[derive(Clone)]
struct JvmLoader {
    caller: Caller,
    open_target: OpenTarget,
    frames: Rc<RefCell<Frames>>,
}

fn start(environment: &Environment<'_>) -> Option<Box<dyn Loader>> {
    let (caller, open_target) = (environment.caller.clone(), environment.open_target.clone());
    environment
        .is_live
        .then(|| Box::new(JvmLoader { caller, open_target, frames: Rc::default() }) as _)
}

impl JvmLoader {
    fn instance(&self, by: ThreadIds, library: (Arc<Library>, LoadBias)) -> Jvm {
        let reader = Offloaded::new(
            Reader::new(library.clone()),
            self.caller.clone(),
            Lane::Process(by.pid),
        );
        Jvm {
            loader: self.clone(),
            library,
            unopened: Some(by),
            is_child: false,
            cache: Cache::new(reader, self.frames.clone()),
            found: Step::shared(Rule::Found),
            java_caller: None,
            first_java_frame: None,
            sampled_ns: 0,
            first_flush_ns: None,
            is_busy: true,
        }
    }
}

impl Loader for JvmLoader {
    fn attach(&self, by: ThreadIds, mapped: Mapped<'_>) -> Option<Box<dyn Instance>> {
        let Mapped::File { facts, bias, .. } = mapped else { return None };
        Some(Box::new(self.instance(by, (facts.get()?, bias))))
    }
}

struct Jvm {
    loader: JvmLoader,
    library: (Arc<Library>, LoadBias),
    unopened: Option<ThreadIds>,
    /// A JVM has forked it, and so it is about to run another program.
    is_child: bool,
    cache: Cache,
    found: Rc<Step>,
    /// The pc and the stack pointer to which the last step has led, if that left a Java method.
    java_caller: Option<(u64, u64)>,
    /// The time of the last sample with Java frames, and how many frames came before them.
    first_java_frame: Option<(u64, usize)>,
    sampled_ns: u64,
    first_flush_ns: Option<u64>,
    is_busy: bool,
}

fn stop(reason: Truncation) -> Rc<Step> {
    Step::shared(Rule::Stop(reason))
}

impl Jvm {
    /// Makes the caches true for a sample at `time_ns`.
    fn advance(&mut self, time_ns: u64) -> Result<(), Unready> {
        self.catch_up()?;
        let reader = self.cache.reader.get()?;
        if time_ns >= reader.refreshed_ns && reader.target.is_some() && !reader.is_unknown {
            if self.cache.is_full() {
                self.cache.clear();
            }
            self.cache.reader.run(move |it| it.refresh(clock::monotonic().max(time_ns + 1)))?;
        }
        self.sampled_ns = time_ns;
        Ok(())
    }
}

impl Instance for Jvm {
    fn fork(&mut self, pid: u32, _time_ns: u64) -> Box<dyn Instance> {
        let child = self.loader.instance(ThreadIds { pid, tid: pid }, self.library.clone());
        Box::new(Self { is_child: true, ..child })
    }

    fn catch_up(&mut self) -> Result<(), Unready> {
        self.cache.reader.get()?;
        if let Some(ThreadIds { pid, tid }) = self.unopened.take() {
            let (open_target, is_child) = (self.loader.open_target.clone(), self.is_child);
            self.cache.reader.run(move |reader| {
                reader.target = open_target(pid, tid).ok();
                if !is_child {
                    reader.look_first();
                }
            })?;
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
        if self.sampled_ns != at.time_ns {
            self.advance(at.time_ns)?;
        }
        let (pc, reader) = (at.pc.0, self.cache.reader.get()?);
        let Some(layout) = reader.layout.as_ref().filter(|_| reader.is_in_code_cache(pc)) else {
            return Ok(reader.was_missed().then(|| stop(Truncation::ProcessGone)));
        };
        let arrival = match self.java_caller.take() {
            _ if !at.is_return => Arrival::Interrupted,
            Some(caller) if caller == (pc, machine.sp()) => Arrival::ReturnFromJava,
            _ => Arrival::Return,
        };
        let (convention, cache) = (layout.interpreter.convention, &mut self.cache);
        let earlier_frames = out.len();
        let mut stepper = Stepper { cache, convention, time_ns: at.time_ns, machine, out, sink };
        Ok(Some(match stepper.step(pc, arrival) {
            Err(Failure::Unready(unready)) => return Err(unready),
            Err(Failure::Truncated(reason)) => stop(reason),
            Err(Failure::Missing(_)) => stop(Truncation::CodeChanged),
            // Only generated code calls Java.
            Ok((caller, true)) if !self.cache.reader.get()?.is_in_code_cache(caller.pc) => {
                stop(Truncation::BadRule)
            }
            Ok((caller, is_java)) => {
                if is_java && self.first_java_frame.is_none_or(|(own, _)| own != at.time_ns) {
                    self.first_java_frame = Some((at.time_ns, earlier_frames));
                }
                machine.caller = caller;
                self.java_caller = is_java.then_some((caller.pc, caller.sp));
                self.found.clone()
            }
        }))
    }

    fn allocated(&mut self, class: u64, time_ns: u64) -> Result<Option<Allocated>, Unready> {
        self.catch_up()?;
        let mut reader = self.cache.reader.get()?;
        if !reader.classes.is_current(class, time_ns) {
            reader = self.cache.reader.run(move |it| it.load_class(class, time_ns))?;
        }
        let first = self.first_java_frame.filter(|&(own, _)| own == time_ns);
        let own_frames = first.map_or(0, |(_, count)| count);
        Ok(Some(Allocated { class: reader.classes.name(class), own_frames }))
    }

    fn names_threads(&self) -> bool {
        true
    }

    fn thread_name(
        &mut self,
        thread: ThreadIds,
        time_ns: u64,
    ) -> Result<Option<Arc<str>>, Unready> {
        self.catch_up()?;
        let mut reader = self.cache.reader.get()?;
        if reader.target.is_none() || reader.is_unknown {
            return Ok(None);
        }
        if reader.asked_thread != Some((thread.tid, time_ns)) {
            let job =
                move |it: &mut Reader| it.load_thread_name(thread.tid, time_ns, clock::monotonic());
            reader = self.cache.reader.run(job)?;
        }
        Ok(reader.thread_name.clone())
    }

    fn lock_reader(&mut self) -> Option<Arc<dyn LockReader>> {
        Some(self.cache.reader.get().ok()?.layout.clone()?)
    }

    fn flush(&mut self, now_ns: u64, _sink: &mut dyn FrameSink) {
        // A new JVM counts as busy, since it is about to be.
        let since_ns = *self.first_flush_ns.get_or_insert(now_ns);
        self.is_busy = now_ns.saturating_sub(self.sampled_ns.max(since_ns)) < BUSY_NS;
    }

    fn empty_caches(&mut self) {
        self.cache.clear();
        self.loader.frames.take();
    }

    fn is_urgent(&self) -> bool {
        self.is_busy
    }
}
