//! The addresses that a function's code names. A stripped file has no symbols for the runtime's
//! variables and types, but it still has the names of the functions that use them.

use crate::elf::file::ElfFile;
use crate::model::{Abi, ElfAddress};

/// Only this much of a function is searched.
const MAX_CODE: u64 = 16 << 10;

/// In order, and each once. Instructions are not decoded in full, so a few may be no operand at
/// all: the caller picks one by what it finds there.
pub fn of(elf: &ElfFile, entry: ElfAddress, len: u64) -> Vec<ElfAddress> {
    let code = elf.loaded(entry, len.min(MAX_CODE)).unwrap_or_default();
    let mut addresses = match elf.abi {
        Some(Abi::X86_64) => of_x86_64(entry.0, &code),
        Some(Abi::Aarch64) => of_aarch64(entry.0, &code),
        _ => Vec::new(),
    };
    addresses.sort_unstable();
    addresses.dedup();
    let is_loaded = |&address: &ElfAddress| {
        elf.loads().any(|it| address.offset_from(it.address).is_some_and(|at| at < it.memory_size))
    };
    addresses.into_iter().map(ElfAddress).filter(is_loaded).collect()
}

/// The operands relative to `rip` of the 64-bit `cmp`, `xchg`, `mov` and `lea`.
fn of_x86_64(entry: u64, code: &[u8]) -> Vec<u64> {
    let operand = |(start, bytes): (u64, &[u8])| match *bytes {
        [0x48 | 0x4c, 0x39 | 0x3b | 0x87 | 0x89 | 0x8b | 0x8d, mod_rm, a, b, c, d]
            if mod_rm & 0xc7 == 5 =>
        {
            let next = entry.wrapping_add(start + 7);
            Some(next.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()))
        }
        _ => None,
    };
    (0..).zip(code.windows(7)).filter_map(operand).collect()
}

/// Each `adrp` with the `add`, or the 64-bit load or store, that Go's assembler puts right after it.
fn of_aarch64(entry: u64, code: &[u8]) -> Vec<u64> {
    let words: Vec<u32> = code.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
    let operand = |(index, pair): (u64, &[u32])| {
        let (adrp, next) = (pair[0], pair[1]);
        if adrp & 0x9f00_0000 != 0x9000_0000 || adrp & 31 != next >> 5 & 31 {
            return None;
        }
        let scale = match next & 0xffc0_0000 {
            0x9100_0000 => 1,
            0xf900_0000 | 0xf940_0000 => 8,
            _ => return None,
        };
        let pages = ((adrp >> 5 << 2 | adrp >> 29 & 3) << 11).cast_signed() >> 11;
        let page =
            (entry.wrapping_add(4 * index) & !0xfff).wrapping_add_signed(i64::from(pages) << 12);
        Some(page.wrapping_add(u64::from(next >> 10 & 0xfff) * scale))
    };
    (0..).zip(words.windows(2)).filter_map(operand).collect()
}
