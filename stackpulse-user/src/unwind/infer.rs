//! Rules for code without tables, worked out from its instructions.
//!
//! This is symbolic execution: each register is "what register R held at the start, plus N", or
//! what memory held there. From the function's entry to the sampled address, that tells where the
//! frame began. From the sampled address to a return, it tells where the function itself will find
//! its caller. The walk still checks that a call precedes the address that comes out.

use std::collections::VecDeque;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::arch::{Effect, Flow, Instruction};
use super::entries::Entry;
use super::expression::loaded_plus;
use super::rule::{CFA, Caller, General, Recover, Register};
use crate::elf::Elf;
use crate::model::{Abi, ElfAddress, REGISTERS};

const MAX_INSTRUCTIONS: usize = 4000;
const MAX_STORES: usize = 24;
/// What the ABI requires of the stack pointer at a call.
const ALIGNMENT: i64 = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Value {
    Unknown,
    Is(Register, i64),
    /// What memory holds at a register plus an offset, plus an amount.
    At(Register, i64, i64),
}

impl Value {
    fn plus(self, amount: i64) -> Self {
        match self {
            Self::Is(base, offset) => Self::Is(base, offset.wrapping_add(amount)),
            Self::At(base, offset, more) => Self::At(base, offset, more.wrapping_add(amount)),
            Self::Unknown => Self::Unknown,
        }
    }

    fn above(self, other: Self) -> Option<i64> {
        match (self, other) {
            (Self::Is(base, offset), Self::Is(same, other)) if base == same => {
                Some(offset.wrapping_sub(other))
            }
            _ => None,
        }
    }

    fn recover(self) -> Recover {
        match self {
            Self::Unknown => Recover::Unknown,
            Self::Is(base, offset) => Recover::Is(base, offset),
            Self::At(base, offset, 0) => Recover::At(base, offset),
            Self::At(base, offset, amount) => loaded_plus(base, offset, amount),
        }
    }
}

#[derive(Clone)]
struct State {
    address: u64,
    registers: [Value; REGISTERS],
    /// Addresses, and what was written there.
    stores: Vec<(Value, Value)>,
    /// The stack pointer at the last call on the way here.
    at_call: Option<Value>,
    /// Whether all calls on the way here had the stack aligned alike.
    is_steady: bool,
}

impl State {
    fn get(&self, register: Register) -> Value {
        self.registers[usize::from(register)]
    }

    fn load(&self, address: Value) -> Value {
        match (address, self.stores.iter().rfind(|(at, _)| *at == address)) {
            (Value::Is(..), Some(&(_, value))) => value,
            (Value::Is(base, offset), None) => Value::At(base, offset, 0),
            _ => Value::Unknown,
        }
    }

    /// Whether `fp` points to its own saved value.
    fn has_frame(&self, fp: Register) -> bool {
        self.load(self.get(fp)) == Value::Is(fp, 0)
    }

    fn apply(&mut self, effect: Effect) {
        match effect {
            Effect::Add { to, from, amount } => {
                self.registers[usize::from(to)] = self.get(from).plus(amount);
            }
            Effect::Load { to, base, offset } => {
                self.registers[usize::from(to)] = self.load(self.get(base).plus(offset));
            }
            Effect::Clobber(register) => self.registers[usize::from(register)] = Value::Unknown,
            Effect::Store { from, base, offset } => {
                let (address, value) = (self.get(base).plus(offset), self.get(from));
                self.stores.retain(|(at, _)| *at != address);
                if matches!(address, Value::Is(..)) && self.stores.len() < MAX_STORES {
                    self.stores.push((address, value));
                }
            }
        }
    }
}

pub struct Analysis<'a> {
    elf: &'a Elf,
    abi: Abi,
    /// Code that was read, by its address divided by [`Self::PAGE`].
    pages: FxHashMap<u64, Vec<u8>>,
}

/// What a function does with the frame pointer, when nothing more is known.
#[derive(PartialEq, Eq)]
pub enum FramePointer {
    Set,
    NeverSet,
}

impl<'a> Analysis<'a> {
    const PAGE: u64 = 512;

    pub fn new(elf: &'a Elf, abi: Abi) -> Self {
        Self { elf, abi, pages: FxHashMap::default() }
    }

    fn decode(&mut self, address: u64) -> Option<Instruction> {
        let start = address - address % Self::PAGE;
        let page = self.pages.entry(start).or_insert_with(|| {
            self.elf.loaded(ElfAddress(start), Self::PAGE + 16).unwrap_or_default()
        });
        match page.get((address - start) as usize..).filter(|code| !code.is_empty()) {
            Some(code) => self.abi.decode(code, address),
            // The segment starts within this page.
            None => self.abi.decode(&self.elf.loaded(ElfAddress(address), 16).ok()?, address),
        }
    }

    /// Follows every path from `start`, those with the fewest calls first, until `goal` is met.
    /// A call may never return, and then what follows it is some other code.
    fn explore<T>(
        &mut self,
        start: u64,
        within: &Range<u64>,
        mut goal: impl FnMut(&State, Option<Flow>) -> Option<T>,
    ) -> Option<T> {
        let registers = std::array::from_fn(|number| Value::Is(number as Register, 0));
        let mut paths = VecDeque::from([State {
            address: start,
            registers,
            stores: Vec::new(),
            at_call: None,
            is_steady: true,
        }]);
        let mut seen = FxHashSet::default();
        while let Some(mut state) = paths.pop_front().filter(|_| seen.len() < MAX_INSTRUCTIONS) {
            if !seen.insert(state.address) {
                continue;
            }
            let instruction =
                within.contains(&state.address).then(|| self.decode(state.address)).flatten();
            if let Some(found) =
                goal(&state, instruction.as_ref().map(|instruction| instruction.flow))
            {
                return Some(found);
            }
            let Some(instruction) = instruction else { continue };
            instruction.effects.iter().for_each(|&effect| state.apply(effect));
            state.address = state.address.wrapping_add(instruction.len);
            match instruction.flow {
                Flow::Next => paths.push_front(state),
                Flow::Jump(address) => paths.push_front(State { address, ..state }),
                Flow::Branch(address) => {
                    paths.push_front(State { address, ..state.clone() });
                    paths.push_front(state);
                }
                Flow::Call => {
                    let scratch = (0..REGISTERS as Register)
                        .filter(|register| !self.abi.is_preserved(*register));
                    scratch.for_each(|register| state.apply(Effect::Clobber(register)));
                    let sp = state.get(self.abi.sp());
                    let last = state.at_call.replace(sp).and_then(|last| sp.above(last));
                    state.is_steady &= last.is_none_or(|distance| distance % ALIGNMENT == 0);
                    paths.push_back(state);
                }
                Flow::Return | Flow::Stop => {}
            }
        }
        None
    }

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
        let state = self.explore(pc, &(0..u64::MAX), |state, flow| {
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
