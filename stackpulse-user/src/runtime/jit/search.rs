//! Reads again the records of a perf map or a jitdump that tell of one address.

use std::fs::File;
use std::ops::{ControlFlow, Range};
use std::os::unix::fs::FileExt;

use super::blocks::{Block, Blocks};
use super::index::{Action, Code};
use super::parser::Parser;
use super::record::{Item, Record};

/// The most that is read for one address. A block counts as a page at least.
const MAX_READ: u64 = 16 << 20;

/// A record that counts may be among those that were not read.
pub struct Unknown;

/// A record, without its text.
pub struct Entry {
    /// Where it ends in the file.
    offset: u64,
    pub range: Range<u64>,
    pub time_ns: Option<u64>,
    /// See [`Block::written_ns`].
    pub written_ns: u64,
    moved_from: Option<u64>,
    code: Option<Code>,
}

impl Entry {
    pub fn new(record: Record<'_>, parser: &Parser, offset: u64, written_ns: u64) -> Self {
        let (range, time_ns) = (record.range.clone(), record.time_ns);
        let moved_from = record.vacated().map(|it| it.start);
        Self { offset, range, time_ns, written_ns, moved_from, code: parser.code(record) }
    }
}

pub struct Search<'a> {
    file: &'a File,
    parser: &'a Parser,
    blocks: &'a Blocks,
    allowance: u64,
}

impl<'a> Search<'a> {
    pub fn new(file: &'a File, parser: &'a Parser, blocks: &'a Blocks) -> Self {
        Self { file, parser, blocks, allowance: MAX_READ }
    }

    /// Shows `visit` the records of `address` that end before `offset`, the newest first.
    pub fn visit_back(
        &mut self,
        (address, offset): (u64, u64),
        visit: &mut dyn FnMut(&mut Self, Entry) -> ControlFlow<()>,
    ) -> Result<(), Unknown> {
        for block in self.blocks.candidates(address).filter(|block| block.bytes.start < offset) {
            for entry in self.entries(block, address)?.into_iter().rev() {
                if entry.offset < offset && visit(self, entry).is_break() {
                    return Ok(());
                }
            }
        }
        if self.blocks.forgotten > 0 { Err(Unknown) } else { Ok(()) }
    }

    /// What an entry puts in its range. A move brings the code that an earlier record has loaded.
    pub fn action(&mut self, mut entry: Entry) -> Action {
        let start = entry.range.start;
        while let Some(from) = entry.moved_from {
            let mut earlier = None;
            let _ = self.visit_back((from, entry.offset), &mut |_, found| {
                earlier = Some(found);
                ControlFlow::Break(())
            });
            match earlier.filter(|it| it.range.start == from) {
                Some(earlier) => entry = earlier,
                None => break,
            }
        }
        entry.code.map_or(Action::Unload, |code| Action::Load { code, start })
    }

    fn entries(&mut self, block: &Block, address: u64) -> Result<Vec<Entry>, Unknown> {
        let len = block.bytes.end - block.bytes.start;
        self.allowance = self.allowance.checked_sub(len.max(4096)).ok_or(Unknown)?;
        let mut bytes = vec![0; len as usize];
        self.file.read_exact_at(&mut bytes, block.bytes.start).map_err(|_| Unknown)?;
        let (mut parser, mut rest, mut entries) = (self.parser.resumed(), &bytes[..], Vec::new());
        while let Some(item) = parser.next(&mut rest) {
            if let Item::Record(record) = item
                && record.ranges().any(|range| range.contains(&address))
            {
                let offset = block.bytes.end - rest.len() as u64;
                entries.push(Entry::new(record, &parser, offset, block.written_ns));
            }
        }
        Ok(entries)
    }
}
