//! The line of a place in the bytecode. Each entry of the table starts at some place, and an index
//! counts the starts up to each: `succ_index_lookup` in
//! <https://github.com/ruby/ruby/blob/v3_4_0/iseq.c>.

use crate::elf::number;

/// For these the index has the counts themselves, nine to a word.
const FIRST_PLACES: usize = 54;
/// For the others it has blocks: the count before the block, the counts before each of its words but
/// the first, and eight words with a bit for each place.
const BLOCK_PLACES: usize = 512;
const BLOCK_LEN: usize = 80;

#[derive(Default)]
pub struct Lines {
    lines: Box<[u32]>,
    /// Empty if there is only one line.
    index: Box<[u8]>,
}

impl Lines {
    /// Each of the `entries` starts with its line.
    pub fn new(entries: &[u8], entry_len: usize, index: &[u8]) -> Self {
        // `eval` may be given any first line, also a negative one.
        let line =
            |entry: &[u8]| number(entry, 0, 4).filter(|&it| it < 1 << 31).unwrap_or(0) as u32;
        Self { lines: entries.chunks_exact(entry_len).map(line).collect(), index: index.into() }
    }

    pub fn at(&self, place: usize) -> Option<u32> {
        let count = if self.lines.len() == 1 { 1 } else { self.count(place)? };
        self.lines.get((count as usize).checked_sub(1)?).copied()
    }

    /// Of the entries that start at `place` or before.
    fn count(&self, place: usize) -> Option<u64> {
        let Some(place) = place.checked_sub(FIRST_PLACES) else {
            return Some(number(&self.index, place / 9 * 8, 8)? >> (place % 9 * 7) & 0x7f);
        };
        let block = self.index.get(FIRST_PLACES / 9 * 8 + place / BLOCK_PLACES * BLOCK_LEN..)?;
        let (word, bit) = (place % BLOCK_PLACES / 64, place % 64);
        let counts = number(block, 8, 8)?;
        let before = word.checked_sub(1).map_or(0, |word| counts >> (9 * word) & 0x1ff);
        let within = (number(block, 16 + 8 * word, 8)? << (63 - bit)).count_ones();
        Some(number(block, 0, 4)? + before + u64::from(within))
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.lines) + self.index.len()
    }
}
