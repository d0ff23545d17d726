//! Where functions may start, in a file that has neither symbols nor tables for them.

use crate::elf::{Elf, number};
use crate::model::Abi;

/// Larger files are not searched.
const MAX_LEN: u64 = 32 << 20;
/// How many addresses before an instruction are worth a try, and within what distance.
const MAX_TRIED: usize = 16;
const MAX_DISTANCE: u64 = 64 << 10;

/// The addresses of code that the file calls or points to, sorted. Some lie within functions.
pub struct Entries(Vec<u64>);

impl Entries {
    pub fn find(elf: &Elf, abi: Abi) -> Self {
        let mut found = Vec::new();
        let size = elf.loads().fold(0, |sum, segment| segment.file_size.saturating_add(sum));
        let Some(code) = elf.loads().find(|segment| segment.is_executable && size <= MAX_LEN)
        else {
            return Self(found);
        };
        let mut note = |address: u64| {
            if address.wrapping_sub(code.address) < code.file_size {
                found.push(address);
            }
        };
        for segment in elf.loads() {
            let bytes = elf.loaded(segment.address, segment.file_size).unwrap_or_default();
            let word = abi.word() as usize;
            bytes.chunks(word).filter_map(|bytes| number(bytes, 0, word)).for_each(&mut note);
            if segment.is_executable {
                abi.each_reference(&bytes, segment.address, &mut note);
            }
        }
        found.sort_unstable();
        found.dedup();
        found.shrink_to_fit();
        Self(found)
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.0[..])
    }

    /// The nearest first.
    pub fn before(&self, address: u64) -> impl Iterator<Item = u64> {
        let before = &self.0[..self.0.partition_point(|&entry| entry < address)];
        let nearest = before.iter().rev().copied().take(MAX_TRIED);
        nearest.take_while(move |entry| address - entry < MAX_DISTANCE)
    }
}
