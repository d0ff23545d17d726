//! How to leave a frame of generated code, worked out from its instructions.
//!
//! HotSpot knows its frames only at calls and safepoints. A sample may be anywhere: in a prologue,
//! after an epilogue, or between a push and its pop.

use std::ops::Range;

use crate::model::{Abi, Truncation};
use crate::unwind::{Analysis, CallerRegisters, Flow, Instruction, Machine, State, Value};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exit {
    /// A frame of so many bytes, which ends with the saved frame pointer and the return address.
    Frame(u32),
    /// The caller's pc, stack pointer and frame pointer, from the present registers.
    Values(Box<[Value; 3]>),
    Stop(Truncation),
}

impl Exit {
    /// `None` unless all are known.
    pub fn of(pc: Value, sp: Value, fp: Value) -> Option<Self> {
        let values = [pc, sp, fp];
        values.iter().all(|it| it.is_known()).then(|| Self::Values(values.into()))
    }

    /// Nothing has changed since the call.
    pub fn frameless(abi: Abi) -> Self {
        let sp = Value::Is(abi.sp(), abi.pushed_by_call());
        Self::Values([return_address(abi), sp, Value::Is(abi.fp(), 0)].into())
    }

    /// The frame pointer leads to the frame's last two words.
    pub fn by_frame_pointer(abi: Abi) -> Self {
        let fp = abi.fp();
        Self::Values([Value::At(fp, 8, 0), Value::Is(fp, 16), Value::At(fp, 0, 0)].into())
    }

    /// Whether the frame has fewer than `size` bytes yet, or again.
    pub fn is_within(&self, abi: Abi, size: u32) -> bool {
        let Self::Values(values) = self else { return false };
        matches!(values[1], Value::Is(base, bytes) if base == abi.sp() && bytes < size.into())
    }

    #[inline]
    pub fn caller(&self, machine: &mut Machine<'_>) -> Result<CallerRegisters, Truncation> {
        let (fp, pc, sp) = match self {
            Self::Frame(size) => {
                let sp = machine.sp().wrapping_add((*size).into());
                (machine.read(sp.wrapping_sub(16))?, machine.read(sp.wrapping_sub(8))?, sp)
            }
            Self::Values(values) => {
                let [pc, sp, fp] = **values;
                (fp.evaluate(machine)?, pc.evaluate(machine)?, sp.evaluate(machine)?)
            }
            Self::Stop(reason) => return Err(*reason),
        };
        Ok(CallerRegisters { pc: machine.abi.strip_signature(pc), sp, fp })
    }
}

/// Where a call leaves it.
pub fn return_address(abi: Abi) -> Value {
    match abi.pushed_by_call() {
        0 => Value::Is(abi.return_address(), 0),
        _ => Value::At(abi.sp(), 0, 0),
    }
}

/// The same in `state`, if the code is about to return or to make a tail call.
pub fn pending_return(abi: Abi, state: &State) -> Value {
    match abi.pushed_by_call() {
        0 => state.get(abi.return_address()),
        _ => state.load(state.get(abi.sp())),
    }
}

/// The exit, if `instruction` returns or jumps out of `code`.
pub fn on_leaving(
    abi: Abi,
    state: &State,
    instruction: &Instruction,
    code: &Range<u64>,
) -> Option<Exit> {
    let leaves = match instruction.flow {
        Flow::Return => true,
        Flow::Jump(target) => !code.contains(&target),
        _ => false,
    };
    let sp = Some(state.get(abi.sp()).plus(abi.pushed_by_call())).filter(|_| leaves)?;
    Exit::of(pending_return(abi, state), sp, state.get(abi.fp()))
}

/// The exit, if a frame of `size` bytes is in place in `state`.
pub fn in_frame(abi: Abi, state: &State, size: u32) -> Option<Exit> {
    let top = state.get(abi.sp()).plus(size.into());
    let (pc, fp) = (state.load(top.plus(-8)), state.load(top.plus(-16)));
    Exit::of(pc, top, fp)
}

/// Follows `code` from `pc` on, until `goal` knows the exit.
pub fn ahead(
    analysis: &mut Analysis<'_>,
    abi: Abi,
    (pc, code): (u64, &Range<u64>),
    max_instructions: usize,
    mut goal: impl FnMut(&State, &Instruction) -> Option<Exit>,
) -> Option<Exit> {
    let mut count = 0;
    let found = analysis.explore(pc, code, |state, instruction| {
        count += 1;
        let exit = instruction.and_then(|it| goal(state, it));
        state.rebase(abi.sp());
        instruction.inspect(|it| state.assume_restored(it, abi));
        (exit.is_some() || count >= max_instructions).then_some(exit)
    });
    found.flatten()
}

/// For [`Analysis::new`]: reads from `bytes`, which are at `start`.
pub fn reader(start: u64, bytes: &[u8]) -> impl Fn(u64, u64) -> Vec<u8> {
    move |address, len| {
        let rest = address.checked_sub(start).and_then(|offset| bytes.get(offset as usize..));
        rest.map(|rest| rest[..rest.len().min(len as usize)].into()).unwrap_or_default()
    }
}
