//! The variables of a symbol table.

use object::elf as abi;

use super::file::ElfFile;
use super::raw_symbols::{Entry, Place};
use super::source::check_budget;
use super::symbols::fullest_table;
use crate::model::ElfAddress;

#[derive(Default)]
pub struct Variables {
    place: Place,
    /// By address.
    entries: Vec<Entry>,
}

impl Variables {
    /// Empty if the file has no table that can be read.
    pub fn read(elf: &ElfFile) -> Self {
        let read = |place: Place| {
            check_budget(place.max_bytes()).ok()?;
            let is_variable =
                |it: &Entry| it.kind == abi::STT_OBJECT && it.section != 0 && it.size > 0;
            let mut entries = place.entries_where(elf, is_variable).ok()?;
            entries.sort_unstable_by_key(|it| it.address);
            Some(Self { place, entries })
        };
        fullest_table(elf).and_then(read).unwrap_or_default()
    }

    /// The mangled name of the one that holds `address`, and the offset in it.
    pub fn at(&self, elf: &ElfFile, address: ElfAddress) -> Option<(String, u64)> {
        let before = &self.entries[..self.entries.partition_point(|it| it.address <= address)];
        let entry = before.last().filter(|it| it.covers(address))?;
        Some((self.place.name(elf, entry, &[])?, address - entry.address))
    }

    /// The address and the size of each. It reads all names, so it is for rare use.
    pub fn named<const N: usize>(
        &self,
        elf: &ElfFile,
        names: [&str; N],
    ) -> [Option<(ElfAddress, u64)>; N] {
        elf.addresses_of(names).map(|address| {
            let index = self.entries.binary_search_by_key(&address?, |it| it.address).ok()?;
            Some((address?, self.entries[index].size.into()))
        })
    }
}
