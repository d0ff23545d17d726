//! Relocations, and their use on the DWARF of kernel modules.

use object::elf as abi;

use super::error::{Error, Result};
use super::file::ElfFile;
use super::layout::Section;
use super::number::number;
use super::raw_symbols::Place;
use crate::model::Abi;

#[derive(Clone, Copy)]
pub struct Relocation {
    pub offset: u64,
    pub kind: u32,
    pub symbol: u32,
    pub addend: u64,
}

impl Relocation {
    /// Our 64-bit architectures use `Rela`, and i386 uses `Rel`.
    pub fn parse(table: &[u8], is_64: bool) -> impl Iterator<Item = Self> {
        table.chunks_exact(if is_64 { 24 } else { 8 }).filter_map(move |entry| {
            let field = |offset: usize, size: usize| number(entry, offset, size);
            let (offset, kind, symbol, addend) = if is_64 {
                (field(0, 8)?, field(8, 4)?, field(12, 4)?, field(16, 8)?)
            } else {
                (field(0, 4)?, field(4, 1)?, field(5, 3)?, 0)
            };
            Some(Self { offset, kind: kind as u32, symbol: symbol as u32, addend })
        })
    }
}

/// Applies the relocations that DWARF and `.eh_frame` use.
pub fn apply(elf: &ElfFile, section: &Section, contents: &mut [u8]) -> Result<()> {
    let is_ours = |table: &&Section| table.kind == abi::SHT_RELA && table.info == section.index;
    let Some(table) = elf.sections.iter().find(is_ours) else { return Ok(()) };
    let corrupt = || Error::Corrupt("relocation");
    let place = elf.sections.get(table.link as usize).and_then(|symbols| Place::of(elf, symbols));
    let values: Vec<u64> =
        place.ok_or_else(corrupt)?.entries(elf)?.iter().map(|entry| entry.address.0).collect();
    for relocation in Relocation::parse(&elf.read(table.offset, table.size)?, elf.is_64) {
        let place = (section.address + relocation.offset).0;
        let (size, base) =
            match (elf.abi, abi::RelocationType(relocation.kind)) {
                (Some(Abi::X86_64), abi::R_X86_64_64)
                | (Some(Abi::Aarch64), abi::R_AARCH64_ABS64) => (8, 0),
                (Some(Abi::X86_64), abi::R_X86_64_32)
                | (Some(Abi::Aarch64), abi::R_AARCH64_ABS32) => (4, 0),
                (Some(Abi::X86_64), abi::R_X86_64_PC64)
                | (Some(Abi::Aarch64), abi::R_AARCH64_PREL64) => (8, place),
                (Some(Abi::X86_64), abi::R_X86_64_PC32)
                | (Some(Abi::Aarch64), abi::R_AARCH64_PREL32) => (4, place),
                _ => continue,
            };
        let value = values
            .get(relocation.symbol as usize)
            .ok_or_else(corrupt)?
            .wrapping_add(relocation.addend)
            .wrapping_sub(base);
        let field =
            contents.get_mut(relocation.offset as usize..).and_then(|rest| rest.get_mut(..size));
        field.ok_or_else(corrupt)?.copy_from_slice(&value.to_le_bytes()[..size]);
    }
    Ok(())
}
