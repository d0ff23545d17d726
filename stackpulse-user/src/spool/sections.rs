//! Gathers sections into the contents of blocks.

use super::block::Block;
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
    blocks: Vec<Block>,
}

impl Sections {
    pub fn new(header: Vec<u8>) -> Self {
        Self { header, count: 0, blocks: Vec::new() }
    }

    /// Begins a block. The header is often larger than a second's samples, so most blocks only have
    /// its checksum. Copies at doubling distances let a reader start soon after damage.
    pub fn begin_block(&mut self, needs_header: bool) {
        let mut block = Block::default();
        if needs_header || self.count.is_power_of_two() || self.count.is_multiple_of(HEADER_EVERY) {
            block.plain.number(tag::HEADER);
            block.plain.bytes(&self.header);
        } else {
            block.plain.number(tag::HEADER_CHECKSUM);
            block.plain.bytes(&crc32fast::hash(&self.header).to_le_bytes());
        }
        self.blocks.push(block);
        self.count += 1;
    }

    pub fn add(&mut self, tag: u64, body: &[u8]) {
        self.add_parts(tag, &[body]);
    }

    fn add_parts(&mut self, tag: u64, parts: &[impl AsRef<[u8]>]) {
        let limit = self.header.len() + BLOCK_LEN;
        if self.blocks.last().is_none_or(|block| block.plain.len() >= limit) {
            self.begin_block(false);
        }
        if let Some(block) = self.blocks.last_mut() {
            block.plain.number(tag);
            block.plain.number(parts.iter().map(|part| part.as_ref().len() as u64).sum::<u64>());
            parts.iter().for_each(|part| block.push(part.as_ref()));
        }
    }

    pub fn add_numbers(&mut self, tag: u64, numbers: &[u64]) {
        let mut body = Vec::new();
        numbers.iter().for_each(|&number| body.number(number));
        self.add(tag, &body);
    }

    /// A section whose items are stored field by field, which compresses far better. Empty columns
    /// at its end are left out.
    pub fn add_columns(&mut self, tag: u64, head: Vec<u8>, columns: &[Vec<u8>]) {
        let used = columns.iter().rposition(|column| !column.is_empty()).map_or(0, |last| last + 1);
        let mut parts = vec![head];
        for column in &columns[..used] {
            parts.push_mut(Vec::new()).bytes(column);
        }
        self.add_parts(tag, &parts);
    }

    pub fn take_blocks(&mut self) -> Vec<Block> {
        std::mem::take(&mut self.blocks)
    }
}
