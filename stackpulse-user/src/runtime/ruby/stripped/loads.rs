//! Follows a function and its callees on paper, to see what they read.
//!
//! Each way to a thread-local variable of <https://www.akkadia.org/drepper/tls.pdf> then ends in the
//! same place, as if the file's block were at [`BLOCK`].

use std::collections::VecDeque;

use object::elf as abi;
use rustc_hash::{FxHashMap, FxHashSet};

use super::instruction::{Instruction, Operation, Register, Sum, THREAD_POINTER};
use super::{MAX_INSTRUCTIONS, instruction_at};
use crate::elf::{Elf, Relocation, number};
use crate::model::{Abi, ElfAddress};
use crate::runtime::interpreter::thread_pointer_in_block;

/// No file has such an address.
const BLOCK: u64 = 1 << 62;
/// Where a call leaves its result, and where x86-64 has the first argument.
const RESULT: Register = 0;
const RDI: Register = 7;

/// What an instruction reads.
pub enum Place {
    File(ElfAddress),
    /// At this offset in the file's thread-local block.
    ThreadLocal(u64),
    /// At this offset from an address that we do not know.
    Member(u64),
}

/// Those that are known.
type Registers = [Option<u64>; THREAD_POINTER + 1];

/// Shows `visit` each place and the count of bytes that are read there, until it finds something.
/// The fewer instructions lead to a read, the sooner it comes.
pub fn find<T>(
    elf: &Elf,
    function: ElfAddress,
    mut visit: impl FnMut(Place, usize) -> Option<T>,
) -> Option<T> {
    let linker = Linker::of(elf)?;
    let mut start: Registers = [None; _];
    start[THREAD_POINTER] = Some(linker.thread_pointer);
    let (mut paths, mut seen) = (VecDeque::from([(function.0, start)]), FxHashSet::default());
    while let Some((address, before)) = paths.pop_front().filter(|_| seen.len() < MAX_INSTRUCTIONS)
    {
        let instruction = seen.insert(address).then(|| instruction_at(elf, address)).flatten();
        let Some(Instruction { len, operation, written }) = instruction else { continue };
        let mut after: Registers = std::array::from_fn(|register| {
            before[register].filter(|_| written >> register & 1 == 0)
        });
        match operation {
            Operation::Set(to, sum) => after[to] = value(sum, &before),
            Operation::Load { to, address: sum, width } => {
                let address = value(sum, &before);
                let place = match address {
                    Some(address) if address.wrapping_sub(BLOCK) < linker.block_len => {
                        Place::ThreadLocal(address - BLOCK)
                    }
                    Some(address) => Place::File(ElfAddress(address)),
                    None => Place::Member(sum.constant),
                };
                if let found @ Some(_) = visit(place, width) {
                    return found;
                }
                if let Some(to) = to {
                    after[to] = address.and_then(|address| linker.word(address));
                }
            }
            Operation::Call(target) => {
                after[RESULT] = linker.result(&before);
                // We know of no other callee which registers it keeps.
                if after[RESULT].is_none() {
                    paths.extend(target.map(|target| (target, before)));
                    after = start;
                }
            }
            Operation::Branch(target) => paths.push_back((target, after)),
            Operation::Jump(target) => {
                paths.push_back((target, after));
                continue;
            }
            Operation::Leave => continue,
            Operation::Other => {}
        }
        paths.push_back((address.wrapping_add(len), after));
    }
    None
}

fn value(sum: Sum, registers: &Registers) -> Option<u64> {
    let mut terms = sum.registers.into_iter().flatten();
    terms.try_fold(sum.constant, |value, register| Some(value.wrapping_add(registers[register]?)))
}

/// What the dynamic linker would provide.
struct Linker<'a> {
    elf: &'a Elf,
    thread_pointer: u64,
    block_len: u64,
    /// The entries of the global offset table that lead to the file's own thread-local variables.
    entries: FxHashMap<u64, Entry>,
}

#[derive(Clone, Copy)]
enum Entry {
    /// The argument of `__tls_get_addr`: the module, and then an offset in its block.
    Module,
    /// A function that returns the distance from the thread pointer to this offset in the block.
    Descriptor(u64),
    /// That distance itself.
    Distance(u64),
}

impl<'a> Linker<'a> {
    fn of(elf: &'a Elf) -> Option<Self> {
        let machine = elf.abi?;
        let entry = |Relocation { offset, kind, symbol, addend }| {
            let entry =
                match (machine, abi::RelocationType(kind)) {
                    _ if symbol != 0 => return None,
                    (Abi::X86_64, abi::R_X86_64_DTPMOD64) => Entry::Module,
                    (Abi::X86_64, abi::R_X86_64_TLSDESC)
                    | (Abi::Aarch64, abi::R_AARCH64_TLSDESC) => Entry::Descriptor(addend),
                    (Abi::X86_64, abi::R_X86_64_TPOFF64)
                    | (Abi::Aarch64, abi::R_AARCH64_TLS_TPREL) => Entry::Distance(addend),
                    _ => return None,
                };
            Some((offset, entry))
        };
        let mut entries = FxHashMap::default();
        for table in [".rela.dyn", ".rela.plt"].into_iter().filter_map(|it| elf.named_contents(it))
        {
            entries.extend(Relocation::parse(&table, true).filter_map(entry));
        }
        let thread_pointer = BLOCK.wrapping_add(thread_pointer_in_block(elf)?);
        Some(Self {
            elf,
            thread_pointer,
            block_len: elf.segment(abi::PT_TLS)?.memory_size,
            entries,
        })
    }

    fn distance(&self, offset: u64) -> u64 {
        BLOCK.wrapping_add(offset).wrapping_sub(self.thread_pointer)
    }

    fn word(&self, address: u64) -> Option<u64> {
        match self.entries.get(&address) {
            Some(&Entry::Distance(offset)) => Some(self.distance(offset)),
            // On x86-64 the thread pointer points to a copy of itself.
            _ => (address == self.thread_pointer).then_some(address),
        }
    }

    /// That of a call with these registers, if it is one of the linker's functions.
    fn result(&self, registers: &Registers) -> Option<u64> {
        let entry = |register: Register| {
            Some((registers[register]?, *self.entries.get(&registers[register]?)?))
        };
        match (entry(RESULT), entry(RDI)) {
            (Some((_, Entry::Descriptor(offset))), _) => Some(self.distance(offset)),
            (_, Some((address, Entry::Module))) => {
                let offset = number(&self.elf.loaded(ElfAddress(address) + 8, 8).ok()?, 0, 8)?;
                Some(BLOCK.wrapping_add(offset))
            }
            _ => None,
        }
    }
}
