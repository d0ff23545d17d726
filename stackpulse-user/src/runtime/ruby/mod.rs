//! Ruby 3.1 to 4.0, with or without YJIT.
//!
//! BPF sends the control frames of the running fiber. Each call of `rb_vm_exec` runs a group of them,
//! from one that is flagged to finish it, so groups and calls pair up in order. A method in C has a
//! control frame too, and stands just outside the native function that implements it.

mod build;
mod code;
mod layouts;
mod lines;
mod stripped;
#[cfg(test)]
mod tests;
mod yjit;

use std::rc::Rc;

use stackpulse_common::runtime::Kinds;
use stackpulse_common::runtime::interpreter::LinkFlags;
use stackpulse_common::runtime::ruby::state;

use super::interface::{
    BpfSettings, Environment, FileFact, FrameSink, Instance, Interleaved, Loader, Location, Native,
    Outcome, Runtime,
};
use super::interpreter::{self, Interpreter, Links, Role};
use crate::model::{FrameId, FrameKind, RuntimeAddress, Truncation};
use crate::symbolize::CodeFile;
use crate::sys::worker::Unready;
use crate::unwind::{Machine, Rule, Step};
use build::Build;
use code::Code;

pub const RUNTIME: Runtime = Runtime { inspect, start };

/// How many texts describe a function.
const TEXTS: usize = 5;

fn inspect(file: &CodeFile) -> Option<FileFact> {
    let elf = file.elf.as_ref().filter(|elf| Build::is_in(elf))?;
    let build = interpreter::with_symbols(file, elf, |symbols| Build::read(elf, symbols));
    Some(interpreter::fact(file, build, "Ruby frames need a release of Ruby 3.1 to 4.0"))
}

fn start(environment: &Environment<'_>) -> Option<Box<dyn Loader>> {
    interpreter::loader(environment, "RUBY_MEMO", |interpreter, _| Ruby::new(interpreter))
}

struct Ruby {
    interpreter: Interpreter<Build, Code>,
    /// The step out of each of YJIT's native frames.
    found: Rc<Step>,
}

impl Ruby {
    fn new(interpreter: Interpreter<Build, Code>) -> Self {
        Self { interpreter, found: Step::shared(Rule::Found) }
    }
}

impl Instance for Ruby {
    fn fork(&mut self, _pid: u32, _time_ns: u64) -> Box<dyn Instance> {
        Box::new(Self::new(self.interpreter.fork()))
    }

    fn configure(&self, settings: &mut BpfSettings) {
        let Interpreter { ref build, bias, seed, .. } = self.interpreter;
        settings.kinds |= Kinds::RUBY;
        settings.ruby = build.settings(bias, seed);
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
        let Interpreter { ref build, bias, .. } = self.interpreter;
        let step = match build.return_sites.caller(bias, at.is_return, machine) {
            Ok(None) => return Ok(None),
            Ok(Some(caller)) => {
                machine.caller = caller;
                self.found.clone()
            }
            Err(reason) => Step::shared(Rule::Stop(reason)),
        };
        out.push(self.interpreter.jit_frame(FrameKind::Jit, "[YJIT]", sink));
        Ok(Some(step))
    }

    fn interleave(
        &mut self,
        bytes: &[u8],
        unwound @ (natives, _): (&[Native], Outcome),
        out: &mut Vec<Interleaved>,
        sink: &mut dyn FrameSink,
    ) -> Option<Outcome> {
        let mut links = Links::of(Kinds::RUBY, bytes)?;
        let is_yjit = self.interpreter.is_jit();
        if is_on_another_stack(links.state, unwound) {
            out.extend(natives.iter().map(|native| Interleaved::Frame(native.frame)));
            return Some(Err(Truncation::InTransition));
        }
        if self.interpreter.build.yjit_pushes_early && natives.first().is_some_and(&is_yjit) {
            // Any frame but the one in its registers is one that the code has left, or has yet to
            // fill. That still holds parts of an earlier one.
            let is_current = links.state & state::IN_REGISTERS != 0;
            links.skip_frame_if::<TEXTS>(|link| !is_current || link.flags == LinkFlags::BROKEN);
        }
        self.interpreter.read(
            links,
            |build, link, texts| Code::new(link, texts, &build.layout),
            sink,
        );

        let Interpreter { build, bias, chain, .. } = &mut self.interpreter;
        let role = |index: usize| match &natives[index] {
            native if is_yjit(native) => Role::Redundant,
            native => build.roles.of(native, *bias),
        };
        chain.place_by_evaluators(unwound, role);
        chain.place_builtins(natives, role, |function| {
            build.roles.at(bias.to_elf(RuntimeAddress(function))) != Role::Foreign
        });
        // Between two frames of Ruby, the interpreter's own functions tell nothing new.
        let role = |index| match role(index) {
            Role::Other if chain.is_between_calls(index) => Role::Plumbing,
            role => role,
        };
        Some(chain.weave(unwound, role, out))
    }
}

/// A thread takes up the next fiber's context a little before it moves to that fiber's C stack.
fn is_on_another_stack(state: u32, (natives, outcome): (&[Native], Outcome)) -> bool {
    let (Some(leaf), Some(root), Ok(())) = (natives.first(), natives.last(), outcome) else {
        return false;
    };
    u64::from(state & state::TAG_DISTANCE) > root.sp.wrapping_sub(leaf.sp)
}
