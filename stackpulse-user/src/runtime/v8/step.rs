//! Names one of V8's frames, and finds the way to its caller.
//!
//! ```text
//! fp + 8    the return address
//! fp        the caller's fp
//! fp - 8    a context; or a marker, and then no function
//! fp - 16   the closure
//! fp - 32   in the interpreter and in baseline code, the bytecode
//! fp - 40   in the interpreter, the offset in that
//! ```
//!
//! <https://github.com/v8/v8/blob/main/src/execution/frame-constants.h>. Whatever code it is that steps
//! over a function's frame, that function is shown. So a doubt about code can cost a line or inlined
//! frames, but not put a name in the wrong place.

use std::rc::Rc;
use std::sync::Arc;

use stackpulse_common::runtime::v8::{RECORD_BELOW_RETURN, has_script, is_object};

use super::builtins::Role;
use super::code::{Code, Kind, has_bytes};
use super::frames::{REGEXP, STUB, WASM};
use super::function::{Function, Key};
use super::layout::is_marker;
use super::positions::Position;
use super::process::{Process, offset_in};
use super::reader::{Clue, Question, Site};
use crate::model::{Abi, FrameId, Tier, Truncation};
use crate::runtime::interface::{FrameSink, Location};
use crate::sys::worker::Unready;
use crate::unwind::{Machine, Rule, Step, v8 as unwind};

const CONTEXT: u64 = 8;
const CLOSURE: u64 = 16;
const BYTECODE: u64 = 32;
const BYTECODE_OFFSET: u64 = 40;
/// No function has as much bytecode.
const MAX_BYTECODE: u64 = 1 << 24;

/// DWARF's numbers for the registers with a callee's closure, the interpreter's bytecode, and its
/// offset in that.
fn registers(abi: Abi) -> [u8; 3] {
    if abi == Abi::Aarch64 { [1, 20, 19] } else { [5, 12, 9] }
}

/// One step of a walk.
pub struct Stepper<'a, 'm> {
    pub process: &'a mut Process,
    pub at: Location,
    pub machine: &'a mut Machine<'m>,
    pub out: &'a mut Vec<FrameId>,
    pub sink: &'a mut dyn FrameSink,
    pub fp: u64,
}

impl Stepper<'_, '_> {
    /// The word at this distance below the frame pointer, if the frame has been built that far.
    fn slot(&mut self, distance: u64) -> Option<u64> {
        let address = self.fp.checked_sub(distance).filter(|&it| it >= self.machine.sp())?;
        self.machine.read(address).ok()
    }

    /// What is known of the frame's function.
    fn clue(&mut self) -> Clue {
        if let Some(activation) = self.process.activations(self.fp).first().filter(|_| self.fp != 0)
        {
            return activation.into();
        }
        let closure = self.slot(CLOSURE).filter(|&closure| is_object(closure));
        closure
            .filter(|_| self.slot(CONTEXT).is_some_and(is_object))
            .map_or(Clue::None, Clue::Closure)
    }

    fn key(&self, identity: u64) -> Key {
        Key { tid: self.at.tid, identity }
    }

    fn push_function(&mut self, frame: FrameId) {
        self.process.has_callee = true;
        self.out.push(frame);
    }

    /// Without it, the next function would seem to have called the last one itself.
    fn mark_lost_inlining(&mut self) {
        if self.process.has_callee {
            self.out.push(self.process.frames.unknown(None, self.sink));
        }
    }

    fn leave(&self) -> Rc<Step> {
        if self.fp < self.machine.sp() {
            return Step::shared(Rule::Stop(Truncation::InTransition));
        }
        self.process.by_frame_pointer.clone()
    }

    /// A frame at `offset` in the builtins.
    pub fn builtin(&mut self, offset: usize) -> Result<Rc<Step>, Unready> {
        let (build, is_return) = (self.process.build.clone(), self.at.is_return);
        let own = offset.saturating_sub(is_return.into());
        let role = build.builtins.at(own).1.role;
        let frame = self.process.frames.builtin(&build.builtins, own, self.sink);
        if role == Role::Deoptimizer {
            self.out.push(frame);
            return Ok(Step::shared(Rule::Stop(Truncation::InTransition)));
        }
        let follow = || {
            unwind::frameless_rule(build.abi, &build.builtins.code, offset, unwind::Kind::Builtin)
        };
        if !is_return
            && let Some(step) = self
                .process
                .frameless
                .entry(offset)
                .or_insert_with(|| follow().map(Step::shared))
                .clone()
        {
            // The interpreter stores its offset only before it calls something.
            let [_, bytecode, offset] = registers(build.abi).map(|it| self.machine.get(it).ok());
            let is_live = role != Role::Other && bytecode == self.slot(BYTECODE);
            self.process.live_offset = offset.filter(|_| is_live).map(|offset| (self.fp, offset));
            self.out.push(frame);
            return Ok(step);
        }
        let may_interpret = matches!(role, Role::Interpreter | Role::Unknown);
        let has_function =
            self.process.activations(self.fp).iter().any(|it| has_script(it.identity));
        if !is_return || !may_interpret {
            self.out.push(frame);
        }
        if !is_return || may_interpret || has_function {
            let count = self.out.len();
            self.frame_without_code(role == Role::Unknown)?;
            self.out
                .extend((is_return && may_interpret && self.out.len() == count).then_some(frame));
        }
        Ok(self.leave())
    }

    /// The offset in its bytecode, if the frame is the interpreter's.
    fn bytecode_offset(&mut self) -> Option<u64> {
        let stored = self.slot(BYTECODE_OFFSET).filter(|&word| word as u32 == 0)? >> 32;
        self.slot(BYTECODE).filter(|&bytecode| is_object(bytecode))?;
        // Both count from the tagged pointer.
        let start = self.process.build.layout.bytecode_start - 1;
        let checked = |offset: u64| offset.checked_sub(start).filter(|&it| it < MAX_BYTECODE);
        let live = self.process.live_offset.filter(|&(fp, _)| fp == self.fp);
        // While a function checks its stack, the offset is -1.
        let stored = checked(stored).or((stored + 1 == start).then_some(0))?;
        Some(live.and_then(|(_, offset)| checked(offset)).unwrap_or(stored))
    }

    /// Adds the frame's function, if it has one, when the address is not in that function's own code.
    fn frame_without_code(&mut self, names_builtins: bool) -> Result<(), Unready> {
        let (offset, clue) = (self.bytecode_offset(), self.clue());
        let key = match clue {
            Clue::None => return Ok(()),
            Clue::Shared { identity, .. } if !has_script(identity) && !names_builtins => {
                return Ok(());
            }
            Clue::Shared { identity, .. } => Some(self.key(identity)),
            Clue::Closure(_) => None,
        };
        let memo_key = |key: Key| (offset.unwrap_or(u64::MAX), key, 0);
        if let Some(&frame) = key.and_then(|key| self.process.memo.get(&memo_key(key))) {
            self.push_function(frame);
            return Ok(());
        }
        let Some(function) = self.function(clue)? else {
            self.out.push(self.process.frames.unknown(key, self.sink));
            return Ok(());
        };
        let Process { frames, memo, .. } = self.process;
        if has_script(function.key.identity) {
            let frame = *memo.entry(memo_key(function.key)).or_insert_with(|| {
                let position =
                    offset.map(|offset| function.positions.at(offset)).unwrap_or_default();
                frames.of_functions(
                    offset.map(|_| Tier::Interpreter),
                    &[(&function, position)],
                    self.sink,
                )
            });
            self.push_function(frame);
        } else if names_builtins && !function.name().is_empty() {
            self.out.push(frames.label(&format!("Builtin:{}", function.name()), self.sink));
        }
        Ok(())
    }

    fn function(&mut self, clue: Clue) -> Result<Option<Arc<Function>>, Unready> {
        match clue {
            Clue::None => Ok(None),
            Clue::Shared { identity, .. } => {
                let key = self.key(identity);
                self.process.look_up(Question::Function(clue), |it| it.functions.get(key).cloned())
            }
            Clue::Closure(closure) => {
                let (bytecode, time_ns) = (self.slot(BYTECODE).unwrap_or(0), self.at.time_ns);
                let question = Question::Frame { closure, bytecode };
                self.process
                    .look_up(question, |it| it.by_slots(closure, bytecode, time_ns).cloned())
            }
        }
    }

    fn site(&mut self) -> Site {
        let (pc, own) = (self.at.pc.0, self.clue());
        let (framed, unframed) = (self.process.activations(self.fp), self.process.activations(0));
        let bytes = framed.iter().chain(unframed).find(|it| it.pc == pc).map(|it| it.code);
        let mut clues = [own, Clue::None, Clue::None];
        if unframed.is_empty() && (!self.at.is_return || own == Clue::None) {
            let callee = self.machine.get(registers(self.machine.abi)[0]).ok();
            let left = self.machine.sp().wrapping_sub(RECORD_BELOW_RETURN + CLOSURE);
            let closures = [callee, self.machine.words(left..left.wrapping_add(8)).next()];
            clues[1..].copy_from_slice(&closures.map(|it| it.map_or(Clue::None, Clue::Closure)));
        } else if !self.at.is_return || own == Clue::None {
            clues[1..].iter_mut().zip(unframed).for_each(|(clue, it)| *clue = it.into());
        }
        let is_wasm =
            own == Clue::None && self.slot(CONTEXT) == Some(self.process.build.layout.wasm_frame);
        Site { pc, bytes, clues, is_wasm }
    }

    /// A frame at an address that no file holds. `None` if the code is not V8's.
    pub fn generated(&mut self) -> Result<Option<Rc<Step>>, Unready> {
        let (is_return, site) = (self.at.is_return, self.site());
        let memo_key = match site.clues[0] {
            Clue::Shared { identity, .. } if is_return => {
                Some((site.pc, self.key(identity), site.bytes.unwrap_or(0)))
            }
            _ => None,
        };
        if let Some(&frame) = memo_key.and_then(|key| self.process.memo.get(&key)) {
            self.push_function(frame);
            return Ok(Some(self.leave()));
        }
        let build = self.process.build.clone();
        let mut code = match self.code_at(site)? {
            Some(Found::Builtin(offset)) => return self.builtin(offset).map(Some),
            Some(Found::Code(code)) => Some(code),
            None => None,
        };
        let frameless =
            code.as_deref().filter(|_| !is_return).and_then(|code| self.frameless(code));
        if frameless.is_none() && matches!(site.clues, [Clue::Closure(_), ..]) {
            // Code that has built its frame is that of the frame's closure, whatever registers hold.
            let own = Site { clues: [site.clues[0], Clue::None, Clue::None], ..site };
            let again = self.code_at(own)?;
            code = code
                .filter(|code| matches!(&again, Some(Found::Code(it)) if Arc::ptr_eq(it, code)));
        }
        let found = code.as_ref().and_then(|it| it.at(site.pc - it.start, is_return, &build));
        let Some(((tier, mut inlined), own)) =
            found.zip(code.as_ref().and_then(|it| it.function()))
        else {
            return self.other_code(code.as_deref(), site.clues[0], frameless);
        };
        let is_told = !inlined.is_empty();
        if !is_told || frameless.is_some() {
            inlined = vec![(own, Position::default())];
        }
        let frame = self.process.frames.of_functions(Some(tier), &inlined, self.sink);
        if !is_told {
            self.mark_lost_inlining();
        }
        self.push_function(frame);
        self.process.memo.extend(memo_key.filter(|_| is_told).map(|key| (key, frame)));
        let is_others =
            matches!(site.clues[0], Clue::Shared { identity, .. } if identity != own.key.identity);
        if frameless.is_none() && is_others {
            self.mark_lost_inlining();
            self.frame_without_code(false)?;
        }
        Ok(Some(frameless.unwrap_or_else(|| self.leave())))
    }

    fn code_at(&mut self, site: Site) -> Result<Option<Found>, Unready> {
        let (Location { tid, time_ns, .. }, build) = (self.at, self.process.build.clone());
        self.process.look_up(Question::Code(site), |reader| {
            let is_same = |&at: &usize| {
                site.bytes.is_none_or(|it| has_bytes(&build.builtins.code, at as u64, it))
            };
            let copy = offset_in(&reader.copies, &build, site.pc).filter(is_same);
            copy.map(Found::Builtin)
                .or_else(|| reader.code(tid, &site, time_ns).cloned().map(Found::Code))
        })
    }

    fn frameless(&self, code: &Code) -> Option<Rc<Step>> {
        let (abi, offset) = (self.machine.abi, (self.at.pc.0 - code.start) as usize);
        let is_framed_by_call =
            abi == Abi::X86_64 && offset < 64 && matches!(code.kind, Kind::Baseline(..));
        let call =
            is_framed_by_call.then(|| unwind::first_call_end(abi, &code.instructions)).flatten();
        let kind = call.map_or(unwind::Kind::Function, unwind::Kind::FramedByCall);
        unwind::frameless_rule(abi, &code.instructions, offset, kind).map(Step::shared)
    }

    /// Code that is no function's, or that is gone.
    fn other_code(
        &mut self,
        code: Option<&Code>,
        clue: Clue,
        frameless: Option<Rc<Step>>,
    ) -> Result<Option<Rc<Step>>, Unready> {
        let marker = self.slot(CONTEXT).filter(|&word| is_marker(word) && frameless.is_none());
        let is_wasm = marker.is_some_and(|marker| self.process.build.layout.is_wasm(marker));
        self.process.has_wasm |= is_wasm;
        let label = match code.map(|code| &code.kind) {
            Some(Kind::RegExp) => REGEXP,
            _ if is_wasm => WASM,
            Some(Kind::Stub) if clue != Clue::None && frameless.is_none() => {
                // With `--interpreted-frames-native-stack`, it is a copy of the interpreter's entry.
                self.frame_without_code(false)?;
                return Ok(Some(self.leave()));
            }
            _ if clue != Clue::None && frameless.is_none() => {
                self.mark_lost_inlining();
                self.frame_without_code(false)?;
                return Ok(Some(self.leave()));
            }
            Some(Kind::Headerless) if marker.is_none() && self.process.has_wasm => WASM,
            Some(Kind::Headerless) if marker.is_none() => return Ok(None),
            _ => STUB,
        };
        if label != STUB && self.process.remote.get()?.describes_code {
            return Ok(None);
        }
        self.out.push(self.process.frames.label(label, self.sink));
        Ok(Some(frameless.unwrap_or_else(|| self.leave())))
    }
}

enum Found {
    Builtin(usize),
    Code(Arc<Code>),
}
