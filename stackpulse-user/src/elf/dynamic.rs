//! The tables that the dynamic linker uses. They are found without section headers.

use object::elf::{self as abi, DynamicTag};

use super::file::ElfFile;
use super::number::number;
use super::raw_symbols::Place;
use super::relocate::Relocation;
use crate::model::{ElfAddress, FileOffset};

pub struct Dynamic<'a> {
    elf: &'a ElfFile,
    entries: Vec<u8>,
}

impl<'a> Dynamic<'a> {
    pub fn of(elf: &'a ElfFile) -> Option<Self> {
        let segment = elf.segment(abi::PT_DYNAMIC)?;
        Some(Self { elf, entries: elf.read(segment.offset, segment.file_size.min(64 << 10)).ok()? })
    }

    fn get(&self, tag: DynamicTag) -> Option<u64> {
        let word = self.elf.word();
        let mut entries = self.entries.chunks_exact(2 * word);
        number(entries.find(|entry| number(entry, 0, word) == Some(tag.0 as u64))?, word, word)
    }

    fn address(&self, tag: DynamicTag) -> Option<ElfAddress> {
        self.get(tag).map(ElfAddress)
    }

    fn offset(&self, tag: DynamicTag) -> Option<FileOffset> {
        Some(self.elf.place_of(self.address(tag)?)?.0)
    }

    pub fn symbols(&self) -> Option<Place> {
        let count = match self.address(abi::DT_HASH) {
            Some(address) => number(&self.elf.loaded(address, 8).ok()?, 4, 4)?,
            None => self.count_by_gnu_hash()?,
        };
        let (names, names_len) = (self.offset(abi::DT_STRTAB)?, self.get(abi::DT_STRSZ)?);
        Some(Place { offset: self.offset(abi::DT_SYMTAB)?, count, names, names_len })
    }

    /// The last symbol ends the chain of the highest bucket.
    fn count_by_gnu_hash(&self) -> Option<u64> {
        let table = self.address(abi::DT_GNU_HASH)?;
        let head = self.elf.loaded(table, 16).ok()?;
        let (buckets, first, filter) =
            (number(&head, 0, 4)?, number(&head, 4, 4)?, number(&head, 8, 4)?);
        let words = |address: ElfAddress, count: u64| {
            let bytes = self.elf.loaded(address, 4 * count.min(1 << 20)).unwrap_or_default();
            bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect::<Vec<u32>>()
        };
        let start = table + 16 + filter * self.elf.word() as u64;
        let last = u64::from(words(start, buckets).into_iter().max()?);
        let Some(index) = last.checked_sub(first) else { return Some(first) };
        let chain = words(start + 4 * (buckets + index), 1024);
        Some(last + chain.iter().position(|hash| hash & 1 == 1)? as u64 + 1)
    }

    /// The relocations for the PLT, or the others.
    pub fn relocations(&self, for_plt: bool) -> Vec<Relocation> {
        let (table, len) = match (for_plt, self.elf.is_64) {
            (true, _) => (abi::DT_JMPREL, abi::DT_PLTRELSZ),
            (false, true) => (abi::DT_RELA, abi::DT_RELASZ),
            (false, false) => (abi::DT_REL, abi::DT_RELSZ),
        };
        let bytes = self
            .address(table)
            .zip(self.get(len))
            .and_then(|(table, len)| self.elf.loaded(table, len.min(64 << 20)).ok());
        Relocation::parse(&bytes.unwrap_or_default(), self.elf.is_64).collect()
    }

    pub fn got(&self) -> Option<ElfAddress> {
        self.address(abi::DT_PLTGOT)
    }
}
