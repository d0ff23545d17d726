//! PHP 7.4 to 8.5.
//!
//! BPF sends the chain of `zend_execute_data`, with the names of its functions, since those are freed
//! when a request ends. One call of `execute_ex` runs a group of frames, of which the outermost has
//! the flag `ZEND_CALL_TOP`. The JIT keeps that chain, and its code takes the place of `execute_ex`.

mod build;
mod function;
mod layouts;
#[cfg(test)]
mod tests;

use std::rc::Rc;

use stackpulse_common::runtime::{Kinds, php};

use super::interface::{
    BpfSettings, Environment, FileFact, FrameSink, Instance, Interleaved, Loader, Location, Native,
    Outcome, Runtime,
};
use super::interpreter::{self, Interpreter, Links, Role};
use crate::model::{FrameId, FrameKind, RuntimeAddress, Truncation};
use crate::symbolize::CodeFile;
use crate::sys::worker::Unready;
use crate::unwind::{BorrowedFrame, Machine, Rule, Step, Table};
use build::Build;
use function::Function;

pub const RUNTIME: Runtime = Runtime { inspect, start };

/// How far the stubs of the x86-64 JIT of 8.0 to 8.3 move the stack pointer: by a return address,
/// by that and a word for alignment, and by all registers when a trace exits. See
/// `ext/opcache/jit/zend_jit_x86.dasc`. Later versions keep a frame pointer.
const STUB_DEPTHS: [u64; 4] = [0, 8, 16, 256];

fn inspect(file: &CodeFile) -> Option<FileFact> {
    let elf = file.elf.as_ref().filter(|elf| Build::is_likely(elf))?;
    let table = Table::new(elf.clone())?;
    let build = interpreter::with_symbols(file, elf, |symbols| Build::read(elf, symbols, &table))?;
    let needs = "PHP frames need a 64-bit build of PHP 7.4 to 8.5 without thread safety";
    Some(interpreter::fact(file, build, needs))
}

fn start(environment: &Environment<'_>) -> Option<Box<dyn Loader>> {
    interpreter::loader(environment, "PHP_MEMO", |interpreter: Interpreter<Build, _>, _| Php {
        jit_step: interpreter.build.jit_frame.map(BorrowedFrame::step),
        interpreter,
    })
}

struct Php {
    interpreter: Interpreter<Build, Function>,
    jit_step: Option<Rc<Step>>,
}

impl Instance for Php {
    fn fork(&mut self, _pid: u32, _time_ns: u64) -> Box<dyn Instance> {
        Box::new(Self { interpreter: self.interpreter.fork(), jit_step: self.jit_step.clone() })
    }

    fn configure(&self, settings: &mut BpfSettings) {
        let Interpreter { ref build, bias, seed, .. } = self.interpreter;
        settings.kinds |= Kinds::PHP;
        settings.php =
            php::Php { globals: bias.to_runtime(build.globals).0, seed, layout: build.layout };
    }

    /// The JIT writes into opcache's shared memory. Other generated code, such as PCRE's, is not ours.
    fn step(
        &mut self,
        at: Location,
        machine: &mut Machine<'_>,
        out: &mut Vec<FrameId>,
        sink: &mut dyn FrameSink,
    ) -> Result<Option<Rc<Step>>, Unready> {
        let Interpreter { build, bias, .. } = &self.interpreter;
        let (true, Some(frame)) = (at.may_be_shared, build.jit_frame) else { return Ok(None) };
        out.push(self.interpreter.jit_frame(FrameKind::Evaluator, "[PHP JIT]", sink));
        let is_caller = |address| {
            let call = bias.to_elf(RuntimeAddress(address)).instruction(true);
            build.callers.iter().any(|caller| caller.contains(&call))
        };
        if frame.enter(machine, &STUB_DEPTHS, is_caller) {
            return Ok(self.jit_step.clone());
        }
        // The usual reason says best why a word that was not copied is missing.
        let is_missing = machine.used.missed.is_some();
        let reason = if is_missing { Truncation::Unreadable } else { Truncation::NoRule };
        Ok(Some(Step::shared(Rule::Stop(reason))))
    }

    fn interleave(
        &mut self,
        bytes: &[u8],
        unwound @ (natives, outcome): (&[Native], Outcome),
        out: &mut Vec<Interleaved>,
        sink: &mut dyn FrameSink,
    ) -> Option<Outcome> {
        let links = Links::of(Kinds::PHP, bytes)?;
        let interpreter = &mut self.interpreter;
        let (build, bias, is_jit) =
            (interpreter.build.clone(), interpreter.bias, interpreter.is_jit());
        let role = |index: usize| match &natives[index] {
            native if is_jit(native) => Role::Evaluator,
            native => build.roles.of(native, bias),
        };
        let outermost = (0..natives.len()).rfind(|&index| role(index) == Role::Evaluator);
        // The chain is the process's, and an extension's threads have no part in it.
        if outermost.is_none() && (outcome.is_ok() || links.state != php::MAIN_THREAD) {
            return None;
        }
        interpreter.read(links, |_, link, texts| Some(Function::new(link, texts)), sink);
        let chain = &mut interpreter.chain;
        chain.place_by_evaluators(unwound, role);
        // What lies outside of PHP's frames looks the same as in samples that have none.
        let shown_as = |index| match role(index) {
            Role::Plumbing if outcome.is_ok() && Some(index) > outermost => Role::Other,
            role => role,
        };
        Some(chain.weave(unwound, shown_as, out))
    }
}
