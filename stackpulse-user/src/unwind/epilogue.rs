//! Finds the registers that an x86 epilogue has popped.
//!
//! Compilers leave such a register's rule as it was, so it points below the stack pointer, where perf
//! copies nothing. A leaf function that saves a register in the red zone has the same rule, and there
//! the register is in use. What tells them apart is whether the slot was ever part of the frame.

use gimli::{CfaRule, Reader, RegisterRule, UnwindContextStorage, UnwindTable, UnwindTableRow};

use super::machine::COLUMNS;
use super::rule::Register;

/// Has gimli keep its rows on the stack, with its usual limits. Each new rule would allocate 18 KB.
pub struct InPlace;

impl UnwindContextStorage<usize> for InPlace {
    type Rules = [(gimli::Register, RegisterRule<usize>); 192];
    type Stack = [UnwindTableRow<usize, Self>; 4];
}

/// A bit for each register that `row` has saved, and one for each whose slot is below `sp`.
pub fn slots(row: &UnwindTableRow<usize, InPlace>, sp: Register) -> [u64; 2] {
    let frame_size = match *row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } if register.0 == u16::from(sp) => offset,
        _ => i64::MAX,
    };
    let (mut saved, mut below) = (0, 0);
    for (register, rule) in row.registers().filter(|(it, _)| usize::from(it.0) < COLUMNS) {
        if let RegisterRule::Offset(offset) = *rule {
            saved |= 1 << register.0;
            below |= u64::from(offset.saturating_add(frame_size) < 0) << register.0;
        }
    }
    [saved, below]
}

/// A bit for each register that has its caller's value again at `address`.
pub fn popped<R: Reader<Offset = usize>>(
    mut table: UnwindTable<'_, '_, R, InPlace>,
    address: u64,
    sp: Register,
) -> u64 {
    let mut pushed = 0;
    while let Ok(Some(row)) = table.next_row() {
        let [saved, below] = slots(row, sp);
        pushed = (pushed | !below) & saved;
        if row.contains(address) {
            return pushed & below;
        }
    }
    0
}
