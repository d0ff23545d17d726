//! What the unwinder must know of an architecture.

use super::instruction::Instruction;
use crate::unwind::rule::{General, Offsets, Register};

pub struct Arch {
    pub sp: Register,
    pub fp: Register,
    pub pc: Register,
    pub return_address: Register,
    /// The registers that a call leaves as they were.
    pub preserved: &'static [Register],
    /// Offsets in a signal's trampoline at which its frame is still whole.
    pub within_trampoline: &'static [u64],
    pub decode: fn(&[u8], u64) -> Option<Instruction>,
    pub ends_with_call: fn(&[u8]) -> bool,
    pub ends_with_syscall: fn(&[u8]) -> bool,
    /// The instructions that load the number of the system call `clone` or `clone3`.
    pub loads_of_clone: &'static [&'static [u8]],
    pub saves_fp: fn(&[u8]) -> bool,
    pub marks_outermost: fn(&[u8]) -> bool,
    pub signal_frame: fn(&[u8]) -> Option<General>,
    pub go_frame: fn(i32) -> Option<Offsets>,
}
