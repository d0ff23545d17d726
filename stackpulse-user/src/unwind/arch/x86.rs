//! x86-64 and i386.
//!
//! Registers have the DWARF numbers of <https://gitlab.com/x86-psABIs/x86-64-ABI>. A signal's frame
//! holds the `struct sigcontext` of
//! <https://github.com/torvalds/linux/blob/v6.12/arch/x86/include/uapi/asm/sigcontext.h>.

use iced_x86::{
    self as iced, Decoder, DecoderOptions, FlowControl, InstructionInfoFactory, Mnemonic, OpAccess,
    OpKind,
};

use super::description::Arch;
use super::instruction::{Effect, Flow, Instruction};
use crate::unwind::rule::{Caller, General, Offsets, Recover, Register};

pub const X86_64: Arch = Arch {
    sp: 7,
    fp: 6,
    pc: 16,
    return_address: 16,
    preserved: &[3, 6, 7, 12, 13, 14, 15],
    within_trampoline: &[0, 7, 9],
    decode: |code, address| decode(code, address, 64),
    ends_with_call,
    ends_with_syscall: |code| code.ends_with(&[0x0f, 0x05]),
    loads_of_clone: &[b"\xb8\x38\0\0\0", b"\xb0\x38", b"\xb8\xb3\x01\0\0"],
    saves_fp,
    marks_outermost,
    signal_frame: |code| {
        // `mov rax, 15` or `mov eax, 15`, then `syscall`. The stack pointer is at the `ucontext`.
        let is_trampoline = code.starts_with(b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05")
            || code.starts_with(b"\xb8\x0f\0\0\0\x0f\x05");
        is_trampoline.then(|| {
            sigcontext(&X86_64, 40, 8, &[8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16])
        })
    },
    go_frame: |size| {
        let rule = Offsets::new(7, size.checked_add(8)?).saving(16, -1)?;
        if size > 0 { rule.saving(6, -2) } else { Some(rule) }
    },
};

pub const I386: Arch = Arch {
    sp: 4,
    fp: 5,
    pc: 8,
    return_address: 8,
    preserved: &[3, 4, 5, 6, 7],
    within_trampoline: &[0],
    decode: |code, address| decode(code, address, 32),
    ends_with_call,
    ends_with_syscall: |code| code.ends_with(&[0xcd, 0x80]),
    loads_of_clone: &[b"\xb8\x78\0\0\0", b"\xb0\x78", b"\xb8\xb3\x01\0\0"],
    saves_fp,
    marks_outermost,
    signal_frame: |code| {
        // The general registers follow four segment registers; the trap's number and code follow them.
        let start = match code {
            [0x58, 0xb8, 119, 0, 0, 0, 0xcd, 0x80, ..] => 4 + 16,
            [0xb8, 173, 0, 0, 0, 0xcd, 0x80, ..] => 12 + 128 + 20 + 16,
            _ => return None,
        };
        Some(sigcontext(&I386, start, 4, &[7, 6, 5, 4, 3, 2, 1, 0, 9, 10, 8]))
    },
    go_frame: |size| Offsets::new(4, size.checked_add(4)?).saving(8, -1),
};

/// The rule for `registers`, saved one after another from `start` bytes above the stack pointer.
fn sigcontext(arch: &Arch, start: i64, word: i64, registers: &[Register]) -> General {
    let saved = (0..)
        .zip(registers)
        .map(|(index, &register)| (register, Recover::At(arch.sp, start + index * word)));
    General {
        cfa: Recover::Is(arch.sp, 0),
        registers: saved.collect(),
        return_address: arch.pc,
        caller: Caller::Interrupted,
    }
}

fn ends_with_call(code: &[u8]) -> bool {
    (2..=code.len().min(7)).any(|len| match code[code.len() - len..] {
        [0xe8, ..] => len == 5,
        [0xff, modrm, ref rest @ ..] if modrm >> 3 & 7 == 2 => {
            let has_index = modrm & 7 == 4 && modrm >> 6 != 3;
            let base =
                if has_index { rest.first().map_or(0, |index| index & 7) } else { modrm & 7 };
            let displacement = match modrm >> 6 {
                0 if base == 5 => 4,
                1 => 1,
                2 => 4,
                _ => 0,
            };
            rest.len() == usize::from(has_index) + displacement
        }
        _ => false,
    })
}

/// The operands of whatever looks like `call`, `lea` from rip, or a `mov` or `push` of a constant.
pub fn references(code: &[u8], address: u64) -> impl Iterator<Item = u64> {
    code.array_windows::<6>().zip(6..).filter_map(move |(&[first, second, operand @ ..], end)| {
        let operand = i32::from_le_bytes(operand);
        let relative = || address.wrapping_add(end).wrapping_add_signed(operand.into());
        match (first, second) {
            (_, 0xe8) => Some(relative()),
            (0x8d, modrm) if modrm & 0xc7 == 5 => Some(relative()),
            (_, 0x68 | 0xb8..=0xbf) | (0xc7, 0xc0..=0xc7) => Some((operand as u32).into()),
            _ => None,
        }
    })
}

/// `push rbp`.
fn saves_fp(code: &[u8]) -> bool {
    code.starts_with(&[0x55])
}

/// `xor ebp, ebp`.
fn marks_outermost(code: &[u8]) -> bool {
    code.windows(2).any(|pair| pair == [0x31, 0xed])
}

/// The DWARF number of the general register that `register` is a part of.
fn number(register: iced::Register, bits: u32) -> Option<Register> {
    const FROM_64: [Register; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
    let index = register.is_gpr().then(|| register.full_register().number())?;
    Some(if bits == 64 { FROM_64[index] } else { index as Register })
}

fn decode(code: &[u8], address: u64, bits: u32) -> Option<Instruction> {
    let instruction = Decoder::with_ip(bits, code, address, DecoderOptions::NONE).decode();
    let target = instruction.near_branch_target();
    let flow = match instruction.flow_control() {
        _ if instruction.is_invalid() => return None,
        _ if matches!(instruction.mnemonic(), Mnemonic::Hlt | Mnemonic::Int3) => Flow::Stop,
        FlowControl::Call | FlowControl::IndirectCall
            if instruction.mnemonic() == Mnemonic::Call =>
        {
            Flow::Call
        }
        FlowControl::Return => Flow::Return,
        FlowControl::UnconditionalBranch => Flow::Jump(target),
        FlowControl::ConditionalBranch => Flow::Branch(target),
        // A jump through one fixed slot is a tail call through the GOT; others may be a `switch`.
        FlowControl::IndirectBranch if instruction.is_ip_rel_memory_operand() => Flow::Return,
        FlowControl::IndirectBranch => Flow::Dispatch,
        FlowControl::Exception => Flow::Stop,
        _ => Flow::Next,
    };
    let effects = match flow {
        Flow::Call | Flow::Return => Vec::new(),
        _ => tracked(&instruction, bits).unwrap_or_else(|| clobbered(&instruction, bits)),
    };
    Some(Instruction { len: instruction.len() as u64, effects, flow })
}

/// The effects of the instructions that frames are built with.
fn tracked(instruction: &iced::Instruction, bits: u32) -> Option<Vec<Effect>> {
    let Arch { sp, fp, pc, .. } = if bits == 64 { X86_64 } else { I386 };
    let word = i64::from(bits / 8);
    let whole = |register: iced::Register| {
        number(register, bits).filter(|_| register.size() as i64 == word)
    };
    let register = |operand: u32| {
        whole(instruction.op_register(operand))
            .filter(|_| instruction.op_kind(operand) == OpKind::Register)
    };
    let signed = |value: u64| if bits == 64 { value as i64 } else { i64::from(value as i32) };
    let memory = || {
        let is_plain =
            instruction.memory_index() == iced::Register::None && !instruction.has_segment_prefix();
        Some((
            whole(instruction.memory_base()).filter(|_| is_plain)?,
            signed(instruction.memory_displacement64()),
        ))
    };
    let moved =
        Effect::Add { to: sp, from: sp, amount: instruction.stack_pointer_increment().into() };
    let popped = |to: Register| Effect::Load { to, base: sp, offset: -word };
    Some(match (instruction.mnemonic(), register(0), register(1)) {
        (Mnemonic::Push, Some(from), _) => {
            vec![Effect::Store { from, base: sp, offset: -word }, moved]
        }
        (Mnemonic::Pop, Some(to), _) => vec![moved, popped(to)],
        // Pushed data must hide what the slot held before. `pc` is a column that no rule asks for.
        (
            Mnemonic::Push
            | Mnemonic::Pushfq
            | Mnemonic::Pushfd
            | Mnemonic::Pop
            | Mnemonic::Popfq
            | Mnemonic::Popfd,
            None,
            _,
        ) => {
            vec![Effect::Clobber(pc), Effect::Store { from: pc, base: sp, offset: -word }, moved]
        }
        (Mnemonic::Leave, ..) => vec![Effect::Add { to: sp, from: fp, amount: word }, popped(fp)],
        (Mnemonic::Mov, Some(to), Some(from)) => vec![Effect::Add { to, from, amount: 0 }],
        (Mnemonic::Mov, Some(to), None) => {
            memory().map(|(base, offset)| vec![Effect::Load { to, base, offset }])?
        }
        (Mnemonic::Mov, None, Some(from)) => {
            memory().map(|(base, offset)| vec![Effect::Store { from, base, offset }])?
        }
        (Mnemonic::Lea, Some(to), _) => {
            memory().map(|(from, amount)| vec![Effect::Add { to, from, amount }])?
        }
        (mnemonic @ (Mnemonic::Add | Mnemonic::Sub), Some(to), None) => {
            let amount = signed(instruction.try_immediate(1).ok()?);
            vec![Effect::Add {
                to,
                from: to,
                amount: if mnemonic == Mnemonic::Add { amount } else { amount.wrapping_neg() },
            }]
        }
        _ => return None,
    })
}

fn clobbered(instruction: &iced::Instruction, bits: u32) -> Vec<Effect> {
    let mut factory = InstructionInfoFactory::new();
    let used = factory.info(instruction).used_registers().iter();
    let written = used.filter(|used| !matches!(used.access(), OpAccess::Read | OpAccess::CondRead));
    written.filter_map(|used| number(used.register(), bits)).map(Effect::Clobber).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_are_recognised_as_the_decoder_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut calls = 0;
        for _ in 0..20_000 {
            let mut code = [0; 8].map(|_| rng.u8(..));
            code[0] = if rng.bool() { 0xff } else { 0xe8 };
            let instruction = Decoder::new(64, &code, 0).decode();
            if instruction.is_call_near() || instruction.is_call_near_indirect() {
                assert!(ends_with_call(&code[..instruction.len()]), "{code:x?}");
                calls += 1;
            }
        }
        assert!(calls > 10_000);
        assert!(!ends_with_call(b"\x90\x90\x90\x48\x89\xe5\xff\xe0"));
    }
}
