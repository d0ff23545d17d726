//! A unit's functions, and the calls that were inlined into them.

use gimli::{Abbreviation, AttributeValue, EntriesRaw, Range, UnitOffset};
use rustc_hash::FxHashMap;

use super::bytes::Bytes;
use super::declaration::Declaration;
use super::entries::{Unit, each_entry};
use super::language::Language;
use super::ranges::{MAX_RANGES, Ranges};
use super::reader::Reader;

const MAX_DEPTH: usize = 255;

/// One range of an inlined call.
struct Inlined {
    range: Range,
    entry: UnitOffset,
    /// In the tree of entries.
    depth: isize,
    call: (u32, u32),
}

/// A function that covers an address.
pub struct Level {
    pub function: Declaration,
    /// If it is inlined: the file's number and the line of its call.
    pub call: Option<(u32, u32)>,
}

pub struct Functions {
    pub is_damaged: bool,
    language: Language,
    entries: Ranges<UnitOffset>,
    /// For the functions that were asked about, in the order of their entries.
    inlined: FxHashMap<UnitOffset, Vec<Inlined>>,
    declarations: FxHashMap<UnitOffset, Declaration>,
}

impl Functions {
    /// Keeps what comes before a fault.
    pub fn parse<'a>(reader: &Reader<'a>, unit: &Unit<'a>) -> Self {
        let mut entries = Vec::new();
        let whole = each_entry(unit, None, |raw, kind, entry, _| {
            if kind.tag() != gimli::DW_TAG_subprogram {
                return raw.skip_attributes(kind.attributes()).ok();
            }
            let (ranges, _) = extent(reader, unit, raw, kind)?;
            entries.extend(ranges.into_iter().map(|range| (range, entry)));
            (entries.len() < MAX_RANGES).then_some(())
        });
        Self {
            is_damaged: whole.is_none(),
            language: Language::of(unit),
            entries: Ranges::new(entries),
            inlined: FxHashMap::default(),
            declarations: FxHashMap::default(),
        }
    }

    /// The memory that it holds, roughly.
    pub fn bytes(&self) -> usize {
        /// With its names.
        const DECLARATION: usize = 200;
        let inlined = self.inlined.values().map(|calls| size_of_val(&calls[..]));
        self.entries.bytes() + inlined.sum::<usize>() + self.declarations.len() * DECLARATION
    }

    /// The real function first.
    pub fn levels<'a>(&mut self, reader: &Reader<'a>, unit: &Unit<'a>, address: u64) -> Vec<Level> {
        let Some(&function) = self.entries.find(address) else { return Vec::new() };
        let mut declaration = |entry: UnitOffset| {
            self.declarations
                .entry(entry)
                .or_insert_with(|| Declaration::of(reader, unit, entry, self.language))
                .clone()
        };
        let (mut levels, mut depth) =
            (vec![Level { function: declaration(function), call: None }], 0);
        for call in self
            .inlined
            .entry(function)
            .or_insert_with(|| inlined_calls(reader, unit, function))
            .iter()
        {
            if (call.range.begin..call.range.end).contains(&address)
                && call.depth > depth
                && levels.len() < MAX_DEPTH
            {
                levels.push(Level { function: declaration(call.entry), call: Some(call.call) });
                depth = call.depth;
            }
        }
        levels
    }
}

fn inlined_calls<'a>(reader: &Reader<'a>, unit: &Unit<'a>, function: UnitOffset) -> Vec<Inlined> {
    let mut calls = Vec::new();
    // The code of a nested function lies apart, so the calls within it never match an address here.
    each_entry(unit, Some(function), |raw, kind, entry, depth| {
        if kind.tag() != gimli::DW_TAG_inlined_subroutine {
            return raw.skip_attributes(kind.attributes()).ok();
        }
        let (ranges, call) = extent(reader, unit, raw, kind)?;
        calls.extend(ranges.into_iter().map(|range| Inlined { range, entry, depth, call }));
        (calls.len() < MAX_RANGES).then_some(())
    });
    calls
}

/// Reads an entry's ranges, and the place of its call.
fn extent<'a>(
    reader: &Reader<'a>,
    unit: &Unit<'a>,
    raw: &mut EntriesRaw<'_, Bytes<'a>>,
    kind: &Abbreviation,
) -> Option<(Vec<Range>, (u32, u32))> {
    let (mut ranges, mut low, mut high, mut call) = (Vec::new(), None, None, (u32::MAX, 0));
    for &specification in kind.attributes() {
        let attribute = raw.read_attribute(specification).ok()?;
        match (attribute.name(), attribute) {
            (gimli::DW_AT_low_pc, low_pc) => {
                low = reader.dwarf.attr_address(unit, low_pc.value()).ok()?
            }
            (gimli::DW_AT_high_pc, high_pc) => high = Some(high_pc.value()),
            (gimli::DW_AT_call_line, line) => call.1 = line.udata_value().unwrap_or(0) as u32,
            (gimli::DW_AT_call_file, file) => {
                call.0 = file.udata_value().unwrap_or(u64::MAX) as u32
            }
            (gimli::DW_AT_ranges, list) => {
                let list = reader.dwarf.attr_ranges(unit, list.value()).ok().flatten();
                ranges.extend(list.into_iter().flatten().map_while(Result::ok).take(1 << 16));
            }
            _ => {}
        }
    }
    if let (Some(begin), Some(high)) = (low, high) {
        let end = match high {
            AttributeValue::Udata(len) => begin.checked_add(len),
            address => reader.dwarf.attr_address(unit, address).ok()?,
        };
        ranges.extend(end.map(|end| Range { begin, end }));
    }
    Some((ranges, call))
}
