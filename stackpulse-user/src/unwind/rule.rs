//! How to get from a frame to its caller. The CFA is the stack pointer before the call:
//! section 6.4 of <https://dwarfstd.org/doc/DWARF5.pdf>.

use std::rc::Rc;

use crate::model::Truncation;

/// A DWARF register number.
pub type Register = u8;

/// In a [`Recover`], stands for the CFA.
pub const CFA: Register = Register::MAX;

/// What unwinding knows about one address.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Step {
    pub rule: Rule,
    /// A call, or the kernel, can have left this address as a return address.
    pub is_return_site: bool,
}

impl Step {
    /// For code of which no table says where its calls are.
    pub fn shared(rule: Rule) -> Rc<Self> {
        Rc::new(Self { rule, is_return_site: true })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Rule {
    /// Nearly every frame.
    Offsets(Offsets),
    General(Box<General>),
    /// CFA = fp + 2 words, with the caller's fp and the return address in those words.
    FramePointer,
    /// The same, in code that may have left the register as its caller had it.
    UnprovenFramePointer,
    /// Just after the system call `clone`. A new thread, which got 0, has no caller.
    AfterClone(Box<Rule>),
    /// A function of Go's runtime that may have changed stacks.
    GoSwitch(Switch, Offsets),
    /// A runtime has found the caller, and left it in [`Machine::caller`](super::Machine::caller).
    Found,
    /// There is no caller.
    Root,
    /// There is no caller if the frame pointer is 0, which is how the ABI marks the outermost frame.
    RootIfMarked,
    Stop(Truncation),
}

/// CFA = `base` + `offset`, and each of `saves` is a register and where it is, in words from the CFA.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Offsets {
    pub offset: i32,
    pub base: Register,
    count: u8,
    saves: [(Register, i8); 12],
}

impl Offsets {
    pub fn new(base: Register, offset: i32) -> Self {
        Self { offset, base, count: 0, saves: [(0, 0); 12] }
    }

    /// `None` if that does not fit.
    pub fn saving(mut self, register: Register, words: i64) -> Option<Self> {
        *self.saves.get_mut(usize::from(self.count))? = (register, words.try_into().ok()?);
        self.count += 1;
        Some(self)
    }

    pub fn saves(&self) -> &[(Register, i8)] {
        &self.saves[..self.count.into()]
    }
}

/// Anything that DWARF can say.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct General {
    pub cfa: Recover,
    /// Those that are left out keep their values, but the stack pointer becomes the CFA.
    pub registers: Vec<(Register, Recover)>,
    /// The register that then holds the caller's address.
    pub return_address: Register,
    pub caller: Caller,
}

/// How far the caller's address is trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Caller {
    /// It is a return address, according to an unwind table.
    Called,
    /// It is the very instruction that a signal interrupted.
    Interrupted,
    /// It was inferred from the code, and counts only if a call precedes it.
    Inferred,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Recover {
    Unknown,
    /// The value is register + offset.
    Is(Register, i64),
    /// The value is in memory at register + offset.
    At(Register, i64),
    IsExpression(Box<[u8]>),
    AtExpression(Box<[u8]>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Switch {
    /// `systemstack` and `asmcgocall`: a goroutine called it, and it switched to the system stack.
    FromGoroutine,
    /// `cgocallback`: C called it on the system stack, and it switched to a goroutine's.
    FromSystem,
    /// `morestack`: the goroutine is suspended in the function that needs a larger stack.
    MoreStack,
    /// `mcall`: the goroutine is parked, and the scheduler has no caller.
    Park,
}
