//! CPython 3.10 to 3.15, and the free-threaded builds of 3.13 and 3.14.
//!
//! BPF sends the thread's chain of frames. One call of the evaluator runs a group of them, and keeps
//! a variable in its native frame that the chain leads to. That address, the anchor, says where
//! among the native frames the group belongs; no symbol is needed for it.

mod asyncio;
mod build;
mod code;
mod import_roots;
mod layouts;
mod lines;
mod objects;
mod threads;
mod version;

use std::rc::Rc;
use std::sync::{Arc, OnceLock};

use stackpulse_common::runtime::{Kinds, python};

use super::interface::{
    BpfSettings, Environment, FileFact, FrameSink, Instance, Interleaved, Loader, Mapped, Native,
    Outcome, Runtime, ThreadIds,
};
use super::interpreter::{self, Interpreter, Links, Role};
use super::target::OpenTarget;
use super::watcher::{Subject, Watcher};
use crate::model::Gil;
use crate::symbolize::CodeFile;
use crate::sys::worker::{Caller, Lane, Task, Unready};
use asyncio::{Asyncio, DebugOffsets};
use build::Build;
use code::Code;
use import_roots::ImportRoots;
use threads::ThreadNames;

pub const RUNTIME: Runtime = Runtime { inspect, start };
/// The module `_asyncio`, which is only a fact for the interpreter that loads it.
pub const ASYNCIO: Runtime = Runtime {
    inspect: |file| Some(Arc::new(DebugOffsets::read(file.elf.as_ref()?)?)),
    start: |_| None,
};

/// An interpreter is mapped before `exec` has given it its arguments. They are there a few mappings
/// later, when it loads its first library.
const ROOT_ATTEMPTS: u8 = 16;

fn inspect(file: &CodeFile) -> Option<FileFact> {
    let elf = file.elf.as_ref().filter(|elf| Build::is_likely(elf))?;
    let build = interpreter::with_symbols(file, elf, |symbols| Build::read(elf, symbols))?;
    Some(interpreter::fact(file, build, "Python frames need CPython 3.10 to 3.15, 3.13t or 3.14t"))
}

fn start(environment: &Environment<'_>) -> Option<Box<dyn Loader>> {
    let (caller, open_target) = (environment.caller.clone(), environment.open_target.clone());
    interpreter::loader(environment, "PYTHON_MEMO", move |interpreter, ids| Python {
        interpreter,
        ids,
        caller: caller.clone(),
        open_target: open_target.clone(),
        roots: Rc::default(),
        root_attempts: ROOT_ATTEMPTS,
        reading_roots: None,
        thread_names: ThreadNames::default(),
        asyncio: Arc::default(),
    })
}

struct Python {
    interpreter: Interpreter<Build, Code>,
    ids: ThreadIds,
    caller: Caller,
    open_target: OpenTarget,
    roots: Rc<ImportRoots>,
    /// 0 once `roots` are read.
    root_attempts: u8,
    reading_roots: Option<Task<Option<ImportRoots>>>,
    thread_names: ThreadNames,
    asyncio: Arc<OnceLock<DebugOffsets>>,
}

impl Python {
    /// The address of `_PyRuntime`.
    fn runtime(&self) -> u64 {
        self.interpreter.bias.to_runtime(self.interpreter.build.runtime).0
    }

    /// With `-X perf`, each function is called through a copy of a few instructions that is named
    /// after it: <https://docs.python.org/3/howto/perf_profiling.html>.
    fn is_trampoline(&self, natives: &[Native], index: usize) -> bool {
        let Interpreter { build, bias, chain, .. } = &self.interpreter;
        let runs_python = |callee: usize| {
            build.roles.of(&natives[callee], *bias) == Role::Evaluator || chain.is_call(callee)
        };
        let calls_trampolines =
            |caller: &Native| build.trampoline_caller.contains(&bias.to_elf(caller.pc));
        natives[index].is_generated
            && build.minor >= 12
            && (natives.get(index + 1).is_some_and(calls_trampolines)
                || index.checked_sub(1).is_some_and(runs_python))
    }

    fn role(&self, natives: &[Native], index: usize) -> Role {
        match self.interpreter.build.roles.of(&natives[index], self.interpreter.bias) {
            _ if self.is_trampoline(natives, index) => Role::Redundant,
            // In a stripped interpreter, the trampoline's caller has no symbol.
            Role::Other if index > 0 && self.is_trampoline(natives, index - 1) => Role::Plumbing,
            role => role,
        }
    }
}

impl Instance for Python {
    fn fork(&mut self, pid: u32, _time_ns: u64) -> Box<dyn Instance> {
        Box::new(Self {
            interpreter: self.interpreter.fork(),
            ids: ThreadIds { pid, tid: pid },
            caller: self.caller.clone(),
            open_target: self.open_target.clone(),
            roots: self.roots.clone(),
            root_attempts: self.root_attempts,
            reading_roots: None,
            thread_names: ThreadNames::default(),
            asyncio: self.asyncio.clone(),
        })
    }

    fn mapped(&mut self, mapped: Mapped<'_>) {
        if let Mapped::File { facts, .. } = mapped
            && let Some(offsets) = facts.get::<DebugOffsets>()
        {
            let _ = self.asyncio.set(*offsets);
        }
    }

    fn watcher(&self, subject: Subject) -> Option<Box<dyn Watcher>> {
        let tasks =
            || Asyncio::new(self.interpreter.build.clone(), self.runtime(), self.asyncio.clone());
        matches!(subject, Subject::Tasks { .. }).then(|| Box::new(tasks()) as _)
    }

    fn catch_up(&mut self) -> Result<(), Unready> {
        if self.root_attempts == 0 {
            return Ok(());
        }
        let (open, ThreadIds { pid, tid }) = (self.open_target.clone(), self.ids);
        let job = move || ImportRoots::read(&*open(pid, tid).ok()?);
        let roots = match Caller::collect(&mut self.reading_roots)? {
            Some(roots) => roots,
            None => self.caller.call(&mut self.reading_roots, Lane::Process(pid), job)?,
        };
        self.root_attempts = if roots.is_some() { 0 } else { self.root_attempts - 1 };
        self.roots = Rc::new(roots.unwrap_or_default());
        Ok(())
    }

    fn configure(&self, settings: &mut BpfSettings) {
        let Interpreter { ref build, seed, .. } = self.interpreter;
        settings.kinds |= Kinds::PYTHON;
        settings.python = python::Python { runtime: self.runtime(), seed, layout: build.layout };
    }

    fn interleave(
        &mut self,
        bytes: &[u8],
        unwound @ (natives, _): (&[Native], Outcome),
        out: &mut Vec<Interleaved>,
        sink: &mut dyn FrameSink,
    ) -> Option<Outcome> {
        let links = Links::of(Kinds::PYTHON, bytes)?;
        let roots = &self.roots;
        self.interpreter.read(
            links,
            |build, link, texts| Code::new(link, texts, build.minor, roots),
            sink,
        );
        let Interpreter { build, bias, chain, .. } = &mut self.interpreter;
        chain.place_by_anchors(unwound, |index| build.roles.of(&natives[index], *bias));
        Some(self.interpreter.chain.weave(unwound, |index| self.role(natives, index), out))
    }

    fn gil(&self, bytes: &[u8]) -> Option<Gil> {
        match Links::of(Kinds::PYTHON, bytes)?.state {
            python::gil::HELD => Some(Gil::Held),
            python::gil::WAITING => Some(Gil::Waiting),
            python::gil::RELEASED => Some(Gil::Released),
            _ => None,
        }
    }

    fn names_threads(&self) -> bool {
        true
    }

    /// The main thread keeps the program's name, which says more than `MainThread`.
    fn thread_name(
        &mut self,
        thread: ThreadIds,
        time_ns: u64,
    ) -> Result<Option<Arc<str>>, Unready> {
        if thread.tid == thread.pid {
            return Ok(None);
        }
        let interpreter = (&self.interpreter.build, self.runtime());
        self.thread_names.get(thread, time_ns, interpreter, (&self.caller, &self.open_target))
    }

    fn is_urgent(&self) -> bool {
        self.thread_names.is_urgent()
    }
}
