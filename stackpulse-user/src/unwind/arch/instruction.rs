//! A decoded instruction, in terms that all architectures share.

use crate::unwind::rule::Register;

/// What an instruction does, as far as frames are concerned.
pub struct Instruction {
    pub len: u64,
    /// In order.
    pub effects: Vec<Effect>,
    pub flow: Flow,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Add { to: Register, from: Register, amount: i64 },
    Load { to: Register, base: Register, offset: i64 },
    Store { from: Register, base: Register, offset: i64 },
    Clobber(Register),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    Call,
    Jump(u64),
    /// Goes there, or on.
    Branch(u64),
    /// Returns, or leaves that to a function of another library.
    Return,
    /// Jumps to an address that it has computed.
    Dispatch,
    /// Traps.
    Stop,
}
