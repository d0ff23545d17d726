//! Which instructions can run, by sparse conditional constant propagation:
//! <https://dl.acm.org/doi/10.1145/103135.103136>.

use std::collections::{BTreeSet, hash_map::Entry};

use aya_obj::generated::{BPF_PSEUDO_MAP_VALUE, bpf_insn};
use rustc_hash::FxHashMap;

use super::instruction::{Kind, compute, decide, has_source, is_64_bits, width};

const FRAME_POINTER: u8 = 10;
/// The words of a function's stack.
const SLOTS: usize = 64;

/// The constants that a program is loaded with.
#[derive(Clone, Copy)]
pub struct Settings<'a> {
    /// What the instructions have in place of their map's descriptor.
    pub map: i32,
    pub bytes: &'a [u8],
}

#[derive(Clone, Copy, Default)]
pub struct Reach {
    pub is_reached: bool,
    /// Where a branch can lead.
    pub jumps: bool,
    pub falls: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Value {
    #[default]
    Unknown,
    Number(u64),
    /// A pointer to the settings, at this offset.
    Setting(u16),
}

impl Value {
    fn number(self) -> Option<u64> {
        if let Self::Number(number) = self { Some(number) } else { None }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct State {
    registers: [Value; 11],
    /// Only spilled pointers to the settings are followed. Any other word may be a variable that is
    /// written through a pointer, and `config!` keeps no such pointer in a variable.
    stack: [Option<u16>; SLOTS],
}

impl State {
    const AT_ENTRY: Self = Self { registers: [Value::Unknown; 11], stack: [None; SLOTS] };

    fn get(&self, register: u8) -> Value {
        self.registers[usize::from(register)]
    }

    fn operand(&self, it: bpf_insn) -> Value {
        if has_source(it) {
            self.get(it.src_reg())
        } else {
            Value::Number(i64::from(it.imm) as u64)
        }
    }

    /// The slot that an access through `base` touches.
    fn slot(&mut self, base: u8, it: bpf_insn) -> Option<&mut Option<u16>> {
        let index = usize::try_from(-1 - it.off).ok().filter(|_| base == FRAME_POINTER)? / 8;
        self.stack.get_mut(index)
    }

    fn load(&mut self, it: bpf_insn, settings: &[u8]) -> Option<Value> {
        let width = width(it)?;
        if let Value::Setting(offset) = self.get(it.src_reg()) {
            let start = usize::from(offset.checked_add_signed(it.off)?);
            let bytes = settings.get(start..start + width)?.iter().rev();
            return Some(Value::Number(bytes.fold(0, |sum, &byte| sum << 8 | u64::from(byte))));
        }
        self.slot(it.src_reg(), it)?.filter(|_| width == 8).map(Value::Setting)
    }

    fn store(&mut self, it: bpf_insn) {
        let is_register = it.code & 7 == 3 && width(it) == Some(8);
        let value = self.get(it.src_reg());
        if let Some(slot) = self.slot(it.dst_reg(), it) {
            *slot = match value {
                Value::Setting(offset) if is_register => Some(offset),
                _ => None,
            };
        }
    }

    fn arithmetic(&self, it: bpf_insn) -> Option<Value> {
        let is_plain = is_64_bits(it) && it.off == 0;
        match (it.code >> 4, self.get(it.dst_reg()), self.operand(it)) {
            (0xb, _, from) if is_plain => Some(from),
            (0x0, Value::Setting(offset), Value::Number(more)) if is_plain => {
                u64::from(offset).wrapping_add(more).try_into().ok().map(Value::Setting)
            }
            (_, to, from) => compute(it, to.number(), from.number()).map(Value::Number),
        }
    }

    /// Forgets all in which `other` differs, and returns whether there was any.
    fn join(&mut self, other: &Self) -> bool {
        fn keep_common<T: Default + PartialEq>(own: &mut [T], others: &[T]) {
            let differing = own.iter_mut().zip(others).filter(|(own, other)| **own != **other);
            differing.for_each(|(own, _)| *own = T::default());
        }
        let before = *self;
        keep_common(&mut self.registers, &other.registers);
        keep_common(&mut self.stack, &other.stack);
        *self != before
    }
}

struct Search<'a> {
    code: &'a [bpf_insn],
    settings: Settings<'a>,
    reach: Vec<Reach>,
    /// What is known at the start of each block that is reached.
    states: FxHashMap<usize, State>,
    /// The blocks to look at again. Those that come first mostly lead to the others.
    changed: BTreeSet<usize>,
}

/// For each instruction of a program, with all its functions.
pub fn of(code: &[bpf_insn], settings: Settings<'_>) -> Vec<Reach> {
    let mut starts_block = vec![false; code.len()];
    for at in 0..code.len() {
        if let Kind::Branch(to) | Kind::Jump(to) = Kind::of(code, at) {
            starts_block[to] = true;
        }
    }
    let (reach, (states, changed)) = (vec![Reach::default(); code.len()], Default::default());
    let mut search = Search { code, settings, reach, states, changed };
    search.arrive(0, &State::AT_ENTRY);
    while let Some(mut at) = search.changed.pop_first() {
        let mut state = search.states[&at];
        while search.step(at, &mut state) {
            at += 1;
            if starts_block[at] {
                search.arrive(at, &state);
                break;
            }
        }
    }
    search.reach
}

impl Search<'_> {
    fn arrive(&mut self, at: usize, state: &State) {
        let has_changed = match self.states.entry(at) {
            Entry::Occupied(known) => known.into_mut().join(state),
            Entry::Vacant(new) => {
                new.insert(*state);
                true
            }
        };
        self.changed.extend(has_changed.then_some(at));
    }

    /// Returns whether the next instruction can follow.
    fn step(&mut self, at: usize, state: &mut State) -> bool {
        let (it, kind) = (self.code[at], Kind::of(self.code, at));
        self.reach[at].is_reached = true;
        if let Kind::Call(Some(function)) | Kind::Wide(Some(function)) = kind {
            self.arrive(function, &State::AT_ENTRY);
        }
        let to = usize::from(it.dst_reg());
        match kind {
            Kind::Wide(_) => state.registers[to] = self.wide(it, self.code[at + 1].imm as u32),
            Kind::Rest => {}
            Kind::Load => {
                state.registers[to] = state.load(it, self.settings.bytes).unwrap_or_default();
            }
            Kind::Store => state.store(it),
            Kind::Atomic => {
                state.registers[0] = Value::Unknown;
                state.registers[usize::from(it.src_reg())] = Value::Unknown;
                state.store(it);
            }
            Kind::Arithmetic => state.registers[to] = state.arithmetic(it).unwrap_or_default(),
            Kind::Call(_) => state.registers[..=5].fill(Value::Unknown),
            Kind::Exit => return false,
            Kind::Jump(to) => {
                self.arrive(to, state);
                return false;
            }
            Kind::Branch(to) => {
                let operands = state.get(it.dst_reg()).number().zip(state.operand(it).number());
                let is_taken = operands.and_then(|(left, right)| decide(it, left, right));
                let (jumps, falls) = (is_taken != Some(false), is_taken != Some(true));
                self.reach[at].jumps |= jumps;
                self.reach[at].falls |= falls;
                if jumps {
                    self.arrive(to, state);
                }
                return falls;
            }
        }
        true
    }

    fn wide(&self, it: bpf_insn, high: u32) -> Value {
        match u32::from(it.src_reg()) {
            0 => Value::Number(u64::from(high) << 32 | u64::from(it.imm as u32)),
            BPF_PSEUDO_MAP_VALUE if it.imm == self.settings.map => {
                high.try_into().map_or(Value::Unknown, Value::Setting)
            }
            _ => Value::Unknown,
        }
    }
}
