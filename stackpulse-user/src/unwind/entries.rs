//! Where functions may start, in a file that has neither symbols nor tables for them.

use crate::elf::{Elf, number};
use crate::model::{Abi, ElfAddress};

/// Larger files are not searched.
const MAX_LEN: u64 = 32 << 20;
/// How many addresses before an instruction are worth a try, and within what distance.
const MAX_TRIED: usize = 16;
const MAX_DISTANCE: u64 = 64 << 10;

/// An address of code that the file refers to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub address: u64,
    /// Only data points to it, so it may well be an arm of a `switch`.
    pub is_from_data: bool,
}

/// Sorted.
pub struct Entries(Vec<Entry>);

impl Entries {
    pub fn find(elf: &Elf, abi: Abi) -> Self {
        let mut found = Vec::new();
        let size = elf.loads().fold(0, |sum, segment| segment.file_size.saturating_add(sum));
        let Some(code) = elf.loads().find(|segment| segment.is_executable && size <= MAX_LEN)
        else {
            return Self(found);
        };
        let mut note = |address: u64, is_from_data: bool| {
            if code.holds(ElfAddress(address)) {
                found.push(Entry { address, is_from_data });
            }
        };
        for segment in elf.loads() {
            let bytes = elf.loaded(segment.address, segment.file_size).unwrap_or_default();
            let word = abi.word() as usize;
            bytes
                .chunks(word)
                .filter_map(|bytes| number(bytes, 0, word))
                .for_each(|it| note(it, true));
            if segment.is_executable {
                abi.each_reference(&bytes, segment.address.0, |it| note(it, false));
            }
        }
        found.sort_unstable();
        found.dedup_by_key(|entry| entry.address);
        found.shrink_to_fit();
        Self(found)
    }

    /// The nearest first.
    pub fn before(&self, address: u64) -> impl Iterator<Item = Entry> {
        let before = &self.0[..self.0.partition_point(|entry| entry.address <= address)];
        let nearest = before.iter().rev().copied().take(MAX_TRIED);
        nearest.take_while(move |entry| address - entry.address < MAX_DISTANCE)
    }
}
