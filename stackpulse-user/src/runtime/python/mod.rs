//! CPython 3.10 to 3.14.
//!
//! BPF sends the thread's chain of frames. One call of the evaluator runs a group of them, and keeps
//! a variable in its native frame that the chain leads to. That address, the anchor, says where
//! among the native frames the group belongs; no symbol is needed for it.

mod build;
mod codes;
mod import_roots;
mod layout;
mod lines;
mod version;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use stackpulse_common::FromBytes;
use stackpulse_common::runtime::Kinds;
use stackpulse_common::runtime::python::{self, Link, LinkFlags};

use super::interface::{
    BpfSettings, Environment, FileFact, FrameSink, Instance, Interleaved, Loader, Mapped, Native,
    Outcome, Runtime, ThreadIds,
};
use super::target::OpenTarget;
use crate::model::{FrameId, LoadBias, Truncation};
use crate::symbolize::CodeFile;
use crate::sys::clock;
use crate::sys::worker::{Caller, Lane, Task, Unready};
use build::{Build, Role};
use codes::{Codes, Texts};
use import_roots::ImportRoots;

pub const RUNTIME: Runtime = Runtime { inspect, start };

/// An interpreter is mapped before `exec` has given it its arguments. They are there a few mappings
/// later, when it loads its first library.
const ROOT_ATTEMPTS: u8 = 16;

fn inspect(file: &CodeFile) -> Option<FileFact> {
    let elf = file.elf.as_ref().filter(|_| Build::is_likely(file))?;
    Some(match Build::read(file, elf)? {
        Ok(build) => Arc::new(build),
        Err(what) => Arc::new(Unknown(format!(
            "{} is {what}, so it shows native frames only; \
             Python frames need a default build of CPython 3.10 to 3.14",
            file.path.display()
        ))),
    })
}

fn start(environment: &Environment<'_>) -> Option<Box<dyn Loader>> {
    let codes = Codes::new((environment.bpf_array)("PYTHON_MEMO")?);
    let (caller, open_target) = (environment.caller.clone(), environment.open_target.clone());
    Some(Box::new(PythonLoader { codes: Rc::new(codes.into()), caller, open_target }))
}

#[derive(Clone)]
struct PythonLoader {
    codes: Rc<RefCell<Codes>>,
    caller: Caller,
    open_target: OpenTarget,
}

impl Loader for PythonLoader {
    fn attach(&self, by: ThreadIds, mapped: Mapped<'_>) -> Option<Box<dyn Instance>> {
        let Mapped::File { facts, bias, .. } = mapped else { return None };
        let Some(build) = facts.get::<Build>() else {
            return Some(Box::new(Unknown::clone(&*facts.get()?)));
        };
        Some(Box::new(Python {
            loader: self.clone(),
            build,
            bias,
            seed: clock::monotonic(),
            ids: by,
            roots: Rc::default(),
            root_attempts: ROOT_ATTEMPTS,
            reading_roots: None,
            chain: Chain::default(),
        }))
    }
}

/// An interpreter that we cannot read, and the note that says so.
#[derive(Clone)]
struct Unknown(String);

impl Instance for Unknown {
    fn fork(&mut self, _pid: u32, _time_ns: u64) -> Box<dyn Instance> {
        Box::new(self.clone())
    }

    fn flush(&mut self, _now_ns: u64, sink: &mut dyn FrameSink) {
        sink.tell(self.0.clone());
    }

    fn finish(&mut self, sink: &mut dyn FrameSink) -> Result<(), Unready> {
        self.flush(0, sink);
        Ok(())
    }
}

struct Python {
    loader: PythonLoader,
    build: Arc<Build>,
    bias: LoadBias,
    seed: u64,
    ids: ThreadIds,
    roots: Rc<ImportRoots>,
    /// 0 once `roots` are read.
    root_attempts: u8,
    reading_roots: Option<Task<Option<ImportRoots>>>,
    /// Only kept for its allocations.
    chain: Chain,
}

/// The Python side of a sample, from its leaf.
#[derive(Default)]
struct Chain {
    frames: Vec<FrameId>,
    /// Where in `frames` each group ends.
    ends: Vec<usize>,
    /// The index of the native frame of each call of the evaluator. It is past the last for a call
    /// that unwinding did not reach.
    calls: Vec<usize>,
}

impl Python {
    fn role(&self, native: &Native) -> Role {
        self.build.role(self.bias.to_elf(native.pc).instruction(native.is_return))
    }

    /// With `-X perf`, each function is called through a copy of a few instructions that is named
    /// after it: <https://docs.python.org/3/howto/perf_profiling.html>.
    fn is_trampoline(&self, natives: &[Native], index: usize) -> bool {
        let has_role = |index, role| natives.get(index).is_some_and(|it| self.role(it) == role);
        let runs_python = |callee| {
            has_role(callee, Role::Evaluator) || self.chain.calls.binary_search(&callee).is_ok()
        };
        natives[index].is_generated
            && self.build.minor >= 12
            && (has_role(index + 1, Role::TrampolineCaller)
                || index.checked_sub(1).is_some_and(runs_python))
    }

    /// Fills `self.chain`. The error says why outer frames are missing.
    fn read(&mut self, mut bytes: &[u8], natives: &[Native], sink: &mut dyn FrameSink) -> Outcome {
        let mut codes = self.loader.codes.borrow_mut();
        codes.trim();
        while let Some(link) = Link::take(&mut bytes) {
            let has = |flags| link.flags.intersects(flags);
            if has(LinkFlags::DESCRIBED) {
                let texts = Texts::take(&mut bytes).ok_or(Truncation::Unreadable)?;
                codes.describe(&link, texts, (self.build.minor, &self.roots), sink);
            }
            if has(LinkFlags::FUNCTION) {
                self.chain.frames.extend(codes.frame(&link, sink));
            }
            if has(LinkFlags::ENTRY) {
                self.chain.ends.push(self.chain.frames.len());
            }
            if link.anchor != 0 {
                let call = self.call_at(link.anchor, natives);
                self.chain.calls.extend(call);
            }
            if has(LinkFlags::END | LinkFlags::BROKEN) {
                let is_closed = self.chain.ends.last() == Some(&self.chain.frames.len());
                return if has(LinkFlags::END) && is_closed {
                    Ok(())
                } else {
                    Err(Truncation::Unreadable)
                };
            }
        }
        Err(Truncation::StackLimit)
    }

    /// The next native frame that holds `anchor`. Greenlet keeps one in a frame of its own.
    fn call_at(&self, anchor: u64, natives: &[Native]) -> Option<usize> {
        let from = self.chain.calls.last().map_or(0, |last| last + 1).min(natives.len());
        let holds = |pair: &[Native]| (pair[0].sp..pair[1].sp).contains(&anchor);
        let mut holders =
            natives.windows(2).enumerate().skip(from).filter(|(_, pair)| holds(pair)).peekable();
        if holders.peek().is_none() {
            return Some(natives.len());
        }
        holders.find(|(_, pair)| self.role(&pair[0]) != Role::Foreign).map(|(index, _)| index)
    }
}

impl Instance for Python {
    fn fork(&mut self, pid: u32, _time_ns: u64) -> Box<dyn Instance> {
        let (loader, build, roots) = (self.loader.clone(), self.build.clone(), self.roots.clone());
        let (ids, chain) = (ThreadIds { pid, tid: pid }, Chain::default());
        Box::new(Self { loader, build, ids, roots, reading_roots: None, chain, ..*self })
    }

    fn catch_up(&mut self) -> Result<(), Unready> {
        if self.root_attempts == 0 {
            return Ok(());
        }
        let (open, ThreadIds { pid, tid }) = (self.loader.open_target.clone(), self.ids);
        let job = move || ImportRoots::read(&*open(pid, tid).ok()?);
        let roots = match Caller::collect(&mut self.reading_roots)? {
            Some(roots) => roots,
            None => self.loader.caller.call(&mut self.reading_roots, Lane::Process(pid), job)?,
        };
        self.root_attempts = if roots.is_some() { 0 } else { self.root_attempts - 1 };
        self.roots = Rc::new(roots.unwrap_or_default());
        Ok(())
    }

    fn configure(&self, settings: &mut BpfSettings) {
        let runtime = self.bias.to_runtime(self.build.runtime).0;
        settings.kinds |= Kinds::PYTHON;
        settings.python = python::Python { runtime, seed: self.seed, layout: self.build.layout };
    }

    fn interleave(
        &mut self,
        bytes: &[u8],
        (natives, outcome): (&[Native], Outcome),
        out: &mut Vec<Interleaved>,
        sink: &mut dyn FrameSink,
    ) -> Option<Outcome> {
        self.chain.frames.clear();
        self.chain.ends.clear();
        self.chain.calls.clear();
        let own_outcome = self.read(bytes, natives, sink);
        let Chain { frames, ends, calls } = &self.chain;
        // The evaluator of 3.10 links its frame and its anchor one after the other, so the innermost
        // of either may have no partner.
        let pairs = ends.len().min(calls.len());
        let lone = |count: usize| usize::from(own_outcome.is_ok() && count == pairs + 1);
        let starts = std::iter::once(0).chain(ends.iter().copied());
        let groups =
            starts.zip(ends).map(|(start, &end)| &frames[start..end]).skip(lone(ends.len()));
        let mut groups = groups.zip(calls.iter().skip(lone(calls.len()))).peekable();
        let unplaced = &frames[ends.last().copied().unwrap_or(0)..];
        let interpreted = |group: &[FrameId], out: &mut Vec<Interleaved>| {
            out.extend(group.iter().copied().map(Interleaved::Frame));
        };

        for (index, native) in natives.iter().enumerate() {
            if self.is_trampoline(natives, index) {
                continue;
            }
            let group = groups.next_if(|&(_, &call)| call == index);
            interpreted(group.map_or(&[], |(group, _)| group), out);
            out.push(match self.role(native) {
                _ if group.is_some() => Interleaved::Evaluator(*native),
                Role::Evaluator if own_outcome.is_err() && groups.peek().is_none() => break,
                // One that has Python frames which we do not know must not vanish.
                Role::Evaluator if index > 0 => Interleaved::Frame(native.frame),
                Role::Evaluator | Role::Plumbing | Role::TrampolineCaller => {
                    Interleaved::Evaluator(*native)
                }
                // In a stripped interpreter, the trampoline's caller has no symbol.
                Role::Other if index > 0 && self.is_trampoline(natives, index - 1) => {
                    Interleaved::Evaluator(*native)
                }
                Role::Foreign | Role::Other => Interleaved::Frame(native.frame),
            });
        }
        if outcome.is_err() {
            groups.for_each(|(group, _)| interpreted(group, out));
        }
        interpreted(unplaced, out);
        Some(own_outcome.and(outcome))
    }
}
