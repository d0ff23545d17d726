//! A unit's line table.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::entries::Unit;
use super::paths::file_path;
use super::reader::Reader;

/// As a row's file: the code before ends here.
const END: u32 = u32::MAX;
const MAX_ROWS: usize = 16 << 20;

#[derive(Clone, Copy)]
struct Row {
    address: u64,
    file: u32,
    line: u32,
}

#[derive(Default)]
pub struct Lines {
    /// Only the sequences before a fault are kept.
    pub is_damaged: bool,
    /// By address.
    rows: Vec<Row>,
    /// The paths that were asked for, by number.
    files: FxHashMap<u32, Option<Arc<str>>>,
}

impl Lines {
    pub fn parse(unit: &Unit<'_>) -> Self {
        let Some(program) = unit.line_program.clone() else { return Self::default() };
        let (mut program, mut rows, mut start) = (program.rows(), Vec::<Row>::new(), 0);
        let mut is_damaged = false;
        while let Ok(Some((_, row))) = program.next_row().inspect_err(|_| is_damaged = true)
            && rows.len() < MAX_ROWS
        {
            let file = if row.end_sequence() { END } else { row.file_index() as u32 };
            let row = Row {
                address: row.address(),
                file,
                line: row.line().map_or(0, |line| line.get() as u32),
            };
            // Of the rows for one address, the last holds.
            if rows[start..].last().is_some_and(|last| last.address == row.address) {
                rows.pop();
            }
            if rows[start..]
                .last()
                .is_none_or(|last| (last.file, last.line) != (row.file, row.line))
            {
                rows.push(row);
            }
            if file == END {
                // The linker leaves code that it dropped at address 0.
                if rows[start].address <= 1 {
                    rows.truncate(start);
                }
                start = rows.len();
            }
        }
        rows.truncate(start);
        rows.sort_by_key(|row| (row.address, row.file != END));
        rows.shrink_to_fit();
        Self { is_damaged, rows, files: FxHashMap::default() }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.rows[..])
    }

    /// The file's number, and the line.
    pub fn find(&self, address: u64) -> Option<(u32, u32)> {
        let row = self.rows[..self.rows.partition_point(|row| row.address <= address)].last()?;
        (row.file != END).then_some((row.file, row.line))
    }

    /// `unit` is the one that these lines came from.
    pub fn file<'a>(
        &mut self,
        reader: &Reader<'a>,
        unit: &Unit<'a>,
        number: u32,
    ) -> Option<Arc<str>> {
        self.files.entry(number).or_insert_with(|| file_path(reader, unit, number.into())).clone()
    }
}
