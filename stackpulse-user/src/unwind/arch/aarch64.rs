//! AArch64. A call leaves its return address in x30, the link register.
//!
//! Frame records are in <https://github.com/ARM-software/abi-aa/blob/main/aapcs64/aapcs64.rst>, and a
//! signal's frame in <https://github.com/torvalds/linux/blob/v6.12/arch/arm64/kernel/signal.c>.

use super::description::Arch;
use super::instruction::{Effect, Flow, Instruction};
use crate::unwind::rule::{Caller, General, Offsets, Recover, Register};

const FP: Register = 29;
const LR: Register = 30;
const SP: Register = 31;
const PC: Register = 32;

/// How wide user addresses may be, by the kernel's page size and levels of tables. A pointer's
/// authentication code lies above. Linux goes beyond 48 bits only for a program that asks.
pub const ADDRESS_WIDTHS: [u32; 5] = [48, 47, 42, 39, 36];

pub(super) const AARCH64: Arch = Arch {
    sp: SP,
    fp: FP,
    pc: PC,
    return_address: LR,
    preserved: &[19, 20, 21, 22, 23, 24, 25, 26, 27, 28, FP, SP],
    within_trampoline: &[0, 4, 8],
    decode,
    ends_with_call: |code| {
        code.last_chunk().is_some_and(|&word| flow(u32::from_le_bytes(word), 0) == Flow::Call)
    },
    ends_with_syscall: |code| code.ends_with(&SVC.to_le_bytes()),
    loads_of_clone: &[&0xd280_1b88_u32.to_le_bytes(), &0xd280_3668_u32.to_le_bytes()],
    // `stp x29, x30, [sp, ...]`, with any offset.
    saves_fp: |code| {
        code.first_chunk()
            .is_some_and(|&word| u32::from_le_bytes(word) & 0xfe40_7fff == 0xa800_7bfd)
    },
    marks_outermost: |code| {
        code.as_rchunks()
            .1
            .iter()
            .any(|&word| matches!(u32::from_le_bytes(word), 0xd280_001d | 0xaa1f_03fd))
    },
    signal_frame,
    go_frame: |size| match i64::from(size) / 8 {
        0 => Some(Offsets::new(SP, 0)),
        words => Offsets::new(SP, size).saving(LR, -words)?.saving(FP, -words - 1),
    },
};

/// Go keeps the link register at the bottom of a frame, and the frame pointer just below, where the
/// new frame pointer leads. This is the rule for a frame of any `size`, from either pointer.
pub fn go_rule(size: u32, by_frame_pointer: bool, caller: Caller) -> General {
    let (base, bottom) = if by_frame_pointer { (FP, 8) } else { (SP, 0) };
    let (mut top, mut registers) = (bottom + i64::from(size), Vec::new());
    let pc = if size == 0 { Recover::Is(LR, 0) } else { Recover::At(base, bottom) };
    if caller == Caller::Interrupted {
        // To fake a call, the signal handler has put the link register in a frame of 16 bytes.
        registers.push((LR, Recover::At(base, top)));
        top += 16;
    } else {
        registers.push((LR, Recover::Unknown));
    }
    registers.push((PC, pc));
    registers.extend((size > 0).then_some((FP, Recover::At(base, bottom - 8))));
    General { cfa: Recover::Is(base, top), registers, return_address: PC, caller }
}

/// `runtime.load_g` reads the thread pointer, and then moves the offset of `g` into a register.
pub fn go_tls_offset(load_g: &[u8]) -> Option<i32> {
    let words = load_g.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
    let mut moves = words.filter(|word| matches!(word & 0xffe0_0000, 0xd280_0000 | 0xf280_0000));
    moves.next().map(|word| (word >> 5 & 0xffff) as i32)
}

/// A frame record may lie anywhere in its frame, so a step by the frame pointer gives only a bound
/// for the stack pointer. If the caller, whose rule is `rule`, has a record too, that gives it exactly.
pub fn stack_pointer_by_record(rule: &Offsets, bound: u64, fp: u64) -> Option<u64> {
    let &(_, words) = rule.saves().iter().find(|(register, _)| *register == FP)?;
    let has_record = rule.base == SP && rule.saves().contains(&(LR, words.checked_add(1)?));
    let sp = fp.wrapping_add_signed(-8 * i64::from(words) - i64::from(rule.offset));
    (has_record && sp.wrapping_sub(bound) < 1 << 20).then_some(sp)
}

const SVC: u32 = 0xd400_0001;

/// After `mov x8, 139; svc 0`, the stack has a `siginfo`, then a `ucontext` with x0 to x30, sp and pc.
fn signal_frame(code: &[u8]) -> Option<General> {
    const REGISTERS: i64 = 128 + 176 + 8;
    let saved =
        (0..=PC).map(|register| (register, Recover::At(SP, REGISTERS + 8 * i64::from(register))));
    code.starts_with([0xd280_1168, SVC].map(u32::to_le_bytes).as_flattened()).then(|| General {
        cfa: Recover::Is(SP, 0),
        registers: saved.collect(),
        return_address: PC,
        caller: Caller::Interrupted,
    })
}

/// The signed field of `len` bits that starts at bit `start`.
fn signed(word: u32, start: u32, len: u32) -> i64 {
    i64::from((word << (32 - start - len)) as i32 >> (32 - len))
}

fn flow(word: u32, address: u64) -> Flow {
    let target = |start: u32, len: u32| address.wrapping_add_signed(4 * signed(word, start, len));
    match word {
        _ if word >> 26 == 0b10_0101 || word & 0xfeff_f000 == 0xd63f_0000 => Flow::Call,
        _ if word >> 26 == 0b00_0101 => Flow::Jump(target(0, 26)),
        _ if word >> 24 == 0x54 || word >> 25 & 0x3f == 0b01_1010 => Flow::Branch(target(5, 19)),
        _ if word >> 25 & 0x3f == 0b01_1011 => Flow::Branch(target(5, 14)),
        // `ret`, `retaa`, `retab`, and the `br x16` or `br x17` of stubs and tail calls.
        0xd65f_03c0 | 0xd65f_0bff | 0xd65f_0fff | 0xd61f_0200 | 0xd61f_0220 => Flow::Return,
        _ if word & 0xffff_fc1f == 0xd61f_0000 => Flow::Dispatch,
        _ if word >> 25 == 0b110_1011 || word >> 16 == 0 || (word >> 24 == 0xd4 && word != SVC) => {
            Flow::Stop
        }
        _ => Flow::Next,
    }
}

fn decode(code: &[u8], address: u64) -> Option<Instruction> {
    let word = u32::from_le_bytes(*code.first_chunk()?);
    let field = |start: u32| (word >> start & 31) as Register;
    let (first, base) = (field(0), field(5));
    // Except as a base, or in additions of a constant, number 31 is the zero register.
    let clobber = |register: Register| (register != SP).then_some(Effect::Clobber(register));
    let effects = match word {
        _ if word >> 23 & 0x17f == 0x122 => {
            let amount = i64::from(word >> 10 & 0xfff) << (12 * (word >> 22 & 1));
            vec![Effect::Add {
                to: first,
                from: base,
                amount: if word >> 30 & 1 == 1 { -amount } else { amount },
            }]
        }
        _ if word & 0xffe0_ffe0 == 0xaa00_03e0 && field(16) != SP && first != SP => {
            vec![Effect::Add { to: first, from: field(16), amount: 0 }]
        }
        // `and sp, ...` and `add sp, sp, register`.
        _ if word >> 23 & 0xff == 0x24 || word >> 21 & 0x1ff == 0x59 => {
            vec![Effect::Clobber(first)]
        }
        _ if word >> 25 & 0b101 == 0b100 => access(word),
        _ if word >> 26 & 7 == 0b100 || word >> 25 & 7 == 0b101 => {
            clobber(first).into_iter().collect()
        }
        _ => Vec::new(),
    };
    Some(Instruction { len: 4, effects, flow: flow(word, address) })
}

/// The effects of a load or a store.
fn access(word: u32) -> Vec<Effect> {
    let field = |start: u32| (word >> start & 31) as Register;
    let (base, is_vector, is_load) = (field(5), word >> 26 & 1 == 1, word >> 22 & 1 == 1);
    let is_pair = word >> 27 & 7 == 0b101;
    // The offset, and the addressing mode: 1 changes the base after the access, 3 before it.
    let (offset, mode) = match word >> 24 & 0x3b {
        _ if is_pair => (
            signed(word, 15, 7) << (2 + if is_vector { word >> 30 } else { word >> 31 }),
            word >> 23 & 3,
        ),
        0x39 => (i64::from(word >> 10 & 0xfff) * 8, 0),
        0x38 if word >> 21 & 1 == 0 => (signed(word, 12, 9), word >> 10 & 3),
        _ => {
            return (is_load && !is_vector && field(0) != SP)
                .then_some(Effect::Clobber(field(0)))
                .into_iter()
                .collect();
        }
    };
    let is_whole = word >> 30 == if is_pair { 2 } else { 3 };
    let registers = [field(0), field(10)].into_iter().take(if is_vector {
        0
    } else {
        1 + usize::from(is_pair)
    });
    let places = registers
        .zip((if mode == 1 { 0 } else { offset }..).step_by(8))
        .filter(|&(register, _)| register != SP);
    let accesses = places.filter_map(|(register, offset)| match (is_load, is_whole) {
        (true, true) => Some(Effect::Load { to: register, base, offset }),
        (false, true) => Some(Effect::Store { from: register, base, offset }),
        (true, false) => Some(Effect::Clobber(register)),
        (false, false) => None,
    });
    accesses
        .chain((mode & 1 == 1).then_some(Effect::Add { to: base, from: base, amount: offset }))
        .collect()
}
