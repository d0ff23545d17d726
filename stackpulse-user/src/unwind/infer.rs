//! Rules for code without tables, worked out from its instructions.
//!
//! From the function's entry to the sampled address, [symbolic execution](super::symbolic) tells
//! where the frame began. From the sampled address to a return, it tells where the function itself
//! will find its caller. The walk still checks that a call precedes the address that comes out.

use std::ops::Range;

use super::arch::{Flow, Instruction};
use super::entries::Entry;
use super::expression::loaded_plus;
use super::rule::{CFA, Caller, General, Recover, Register};
use super::symbolic::{ALIGNMENT, Analysis, State, Value};
use crate::model::REGISTERS;

impl Value {
    fn recover(self) -> Recover {
        match self {
            Self::Unknown => Recover::Unknown,
            Self::Is(base, offset) => Recover::Is(base, offset),
            Self::At(base, offset, 0) => Recover::At(base, offset),
            Self::At(base, offset, amount) => loaded_plus(base, offset, amount),
        }
    }
}

/// What a function does with the frame pointer, when nothing more is known.
#[derive(PartialEq, Eq)]
pub enum FramePointer {
    Set,
    NeverSet,
}

impl Analysis<'_> {
    fn preserved(&self) -> impl Iterator<Item = Register> + use<> {
        let abi = self.abi;
        (0..REGISTERS as Register)
            .filter(move |&register| abi.is_preserved(register) && register != abi.sp())
    }

    fn rule(&self, cfa: Recover, registers: Vec<(Register, Recover)>) -> General {
        General {
            cfa,
            registers,
            return_address: self.abi.return_address(),
            caller: Caller::Inferred,
        }
    }

    /// The rule at `pc`, by the way there from the entry of `function`.
    pub fn since_entry(&mut self, function: &Range<u64>, pc: u64) -> Result<General, FramePointer> {
        let (fp, mut frame_pointer) = (self.abi.fp(), FramePointer::NeverSet);
        let state = self.explore(function.start, function, |state, _| {
            if state.has_frame(fp) {
                frame_pointer = FramePointer::Set;
            }
            (state.address == pc).then(|| state.clone())
        });
        state.and_then(|state| self.back_to_entry(&state)).ok_or(frame_pointer)
    }

    /// Whether the code in `prologue` makes a frame record.
    pub fn sets_frame(&mut self, prologue: &Range<u64>) -> bool {
        let fp = self.abi.fp();
        self.explore(prologue.start, prologue, |state, _| state.has_frame(fp).then_some(()))
            .is_some()
    }

    /// Whether a way leads from `start` to `pc`, and makes a frame record that is still in use there.
    pub fn has_frame_at(&mut self, start: u64, pc: u64) -> bool {
        let fp = self.abi.fp();
        let at_pc = |state: &mut State, _: Option<&Instruction>| {
            (state.address == pc).then(|| state.has_frame(fp))
        };
        self.explore(start, &(start..u64::MAX), at_pc) == Some(true)
    }

    /// The rule at `pc`, if `entry` proves to be the start of its function.
    ///
    /// The ABI has the stack 16-byte aligned at each call, and so a word off at a function's entry. From
    /// a false entry, within the function or in the one before it, calls mostly appear misaligned.
    pub fn since_possible_entry(&mut self, entry: Entry, pc: u64) -> Option<General> {
        let (cfa, mut at_pc) = (Value::Is(self.abi.sp(), self.abi.pushed_by_call()), None);
        let is_aligned = self.explore(entry.address, &(entry.address..u64::MAX), |state, _| {
            // Without a call on the way there, one after it must tell.
            at_pc = at_pc.take().or_else(|| (state.address == pc).then(|| state.clone()));
            let size = cfa.above(at_pc.as_ref().and(state.at_call)?);
            Some(state.is_steady && size.is_some_and(|size| size % ALIGNMENT == 0))
        });
        self.back_to_entry(&at_pc.filter(|_| is_aligned.unwrap_or(!entry.is_from_data))?)
    }

    fn back_to_entry(&self, state: &State) -> Option<General> {
        let (sp, fp, pushed) = (self.abi.sp(), self.abi.fp(), self.abi.pushed_by_call());
        // Prefer the frame pointer as the base: the stack pointer may have moved in a loop.
        let mut bases =
            state.has_frame(fp).then_some(fp).into_iter().chain([sp]).chain(self.preserved());
        let cfa = bases.find_map(|base| match state.get(base) {
            Value::Is(from, offset) if from == sp => {
                Some(Recover::Is(base, pushed.wrapping_sub(offset)))
            }
            _ => None,
        });
        let is_popped = |slot: Value| slot.above(state.get(sp)).is_some_and(|above| above < 0);
        let find = |register: Register| {
            let entered_with = Value::Is(register, 0);
            let is_kept = state.get(register) == entered_with;
            match state.stores.iter().find(|(_, value)| *value == entered_with) {
                _ if register == self.abi.return_address() && pushed > 0 => {
                    Recover::At(CFA, -pushed)
                }
                // Prefer the saved copy: a loop may have changed the register.
                Some(&(slot @ Value::Is(base, offset), _))
                    if base == sp && !(is_kept && is_popped(slot)) =>
                {
                    Recover::At(CFA, offset.wrapping_sub(pushed))
                }
                _ if is_kept => Recover::Is(register, 0),
                _ => Recover::Unknown,
            }
        };
        let registers = self
            .preserved()
            .chain([self.abi.return_address()])
            .map(|register| (register, find(register)));
        Some(self.rule(cfa?, registers.collect()))
    }

    /// The rule at `pc`, by the way from there to a return.
    pub fn until_return(&mut self, pc: u64, is_return: bool) -> Option<General> {
        let (abi, pushed) = (self.abi, self.abi.pushed_by_call());
        let state = self.explore(pc, &(0..u64::MAX), |state, instruction| {
            let flow = instruction.map(|it| it.flow);
            let (start, sp) = (Value::Is(abi.sp(), 0), state.get(abi.sp()));
            // Calls are made with an aligned stack. If ours were not, we ran past a call that never
            // returns, and through the next function.
            let calls = state.at_call.into_iter().chain(is_return.then_some(start));
            let mut sizes = calls.filter_map(|at_call| sp.plus(pushed).above(at_call));
            let is_aligned = state.is_steady && sizes.all(|size| size > 0 && size % ALIGNMENT == 0);
            let is_known = match sp {
                Value::Is(..) => sp.above(start).is_none_or(|distance| distance >= 0),
                // A function that realigns the stack keeps the old pointer in its frame.
                Value::At(..) => pushed > 0,
                Value::Unknown => false,
            };
            (flow == Some(Flow::Return) && is_aligned && is_known).then(|| state.clone())
        })?;
        let (cfa, caller) = match state.get(abi.sp()) {
            Value::At(base, offset, amount) => {
                (loaded_plus(base, offset, amount.wrapping_add(pushed)), Recover::At(CFA, -pushed))
            }
            sp if pushed > 0 => (sp.plus(pushed).recover(), state.load(sp).recover()),
            sp => (sp.recover(), state.get(abi.return_address()).recover()),
        };
        let registers = self.preserved().map(|register| (register, state.get(register).recover()));
        Some(self.rule(cfa, registers.chain([(abi.return_address(), caller)]).collect()))
    }
}
