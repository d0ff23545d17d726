//! What matters of an instruction for probes, in terms that all architectures share.

use std::ops::Range;

use crate::model::ElfAddress;

#[derive(Clone, Debug)]
pub struct Instruction {
    pub len: u64,
    pub flow: Flow,
    pub fitness: Fitness,
    /// Whether it leaves the stack pointer and the registers of arguments as they were.
    pub keeps_arguments: bool,
    /// The same for just the first argument.
    pub keeps_first_argument: bool,
    pub value: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    Call,
    Jump(ElfAddress),
    /// Goes there, or on.
    Branch(ElfAddress),
    Return,
    Computed(Source),
    /// Traps.
    Stop,
}

/// Where a computed jump has its target from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Register(u8),
    /// A word at this address.
    Slot(ElfAddress),
    /// An array at this address.
    Table(ElfAddress),
    /// The compiler has marked it as a `switch`.
    Switch,
    Unknown,
}

/// What the kernel makes of a probe on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fitness {
    /// It does nothing at all.
    Nop,
    Good,
    /// It only marks a function's start, and the kernel may emulate the next one, which is faster.
    Marker,
    /// The kernel refuses it, or is known to run it wrongly.
    Unfit,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    None,
    /// It puts this constant in a register.
    Address(ElfAddress),
    /// AArch64 makes an address in two steps, of which this is the first.
    Page {
        to: u8,
        page: ElfAddress,
    },
    Offset {
        from: u8,
        amount: u64,
    },
    /// It adds one register to another, as for a `switch` with a table of offsets.
    Sum {
        to: u8,
    },
    /// It reads these bytes, which are therefore data.
    Load(Range<ElfAddress>),
}
