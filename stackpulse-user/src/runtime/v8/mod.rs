//! V8, as Node 18 to 26 have it.
//!
//! Its frames are on the native stack, and keep frame pointers. BPF says which function each is of.
//! The names, lines and inlined calls are read later, on a worker, from objects that seldom move. A
//! function is known by a hash that no move changes, and code by its function and by the bytes at
//! the sampled address. Without BPF, a late read counts only if two things in the copy agree on it.

mod build;
mod builtins;
mod call_sites;
mod code;
mod frames;
mod function;
mod heap;
mod layout;
mod positions;
mod process;
mod reader;
mod safepoints;
mod script;
mod step;
#[cfg(test)]
mod tests;

use std::rc::Rc;
use std::time::Duration;

use stackpulse_common::runtime::Kinds;

use super::interface::{
    BUSY_NS, BpfSettings, Environment, FileFact, FrameSink, Instance, Loader, Location, Mapped,
    Runtime, ThreadIds,
};
use super::interpreter;
use super::target::OpenTarget;
use crate::model::FrameId;
use crate::symbolize::CodeFile;
use crate::sys::worker::{Caller, Unready};
use crate::unwind::{Machine, Step, v8 as unwind};
use build::Build;
use process::{Process, SOON, offset_in};
use step::Stepper;

pub const RUNTIME: Runtime = Runtime { inspect, start };

fn inspect(file: &CodeFile) -> Option<FileFact> {
    let build = Build::read(file)?.map_err(|what| format!("built with {what}"));
    let needs = "JavaScript names need Node 18, 20, 22, 24 or 26, or a launch with --jit-flags";
    Some(interpreter::fact(file, build, needs))
}

fn start(environment: &Environment<'_>) -> Option<Box<dyn Loader>> {
    let (caller, open_target) = (environment.caller.clone(), environment.open_target.clone());
    environment.is_live.then(|| Box::new(V8Loader { caller, open_target }) as _)
}

struct V8Loader {
    caller: Caller,
    open_target: OpenTarget,
}

impl Loader for V8Loader {
    fn attach(&self, by: ThreadIds, mapped: Mapped<'_>) -> Option<Box<dyn Instance>> {
        let (caller, open_target) = (&self.caller, &self.open_target);
        interpreter::attach(mapped, |build, _| {
            Process::new(build, by.pid, caller.clone(), open_target.clone())
        })
    }
}

impl Instance for Process {
    /// A child of Node only lives to call `exec`.
    fn fork(&mut self, pid: u32, _time_ns: u64) -> Box<dyn Instance> {
        let mut child =
            Self::new(self.build.clone(), pid, self.caller.clone(), self.open_target.clone());
        child.builtins.clone_from(&self.builtins);
        Box::new(child)
    }

    fn mapped(&mut self, mapped: Mapped<'_>) {
        if let Mapped::File { facts, bias, .. } = mapped
            && let Some(build) = interpreter::build_in::<Build>(facts)
            && build.builtins.start == self.build.builtins.start
        {
            self.add_builtins(bias.to_runtime(build.builtins.start).0);
        }
    }

    fn configure(&self, settings: &mut BpfSettings) {
        settings.kinds |= Kinds::V8;
        settings.v8 = self.build.layout.bpf;
    }

    fn step(
        &mut self,
        at: Location,
        machine: &mut Machine<'_>,
        out: &mut Vec<FrameId>,
        sink: &mut dyn FrameSink,
    ) -> Result<Option<Rc<Step>>, Unready> {
        let builtin = offset_in(&self.builtins, &self.build, at.pc.0).filter(|_| !at.is_generated);
        if builtin.is_none() && !at.is_generated {
            return Ok(None);
        }
        let Ok(fp) = unwind::frame_pointer(machine) else { return Ok(None) };
        self.begin(at, machine.activations)?;
        let mut stepper = Stepper { process: self, at, machine, out, sink, fp };
        match builtin {
            Some(offset) => stepper.builtin(offset).map(Some),
            None => stepper.generated(),
        }
    }

    fn flush(&mut self, now_ns: u64, _sink: &mut dyn FrameSink) {
        // A process that has yet to be sampled counts as new.
        self.asked_ns = if self.asked_ns == 0 { now_ns } else { self.asked_ns };
        let is_busy = now_ns.saturating_sub(self.asked_ns) < BUSY_NS;
        self.max_delay = if is_busy { SOON } else { Duration::MAX };
        if let Ok(remote) = self.remote.get() {
            remote.reader.sweep(now_ns.saturating_sub(BUSY_NS));
        }
    }

    fn empty_caches(&mut self) {
        self.forget();
    }

    fn max_delay(&self) -> Duration {
        self.max_delay
    }
}
