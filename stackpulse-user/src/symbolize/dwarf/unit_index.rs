//! Which unit has the code at an address.

use rustc_hash::FxHashSet;

use super::ranges::{MAX_RANGES, Ranges};
use super::reader::Files;

pub struct UnitIndex {
    /// By `.debug_aranges`.
    listed: Ranges<usize>,
    /// The units that it names.
    starts: FxHashSet<usize>,
    /// It takes a look at each of the other units, so it is made when `listed` first fails.
    others: Option<Ranges<usize>>,
}

impl UnitIndex {
    pub fn read(files: &Files) -> Self {
        let (mut ranges, mut starts) = (Vec::new(), FxHashSet::default());
        for header in files.own.dwarf().debug_aranges.headers().map_while(Result::ok) {
            let start = header.debug_info_offset().0;
            starts.insert(start);
            let entries = header.entries().map_while(Result::ok);
            let room = MAX_RANGES.saturating_sub(ranges.len());
            ranges.extend(entries.map(|entry| (entry.range(), start)).take(room));
        }
        Self { listed: Ranges::new(ranges), starts, others: None }
    }

    pub fn bytes(&self) -> usize {
        self.listed.bytes() + self.others.as_ref().map_or(0, Ranges::bytes)
    }

    pub fn forget_others(&mut self) {
        self.others = None;
    }

    /// The unit's offset.
    pub fn find(&mut self, files: &mut Files, address: u64) -> Option<usize> {
        // The linker leaves there the code that it dropped.
        if address <= 1 {
            return None;
        }
        self.listed.find(address).copied().or_else(|| {
            let read = || others(files, &self.starts);
            self.others.get_or_insert_with(read).find(address).copied()
        })
    }
}

fn others(files: &mut Files, listed: &FxHashSet<usize>) -> Ranges<usize> {
    let mut starts = files.own.unit_starts().to_vec();
    starts.retain(|start| !listed.contains(start));
    let mut ranges = Vec::new();
    for start in starts {
        files.trim();
        let reader = files.reader();
        let mut own = reader.unit(start).and_then(|unit| reader.dwarf.unit_ranges(&unit).ok());
        let own = std::iter::from_fn(|| own.as_mut()?.next().ok()?);
        let room = MAX_RANGES.saturating_sub(ranges.len());
        ranges.extend(own.map(|range| (range, start)).take(room));
    }
    Ranges::new(ranges)
}
