//! The template interpreter. Its frames are found by the frame pointer:
//! <https://github.com/openjdk/jdk/blob/jdk-21-ga/src/hotspot/cpu/x86/frame_x86.hpp>,
//! <https://github.com/openjdk/jdk/blob/jdk-21-ga/src/hotspot/cpu/aarch64/frame_aarch64.hpp>.
//!
//! While a method is entered or left, that register is the caller's. If the caller is compiled, it
//! may lead to a frame further out, so only the instructions can tell.

use std::ops::Range;

use super::code_cache::Header;
use super::exit::{self, Exit};
use super::structs::{Structs, pointer};
use crate::model::{Abi, Truncation};
use crate::runtime::memory::Memory;
use crate::unwind::{Analysis, Flow, State, Value};

/// From the frame pointer, the caller's stack pointer before an adapter or the locals moved it.
pub const CALLER_SP: i64 = -8;
pub const METHOD: i64 = -24;
/// It has about 280.
const MAX_CODELETS: usize = 2048;

/// The registers that mean something to the interpreter, and to the adapters that lead to it.
#[derive(Clone, Copy)]
pub struct Convention {
    pub abi: Abi,
    /// At a method's entry.
    pub method: u8,
    pub caller_sp: u8,
    /// The next bytecode's address. At each call it is saved so far from the frame pointer.
    pub bytecode: u8,
    pub bytecode_slot: i64,
}

impl Convention {
    pub fn of(abi: Abi, release: u32) -> Self {
        let (method, caller_sp, bytecode, slot) = match abi {
            Abi::Aarch64 => (12, if release < 20 { 13 } else { 19 }, 22, -72),
            _ => (3, 13, 13, -64),
        };
        Self {
            abi,
            method,
            caller_sp,
            bytecode,
            bytecode_slot: if release > 8 { slot } else { -56 },
        }
    }
}

pub struct InterpreterLayout {
    pub convention: Convention,
    queue: u64,
    buffer: u64,
    used: u64,
    /// Of an `InterpreterCodelet`. Its code starts at the next multiple of `alignment`.
    header_size: u64,
    size: u64,
    description: u64,
    /// The address of the option. Older releases have a constant.
    alignment: Option<u64>,
}

impl InterpreterLayout {
    pub fn new(structs: &Structs, (abi, release): (Abi, u32), memory: &Memory<'_>) -> Option<Self> {
        let [alignment] = structs.options(["CodeEntryAlignment"], memory)?;
        Some(Self {
            convention: Convention::of(abi, release),
            queue: structs.address("AbstractInterpreter::_code")?,
            buffer: structs.offset("StubQueue::_stub_buffer")?,
            used: structs.offset("StubQueue::_queue_end")?,
            header_size: structs.size("InterpreterCodelet")?,
            size: structs.offset("InterpreterCodelet::_size")?,
            description: structs.offset("InterpreterCodelet::_description")?,
            alignment,
        })
    }
}

/// What a thread at some instruction of the interpreter has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Position {
    InFrame,
    /// The frame has its method, and maybe not yet its bytecode.
    InNewFrame,
    /// It has no whole frame. If it is entering one, the method is known.
    Outside {
        method: Option<Value>,
        exit: Exit,
    },
}

/// The code for one bytecode, or for one kind of entry.
struct Codelet {
    code: Range<u64>,
    enters_method: bool,
}

pub struct Interpreter {
    convention: Convention,
    start: u64,
    code: Vec<u8>,
    codelets: Vec<Codelet>,
}

impl Interpreter {
    pub fn read(header: &Header, layout: &InterpreterLayout, memory: &Memory<'_>) -> Option<Self> {
        let convention = layout.convention;
        let alignment = match (layout.alignment, convention.abi) {
            (Some(option), _) => memory.u32(option).filter(|&it| it > 0)?.into(),
            (None, Abi::Aarch64) => 64,
            (None, _) => 32,
        };
        let queue = pointer(memory, layout.queue)?;
        let mut next = pointer(memory, queue + layout.buffer)?;
        let end = header.code.end.min(next + u64::from(memory.u32(queue + layout.used)?));
        let mut codelets = Vec::new();
        while next < end && codelets.len() < MAX_CODELETS {
            let description = pointer(memory, next + layout.description);
            let description = description.and_then(|it| memory.c_string(it, 256));
            let start = (next + layout.header_size).next_multiple_of(alignment);
            next += u64::from(memory.u32(next + layout.size)?);
            let enters_method = description.is_some_and(|it| it.contains("method entry point"));
            codelets.push(Codelet { code: start..next, enters_method });
        }
        let code = memory.bytes(header.code.start, end.checked_sub(header.code.start)? as usize)?;
        Some(Self { convention, start: header.code.start, code, codelets })
    }

    /// Of its last codelet.
    pub fn end(&self) -> u64 {
        self.start + self.code.len() as u64
    }

    pub fn position(&self, pc: u64) -> Position {
        let unknown = Position::Outside { method: None, exit: Exit::Stop(Truncation::NoRule) };
        let count = self.codelets.partition_point(|it| it.code.start <= pc);
        let codelet = self.codelets[..count].last().filter(|it| it.code.contains(&pc));
        codelet.and_then(|it| self.follow(it, pc)).unwrap_or(unknown)
    }

    /// A codelet may have many entries. Each follows an instruction that does not go on.
    fn follow(&self, codelet: &Codelet, pc: u64) -> Option<Position> {
        let (abi, read) = (self.convention.abi, exit::reader(self.start, &self.code));
        let (mut analysis, mut entry) = (Analysis::new(&read, abi), codelet.code.start);
        while entry <= pc {
            let is_entering = codelet.enters_method && entry == codelet.code.start;
            let found = analysis.explore(entry, &codelet.code, |state, _| {
                let found = (state.address == pc).then(|| self.judge(state, is_entering));
                state.rebase(abi.sp());
                found
            });
            if found.is_some() {
                return found;
            }
            loop {
                let instruction = analysis.decode(entry).filter(|_| entry <= pc)?;
                entry += instruction.len;
                if !matches!(instruction.flow, Flow::Next | Flow::Call | Flow::Branch(_)) {
                    break;
                }
            }
        }
        None
    }

    /// `state` has come from a method's entry if it `is_entering`, and else from within a frame.
    fn judge(&self, state: &State, is_entering: bool) -> Position {
        let Convention { abi, method, caller_sp, .. } = self.convention;
        let slot = |offset: i64| Value::At(abi.fp(), offset, 0);
        let [pc, sp, fp, method] = if is_entering {
            let [sp, fp, method] = [caller_sp, abi.fp(), method].map(|it| Value::Is(it, 0));
            [exit::return_address(abi), sp, fp, method]
        } else {
            [8, CALLER_SP, 0, METHOD].map(slot)
        };
        let present = [8, CALLER_SP, 0, METHOD].map(|it| state.load(state.get(abi.fp()).plus(it)));
        if is_entering && present == [pc, sp, fp, method] {
            return Position::InNewFrame;
        }
        if !is_entering && state.get(abi.fp()) == Value::Is(abi.fp(), 0) {
            return Position::InFrame;
        }
        let [pc, sp, fp, method] = [pc, sp, fp, method].map(|it| state.find(it, abi));
        Position::Outside {
            method: Some(method).filter(|it| is_entering && it.is_known()),
            exit: Exit::of(pc, sp, fp).unwrap_or(Exit::Stop(Truncation::InTransition)),
        }
    }

    pub fn bytes(&self) -> usize {
        self.code.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn positions(abi: Abi, code: &[u8], enters_method: bool, offsets: &[u64]) -> Vec<Position> {
        let codelets = vec![Codelet { code: 0..code.len() as u64, enters_method }];
        let convention = Convention::of(abi, 17);
        let interpreter = Interpreter { convention, start: 0, code: code.into(), codelets };
        offsets.iter().map(|&pc| interpreter.position(pc)).collect()
    }

    fn outside(method: Option<u8>, values: [Value; 3]) -> Position {
        let method = method.map(|register| Value::Is(register, 0));
        Position::Outside { method, exit: Exit::Values(values.into()) }
    }

    #[test]
    fn after_leave_the_caller_is_in_registers() {
        // mov rbx, [rbp - 8]; leave; pop r13; mov rsp, rbx; jmp r13
        let code = b"\x48\x8b\x5d\xf8\xc9\x41\x5d\x48\x89\xdc\x41\xff\xe5";
        let left = |pc: Value| outside(None, [pc, Value::Is(3, 0), Value::Is(6, 0)]);
        let expected = [Position::InFrame, left(Value::At(7, 0, 0)), left(Value::Is(13, 0))];
        assert_eq!(positions(Abi::X86_64, code, false, &[4, 5, 10]), expected);
    }

    #[test]
    fn a_new_frame_outlasts_a_second_alignment_of_the_stack() {
        // and sp, x8, -16; stp x29, x30, [sp, 80]; add x29, sp, 80; stp xzr, x13, [sp, 64];
        // stp xzr, x12, [sp, 48]; and sp, x8, -16; blr x10; nop
        let code = [
            0x927c_ed1f_u32,
            0xa905_7bfd,
            0x9101_43fd,
            0xa904_37ff,
            0xa903_33ff,
            0x927c_ed1f,
            0xd63f_0140,
            0xd503_201f,
        ];
        let code = code.map(u32::to_le_bytes);
        let entering = |fp: Value| outside(Some(12), [Value::Is(30, 0), Value::Is(13, 0), fp]);
        let expected =
            [entering(Value::Is(29, 0)), entering(Value::At(29, 0, 0)), Position::InNewFrame];
        assert_eq!(positions(Abi::Aarch64, code.as_flattened(), true, &[4, 12, 28]), expected);
    }
}
