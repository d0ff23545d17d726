//! Symbolic execution of machine code, as far as frames are concerned: each register is "what
//! register R held at the start, plus N", or what memory held there.

use std::collections::VecDeque;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::arch::{Effect, Flow, Instruction};
use super::machine::Machine;
use super::rule::Register;
use crate::model::{Abi, REGISTERS, Truncation};

const MAX_INSTRUCTIONS: usize = 4000;
const MAX_STORES: usize = 24;
/// What the ABI requires of the stack pointer at a call.
pub(super) const ALIGNMENT: i64 = 16;
/// From this number on, a register stands for a stack pointer that [`State::rebase`] has made up.
const FIRST_MADE_UP: Register = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Unknown,
    Is(Register, i64),
    /// What memory holds at a register plus an offset, plus an amount.
    At(Register, i64, i64),
}

impl Value {
    #[must_use]
    pub fn plus(self, amount: i64) -> Self {
        match self {
            Self::Is(base, offset) => Self::Is(base, offset.wrapping_add(amount)),
            Self::At(base, offset, more) => Self::At(base, offset, more.wrapping_add(amount)),
            Self::Unknown => Self::Unknown,
        }
    }

    pub(super) fn above(self, other: Self) -> Option<i64> {
        match (self, other) {
            (Self::Is(base, offset), Self::Is(same, other)) if base == same => {
                Some(offset.wrapping_sub(other))
            }
            _ => None,
        }
    }

    /// Whether it follows from the registers and the memory at the start.
    pub fn is_known(self) -> bool {
        matches!(self, Self::Is(base, _) | Self::At(base, ..) if base < FIRST_MADE_UP)
    }

    /// `machine` has the registers at the start.
    pub fn evaluate(self, machine: &mut Machine<'_>) -> Result<u64, Truncation> {
        match self {
            Self::Unknown => Err(Truncation::NoRule),
            Self::Is(base, offset) => Ok(machine.get(base)?.wrapping_add_signed(offset)),
            Self::At(base, offset, amount) => {
                let address = machine.get(base)?.wrapping_add_signed(offset);
                Ok(machine.read(address)?.wrapping_add_signed(amount))
            }
        }
    }
}

#[derive(Clone)]
pub struct State {
    pub address: u64,
    registers: [Value; REGISTERS],
    /// Addresses, and what was written there.
    pub(super) stores: Vec<(Value, Value)>,
    /// The stack pointer at the last call on the way here.
    pub(super) at_call: Option<Value>,
    /// Whether all calls on the way here had the stack aligned alike.
    pub(super) is_steady: bool,
    /// The next register that is made up.
    made_up: Register,
}

impl State {
    pub fn get(&self, register: Register) -> Value {
        self.registers[usize::from(register)]
    }

    pub fn load(&self, address: Value) -> Value {
        match (address, self.stores.iter().rfind(|(at, _)| *at == address)) {
            (Value::Is(..), Some(&(_, value))) => value,
            (Value::Is(base, offset), None) => Value::At(base, offset, 0),
            _ => Value::Unknown,
        }
    }

    /// Whether `fp` points to its own saved value.
    pub(super) fn has_frame(&self, fp: Register) -> bool {
        self.load(self.get(fp)) == Value::Is(fp, 0)
    }

    /// If `sp` was aligned or loaded, this names its value, so that later pushes are followed.
    pub fn rebase(&mut self, sp: Register) {
        if !matches!(self.get(sp), Value::Is(..)) && self.made_up < Register::MAX {
            self.registers[usize::from(sp)] = Value::Is(self.made_up, 0);
            self.made_up += 1;
        }
    }

    /// For code that has saved all registers on the stack around a call: if `next` takes the stack
    /// pointer from a preserved one that was loaded from there, that has its first value again.
    pub fn assume_restored(&mut self, next: &Instruction, abi: Abi) {
        if let Some(&Effect::Add { to, from, .. }) = next.effects.first()
            && to == abi.sp()
            && abi.is_preserved(from)
            && matches!(self.get(from), Value::At(base, _, 0) if base == to)
        {
            self.registers[usize::from(from)] = Value::Is(from, 0);
        }
    }

    /// Where `value` is now, in terms of the present registers.
    pub fn find(&self, value: Value, abi: Abi) -> Value {
        let holder = (0..REGISTERS as Register).find(|&register| self.get(register) == value);
        let home = match value {
            Value::At(base, offset, 0) => Some(Value::Is(base, offset)),
            _ => None,
        };
        let slots = self.stores.iter().rev().map(|&(address, _)| address).chain(home);
        let mut slots = slots.filter(|&slot| self.load(slot) == value);
        let saved = slots.find_map(|slot| {
            let from = |base| Some((base, slot.above(self.get(base))?));
            let by_sp = from(abi.sp());
            let is_popped = by_sp.is_some_and(|(_, offset)| offset < 0);
            from(abi.fp()).or(by_sp).filter(|_| !is_popped)
        });
        (holder.map(|register| Value::Is(register, 0)))
            .or(saved.map(|(base, offset)| Value::At(base, offset, 0)))
            .unwrap_or(Value::Unknown)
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
    /// Gives up to so many bytes of the code at an address.
    read: &'a dyn Fn(u64, u64) -> Vec<u8>,
    pub(super) abi: Abi,
    /// Code that was read, by its address divided by [`Self::PAGE`].
    pages: FxHashMap<u64, Vec<u8>>,
}

impl<'a> Analysis<'a> {
    const PAGE: u64 = 512;

    pub fn new(read: &'a dyn Fn(u64, u64) -> Vec<u8>, abi: Abi) -> Self {
        Self { read, abi, pages: FxHashMap::default() }
    }

    pub fn decode(&mut self, address: u64) -> Option<Instruction> {
        let start = address - address % Self::PAGE;
        let page = self.pages.entry(start).or_insert_with(|| (self.read)(start, Self::PAGE + 16));
        match page.get((address - start) as usize..).filter(|code| !code.is_empty()) {
            Some(code) => self.abi.decode(code, address),
            // The segment starts within this page.
            None => self.abi.decode(&(self.read)(address, 16), address),
        }
    }

    /// Follows every path from `start`, those with the fewest calls first, until `goal` is met.
    /// A call may never return, and then what follows it is some other code.
    pub fn explore<T>(
        &mut self,
        start: u64,
        within: &Range<u64>,
        mut goal: impl FnMut(&mut State, Option<&Instruction>) -> Option<T>,
    ) -> Option<T> {
        let registers = std::array::from_fn(|number| Value::Is(number as Register, 0));
        let mut paths = VecDeque::from([State {
            address: start,
            registers,
            stores: Vec::new(),
            at_call: None,
            is_steady: true,
            made_up: FIRST_MADE_UP,
        }]);
        let mut seen = FxHashSet::default();
        while let Some(mut state) = paths.pop_front().filter(|_| seen.len() < MAX_INSTRUCTIONS) {
            if !seen.insert(state.address) {
                continue;
            }
            let instruction =
                within.contains(&state.address).then(|| self.decode(state.address)).flatten();
            if let Some(found) = goal(&mut state, instruction.as_ref()) {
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
                Flow::Return | Flow::Dispatch | Flow::Stop => {}
            }
        }
        None
    }
}
