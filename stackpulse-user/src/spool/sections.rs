//! Gathers sections into the contents of blocks.

use super::layout::tag;
use super::varint::Put;

/// A block is closed once it is this long. With one more section it stays below the format's limit.
const BLOCK_LEN: usize = 1 << 20;
/// The header is repeated at least once in so many blocks.
const HEADER_EVERY: u64 = 64;

pub struct Sections {
    header: Vec<u8>,
    /// How many blocks were begun.
    count: u64,
    blocks: Vec<Vec<u8>>,
}

impl Sections {
    pub fn new(header: Vec<u8>) -> Self {
        Self { header, count: 0, blocks: Vec::new() }
    }

    /// Begins a block. The header is often larger than a second's samples, so most blocks only have
    /// its checksum. Copies at doubling distances let a reader start soon after damage.
    pub fn begin_block(&mut self, needs_header: bool) {
        let mut block = Vec::new();
        if needs_header || self.count.is_power_of_two() || self.count.is_multiple_of(HEADER_EVERY) {
            block.number(tag::HEADER);
            block.bytes(&self.header);
        } else {
            block.number(tag::HEADER_CHECKSUM);
            block.bytes(&crc32fast::hash(&self.header).to_le_bytes());
        }
        self.blocks.push(block);
        self.count += 1;
    }

    pub fn add(&mut self, tag: u64, body: &[u8]) {
        if self.blocks.last().is_none_or(|block| block.len() >= self.header.len() + BLOCK_LEN) {
            self.begin_block(false);
        }
        if let Some(block) = self.blocks.last_mut() {
            block.number(tag);
            block.bytes(body);
        }
    }

    pub fn add_numbers(&mut self, tag: u64, numbers: &[u64]) {
        let mut body = Vec::new();
        numbers.iter().for_each(|&number| body.number(number));
        self.add(tag, &body);
    }

    /// A section whose items are stored field by field, which compresses far better. Empty columns
    /// at its end are left out.
    pub fn add_columns(&mut self, tag: u64, mut body: Vec<u8>, columns: &[Vec<u8>]) {
        let used = columns.iter().rposition(|column| !column.is_empty()).map_or(0, |last| last + 1);
        columns[..used].iter().for_each(|column| body.bytes(column));
        self.add(tag, &body);
    }

    pub fn take_blocks(&mut self) -> Vec<Vec<u8>> {
        std::mem::take(&mut self.blocks)
    }
}
