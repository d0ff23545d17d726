//! What BPF's instructions do: <https://docs.kernel.org/bpf/standardization/instruction-set.html>.

use aya_obj::generated::{BPF_PSEUDO_CALL, BPF_PSEUDO_FUNC, bpf_insn};

/// An instruction that always jumps.
// SAFETY: it holds only integers.
pub const JUMP: bpf_insn = bpf_insn { code: 0x05, ..unsafe { std::mem::zeroed() } };
/// The code of one whose distance is its immediate.
pub const LONG_JUMP: u8 = 0x06;

/// Each place is an instruction's index.
#[derive(Clone, Copy)]
pub enum Kind {
    /// It takes two places, and loads 64 bits: a number, a map, or the address of that function.
    Wide(Option<usize>),
    Load,
    Store,
    Atomic,
    Arithmetic,
    Branch(usize),
    Jump(usize),
    /// Of that function, or else of a helper.
    Call(Option<usize>),
    Exit,
    /// The second place of a wide one.
    Rest,
}

impl Kind {
    pub fn of(code: &[bpf_insn], at: usize) -> Self {
        let it = code[at];
        let after = |distance: i32| (at + 1).wrapping_add_signed(distance as isize);
        let function = |mark: u32| (u32::from(it.src_reg()) == mark).then(|| after(it.imm));
        match (it.code & 7, it.code) {
            (_, 0x18) => Self::Wide(function(BPF_PSEUDO_FUNC)),
            (_, 0x05) => Self::Jump(after(it.off.into())),
            (_, LONG_JUMP) => Self::Jump(after(it.imm)),
            (_, 0x85) => Self::Call(function(BPF_PSEUDO_CALL)),
            (_, 0x95) => Self::Exit,
            (_, 0xc3 | 0xdb) => Self::Atomic,
            (0, _) => Self::Rest,
            (1, _) => Self::Load,
            (2 | 3, _) => Self::Store,
            (4 | 7, _) => Self::Arithmetic,
            _ => Self::Branch(after(it.off.into())),
        }
    }
}

/// Whether arithmetic or a branch takes its source register, and not its immediate.
pub fn has_source(it: bpf_insn) -> bool {
    it.code & 8 != 0
}

pub fn is_64_bits(it: bpf_insn) -> bool {
    matches!(it.code & 7, 5 | 7)
}

/// The bytes that a load or a store moves. `None` if it extends a sign.
pub fn width(it: bpf_insn) -> Option<usize> {
    (it.code >> 5 == 3).then(|| [4, 2, 1, 8][usize::from(it.code >> 3 & 3)])
}

/// The result of arithmetic, as far as its operands are known.
pub fn compute(it: bpf_insn, to: Option<u64>, from: Option<u64>) -> Option<u64> {
    let (mask, shifts) = if is_64_bits(it) { (u64::MAX, 63) } else { (u32::MAX.into(), 31) };
    let result = match (it.code >> 4, to.map(|it| it & mask), from.map(|it| it & mask)) {
        // An offset makes it signed.
        _ if it.off != 0 => return None,
        (0xb, _, from) => from?,
        (0x5, Some(0), _) | (0x5, _, Some(0)) => 0,
        (0x0, Some(to), Some(from)) => to.wrapping_add(from),
        (0x1, Some(to), Some(from)) => to.wrapping_sub(from),
        (0x2, Some(to), Some(from)) => to.wrapping_mul(from),
        (0x4, Some(to), Some(from)) => to | from,
        (0x5, Some(to), Some(from)) => to & from,
        (0x6, Some(to), Some(from)) => to << (from & shifts),
        (0x7, Some(to), Some(from)) => to >> (from & shifts),
        (0xa, Some(to), Some(from)) => to ^ from,
        _ => return None,
    };
    Some(result & mask)
}

/// Whether a branch is taken.
pub fn decide(it: bpf_insn, left: u64, right: u64) -> Option<bool> {
    let unused = if is_64_bits(it) { 0 } else { 32 };
    let (left, right) = (left << unused, right << unused);
    let (unsigned, signed) = (left.cmp(&right), (left as i64).cmp(&(right as i64)));
    Some(match it.code >> 4 {
        0x1 => unsigned.is_eq(),
        0x2 => unsigned.is_gt(),
        0x3 => unsigned.is_ge(),
        0x4 => left & right != 0,
        0x5 => unsigned.is_ne(),
        0x6 => signed.is_gt(),
        0x7 => signed.is_ge(),
        0xa => unsigned.is_lt(),
        0xb => unsigned.is_le(),
        0xc => signed.is_lt(),
        0xd => signed.is_le(),
        _ => return None,
    })
}
