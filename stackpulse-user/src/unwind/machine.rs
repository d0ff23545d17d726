//! The registers of the frame that is being left, and the copied memory.

use std::cell::RefCell;
use std::ops::Range;

use super::rule::Register;
use crate::elf::number;
use crate::model::{Abi, Span, StackUse, Truncation, UserContext};

/// The general registers, and a column for the return address or the instruction pointer.
pub const COLUMNS: usize = crate::model::REGISTERS + 1;
/// A read this far above the last one is taken to be on another stack.
const ANOTHER_STACK: u64 = 1 << 20;

/// What a runtime knows of a frame's caller.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CallerRegisters {
    pub pc: u64,
    pub sp: u64,
    pub fp: u64,
}

pub struct Machine<'a> {
    pub abi: Abi,
    values: [u64; COLUMNS],
    /// A bit for each register whose entry is the address of its value. Most are never needed.
    saved: u64,
    unknown: u64,
    memory: &'a [Span<'a>],
    /// The span of the last read, and the index after its own. The next read is likely there.
    current: Span<'a>,
    next: usize,
    reads: Option<&'a RefCell<Vec<[u64; 2]>>>,
    /// The lowest address that belongs to the first stack.
    bottom: u64,
    pub used: StackUse,
    /// For [`Rule::Found`](super::Rule::Found).
    pub caller: CallerRegisters,
    /// [`UserContext::activations`].
    pub activations: &'a [u8],
}

#[expect(
    clippy::inline_always,
    reason = "these run for every frame, and are not inlined otherwise"
)]
impl<'a> Machine<'a> {
    pub fn new(context: &UserContext<'a>) -> Self {
        let mut values = [0; COLUMNS];
        values[..COLUMNS - 1].copy_from_slice(&context.registers);
        let sp = values[usize::from(context.abi.sp())];
        Self {
            abi: context.abi,
            values,
            saved: 0,
            unknown: 0,
            memory: context.memory,
            current: Span { address: 0, bytes: &[] },
            next: 0,
            reads: context.reads,
            bottom: sp.saturating_sub(128),
            used: StackUse { end: sp, ..StackUse::default() },
            caller: CallerRegisters::default(),
            activations: context.activations,
        }
    }

    pub fn sp(&self) -> u64 {
        self.values[usize::from(self.abi.sp())]
    }

    #[inline(always)]
    pub fn get(&mut self, register: Register) -> Result<u64, Truncation> {
        let value = *self.values.get(usize::from(register)).ok_or(Truncation::BadRule)?;
        match (self.unknown >> register & 1, self.saved >> register & 1) {
            (0, 0) => Ok(value),
            (0, _) => self.read(value),
            _ => Err(Truncation::NoRule),
        }
    }

    /// Whether the register was saved in memory by the last rule that touched it.
    pub fn is_saved(&self, register: Register) -> bool {
        self.saved >> register & 1 == 1
    }

    #[inline]
    pub fn set(&mut self, register: Register, value: u64) {
        self.values[usize::from(register)] = value & self.abi.address_mask();
        self.saved &= !(1 << register);
        self.unknown &= !(1 << register);
    }

    #[inline]
    pub fn set_saved(&mut self, register: Register, address: u64) {
        self.set(register, address);
        self.saved |= 1 << register;
    }

    /// [`Self::set_saved`] for registers and their distances from `cfa` in words.
    #[inline]
    pub fn set_all_saved(&mut self, cfa: u64, saves: &[(Register, i8)]) {
        let (word, mask, mut bits) = (self.abi.word() as i64, self.abi.address_mask(), 0);
        for &(register, words) in saves {
            self.values[usize::from(register)] =
                cfa.wrapping_add_signed(i64::from(words) * word) & mask;
            bits |= 1 << register;
        }
        self.saved |= bits;
        self.unknown &= !bits;
    }

    pub fn forget(&mut self, register: Register) {
        self.unknown |= 1 << register;
    }

    /// Those words in `range` that were copied. They do not count as read.
    pub fn words(&self, range: Range<u64>) -> impl Iterator<Item = u64> + use<'a> {
        let word = self.abi.word() as usize;
        self.memory.iter().flat_map(move |span| {
            let offset = |address: u64| {
                (address.saturating_sub(span.address) as usize).min(span.bytes.len())
            };
            let bytes = span.bytes.get(offset(range.start)..offset(range.end)).unwrap_or_default();
            bytes.chunks_exact(word).filter_map(move |bytes| number(bytes, 0, word))
        })
    }

    /// The word at `address`.
    #[inline(always)]
    pub fn read(&mut self, address: u64) -> Result<u64, Truncation> {
        // Nearly every read is of the next few words of the same stack.
        if self.abi != Abi::I386
            && self.reads.is_none()
            && address.wrapping_sub(self.used.end) < ANOTHER_STACK
            && let Some(bytes) =
                self.current.bytes.get(address.wrapping_sub(self.current.address) as usize..)
            && let Some(&word) = bytes.first_chunk()
        {
            self.used.end = address.saturating_add(8);
            return Ok(u64::from_le_bytes(word));
        }
        self.read_anywhere(address)
    }

    fn read_anywhere(&mut self, address: u64) -> Result<u64, Truncation> {
        let abi = self.abi;
        let word = |span: &Span<'_>| {
            let bytes = span.bytes.get(address.wrapping_sub(span.address) as usize..)?;
            match abi {
                Abi::I386 => bytes.first_chunk().map(|&word| u32::from_le_bytes(word).into()),
                _ => bytes.first_chunk().map(|&word| u64::from_le_bytes(word)),
            }
        };
        let value = word(&self.current).or_else(|| {
            let mut order = (self.next..self.memory.len()).chain(0..self.next);
            let index = order.find(|&index| word(&self.memory[index]).is_some())?;
            (self.current, self.next) = (self.memory[index], index + 1);
            word(&self.current)
        });
        let Some(value) = value else {
            self.used.missed = Some(address);
            return Err(Truncation::Unreadable);
        };
        if let Some(reads) = self.reads {
            reads.borrow_mut().push([address, value]);
        }
        if address >= self.bottom && address.saturating_sub(self.used.end) < ANOTHER_STACK {
            self.used.end = self.used.end.max(address.saturating_add(8));
        } else {
            self.used.elsewhere =
                Some(self.used.elsewhere.map_or(address, |lowest| lowest.min(address)));
        }
        Ok(value)
    }
}
