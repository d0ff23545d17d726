//! The table at the start of optimized code's metadata, which has an entry for each call.
//!
//! When code is thrown away while it waits for a call, V8 makes that call return to an exit to the
//! deoptimizer. An entry has the true return address, then the exit's number plus 1, then the exit's
//! offset plus 1, each in as few bytes as the table needs. The last two are 0 for a call without an exit:
//! <https://github.com/v8/v8/blob/main/src/codegen/safepoint-table.cc>,
//! <https://github.com/v8/v8/blob/13.6-lkgr/src/codegen/maglev-safepoint-table.cc>.

use crate::elf::number;

/// Each exit is one call of this length.
const EXIT_LEN: u64 = 4;
const MAGLEV_HEADER_LEN: usize = 16;

/// The true return address of the call that returns to `exit`, in any version and tier.
pub fn call_before_exit(table: &[u8], exits_start: u64, exit: u64) -> Option<u64> {
    let number_of_exit = (exit - exits_start) / EXIT_LEN;
    let widths = (1..=3).rev().flat_map(|pc| [(pc, 1), (pc, 2)]);
    widths.into_iter().find_map(|(pc, index)| {
        table.windows(2 * pc + index).find_map(|entry| {
            let fits = number(entry, pc + index, pc)? == exit + 1
                && number(entry, pc, index)? == number_of_exit + 1;
            number(entry, 0, pc).filter(|call| fits && (1..=exits_start).contains(call))
        })
    })
}

/// In Node 24's Maglev code, the translation of the call that returns to `offset`, which may be an exit.
pub fn translation_number(table: &[u8], offset: u64) -> Option<usize> {
    let (count, widths) = (number(table, 4, 4)?, number(table, 8, 4)? as usize);
    let [registers, pc, index] = [1, 4, 7].map(|shift| widths >> shift & 7);
    (widths & 1 == 1).then_some(())?;
    let entries = table.get(MAGLEV_HEADER_LEN..)?.chunks_exact(2 * pc + index + 1 + registers);
    let entry = entries.take(count as usize).find(|entry| {
        number(entry, 0, pc) == Some(offset) || number(entry, pc + index, pc) == Some(offset + 1)
    })?;
    (number(entry, pc, index)? as usize).checked_sub(1)
}
