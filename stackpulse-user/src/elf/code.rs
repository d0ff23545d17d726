//! The bytes of a function, and the operands in it that a kernel module leaves to its loader.

use std::collections::BTreeMap;
use std::ops::Range;

use object::elf as abi;

use super::error::{Error, Result};
use super::file::ElfFile;
use super::layout::Section;
use super::raw_symbols::Place;
use super::relocate::Relocation;
use crate::model::ElfAddress;

/// What a relocation refers to.
pub struct Reference {
    /// Of its symbol, unless that is a section.
    pub name: Option<String>,
    /// With the addend. `None` for a symbol of another file.
    pub address: Option<ElfAddress>,
}

impl ElfFile {
    /// Fewer bytes where their segment or section ends.
    pub fn code(&self, range: &Range<ElfAddress>) -> Result<Vec<u8>> {
        let len = range.end - range.start;
        if !self.is_relocatable {
            return self.loaded(range.start, len);
        }
        let section = self.code_section(range.start).ok_or(Error::Corrupt("layout"))?;
        let skip = range.start - section.address;
        self.read(section.offset + skip, len.min(section.size - skip))
    }

    /// By the address of the operand. Only a relocatable file has any.
    pub fn references(&self, range: &Range<ElfAddress>) -> BTreeMap<ElfAddress, Reference> {
        self.read_references(range).unwrap_or_default()
    }

    fn read_references(
        &self,
        range: &Range<ElfAddress>,
    ) -> Option<BTreeMap<ElfAddress, Reference>> {
        let section = self.code_section(range.start).filter(|_| self.is_relocatable)?;
        let table =
            self.sections.iter().find(|it| it.kind == abi::SHT_RELA && it.info == section.index)?;
        let place = Place::of(self, self.sections.get(table.link as usize)?)?;
        let (symbols, bytes) =
            (place.entries(self).ok()?, self.read(table.offset, table.size).ok()?);
        let references = Relocation::parse(&bytes, self.is_64).filter_map(|relocation| {
            let at = Some(section.address + relocation.offset).filter(|at| range.contains(at))?;
            let symbol = symbols.get(relocation.symbol as usize)?;
            let address = (symbol.section != 0).then(|| symbol.address + relocation.addend);
            Some((at, Reference { name: place.name(self, symbol, &[]), address }))
        });
        Some(references.collect())
    }

    fn code_section(&self, address: ElfAddress) -> Option<&Section> {
        self.sections.iter().find(|section| section.is_code() && section.holds(address))
    }
}
