//! Finds the runtime's `moduledata`, which leads to its table of functions.

use object::elf as abi;

use crate::elf::dynamic::Dynamic;
use crate::elf::file::ElfFile;
use crate::elf::layout::Segment;
use crate::elf::number::number;
use crate::model::ElfAddress;

pub const MAGIC_1_18: u64 = 0xffff_fff0;
const MAGIC_1_20: u64 = 0xffff_fff1;
/// Bounds the table, and each segment that is searched for it.
pub const MAX_LEN: u64 = 512 << 20;
const MODULE_WORDS: usize = 48;

/// The table's address, and the words of the runtime's `moduledata`. That starts with a pointer to
/// the table and one to its names, which follow the header. No section need be named for either.
pub fn find(elf: &ElfFile) -> Option<(ElfAddress, Vec<u64>)> {
    let word = elf.word();
    let header_len = 8 + 8 * word as u64;
    let is_table = |address: ElfAddress, names: u64| {
        let header = elf.loaded(address, header_len).unwrap_or_default();
        matches!(number(&header, 0, 4), Some(MAGIC_1_18 | MAGIC_1_20))
            && number(&header, 8 + 3 * word, word) == Some(names)
    };
    let mut segments =
        elf.loads().filter(|segment| segment.is_writable && segment.file_size <= MAX_LEN).take(8);
    segments.find_map(|segment| {
        let words = relocated_words(elf, segment)?;
        let likely = words.windows(MODULE_WORDS).filter(|module| {
            (header_len..=256).contains(&module[1].wrapping_sub(module[0]))
                && module[2] == module[3]
                && module[2] > 0
        });
        let module = likely
            .take(10_000)
            .find(|module| is_table(ElfAddress(module[0]), module[1].wrapping_sub(module[0])))?;
        Some((ElfAddress(module[0]), module.to_vec()))
    })
}

/// A segment's words, as they are when the program is loaded with no bias.
fn relocated_words(elf: &ElfFile, segment: &Segment) -> Option<Vec<u64>> {
    let word = elf.word();
    let start = segment.address.0.checked_next_multiple_of(word as u64)?;
    let bytes = elf.loaded(ElfAddress(start), segment.file_size).ok()?;
    let mut words: Vec<u64> =
        bytes.chunks_exact(word).filter_map(|bytes| number(bytes, 0, word)).collect();
    let relative = [abi::R_X86_64_RELATIVE.0, abi::R_AARCH64_RELATIVE.0];
    let relocations =
        Dynamic::of(elf).filter(|_| elf.is_64).map(|dynamic| dynamic.relocations(false));
    for relocation in
        relocations.iter().flatten().filter(|relocation| relative.contains(&relocation.kind))
    {
        if let Some(slot) = words.get_mut(relocation.offset.wrapping_sub(start) as usize / word) {
            *slot = relocation.addend;
        }
    }
    Some(words)
}
