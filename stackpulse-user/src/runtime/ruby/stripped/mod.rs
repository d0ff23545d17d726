//! Finds what Ruby does not export, in the code of exported functions that use it.

mod instruction;
mod loads;

use crate::elf::{Elf, number};
use crate::model::ElfAddress;
use instruction::{Instruction, Operation, decode};
use loads::Place;

/// Each of the functions that we read comes to its point within this many instructions.
const MAX_INSTRUCTIONS: usize = 2048;

fn instruction_at(elf: &Elf, address: u64) -> Option<Instruction> {
    const MAX_LEN: u64 = 15;
    decode(elf.abi?, &elf.loaded(ElfAddress(address), MAX_LEN).ok()?, address)
}

/// The offset of `ruby_current_ec` in the file's thread-local block. It is the first such variable
/// that `rb_profile_frames` reads.
pub fn current_context(elf: &Elf, profile_frames: ElfAddress) -> Option<u64> {
    loads::find(elf, profile_frames, |place, width| match place {
        Place::ThreadLocal(offset) if width == 8 => Some(offset),
        _ => None,
    })
}

/// `ruby_global_symbols`. It starts with a count of IDs, against which `rb_id2str` checks its
/// argument, and in the file that is the count of those that Ruby predefines.
pub fn global_symbols(elf: &Elf, id2str: ElfAddress) -> Option<ElfAddress> {
    let is_variable = |address| elf.loads().any(|it| it.is_writable && it.holds(address));
    let count = |address| number(&elf.loaded(address, 4).ok()?, 0, 4);
    loads::find(elf, id2str, |place, width| match place {
        Place::File(address) if width == 4 && is_variable(address) => {
            matches!(count(address)?, 180..512).then_some(address)
        }
        _ => None,
    })
}

/// The offset of `shape_list` in 3.2's VM, which is the one member that `rb_shape_get_shape_by_id`
/// reads. It depends on the sizes of the C library's locks.
pub fn shape_list(elf: &Elf, shape_by_id: ElfAddress) -> Option<u64> {
    loads::find(elf, shape_by_id, |place, _| match place {
        Place::Member(offset @ 1..) => Some(offset),
        _ => None,
    })
}

/// `rb_vm_exec`, which each of the `callers` calls last. They must agree.
pub fn evaluator(elf: &Elf, callers: [ElfAddress; 2]) -> Option<ElfAddress> {
    let [first, second] = callers.map(|caller| last_callee(elf, caller));
    first.filter(|_| first == second)
}

/// On the path that takes no conditional branch, where compilers put the usual case.
fn last_callee(elf: &Elf, function: ElfAddress) -> Option<ElfAddress> {
    let own = function.0..(function + elf.symbol(function)?.size?).0;
    let (mut address, mut callee) = (function.0, None);
    for _ in 0..MAX_INSTRUCTIONS {
        let Instruction { len, operation, .. } = instruction_at(elf, address)?;
        address = address.wrapping_add(len);
        match operation {
            Operation::Call(target) => callee = target,
            Operation::Jump(target) if own.contains(&target) => address = target,
            Operation::Jump(target) => return Some(ElfAddress(target)),
            Operation::Leave => return callee.map(ElfAddress),
            _ => {}
        }
    }
    None
}
