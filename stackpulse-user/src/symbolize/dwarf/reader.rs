//! A short-lived view of a file's DWARF and its units.

use std::cell::RefCell;
use std::rc::Rc;

use gimli::{AttributeValue, DebugInfoOffset, DwarfPackage, SectionId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::entries::{Bytes, Unit};
use super::ranges::{MAX_RANGES, Ranges};
use super::sections::Sections;

const MAX_TEXT: usize = 16 << 10;
const MAX_OPEN_UNITS: usize = 32;

pub struct Reader<'a> {
    pub dwarf: gimli::Dwarf<Bytes<'a>>,
    pub sections: &'a Sections,
    pub supplement: Option<Box<Self>>,
    units: RefCell<FxHashMap<usize, Rc<Unit<'a>>>>,
}

impl<'a> Reader<'a> {
    pub fn new(sections: &'a Sections, supplement: Option<&'a Sections>) -> Self {
        let mut dwarf = sections.dwarf();
        if let Some(supplement) = supplement {
            dwarf.set_sup(supplement.dwarf());
        }
        let supplement = supplement.map(|sections| Box::new(Self::new(sections, None)));
        Self { dwarf, sections, supplement, units: RefCell::default() }
    }

    pub fn unit(&self, start: usize) -> Option<Rc<Unit<'a>>> {
        let mut units = self.units.borrow_mut();
        if !units.contains_key(&start) {
            if units.len() == MAX_OPEN_UNITS {
                units.clear();
            }
            units.insert(
                start,
                Rc::new(
                    self.dwarf.unit(self.dwarf.unit_header(DebugInfoOffset(start)).ok()?).ok()?,
                ),
            );
        }
        units.get(&start).cloned()
    }

    /// The full unit for `skeleton`, if the `.dwo` or `.dwp` in `sections` has it.
    pub fn split<'b>(
        &self,
        sections: &'b Sections,
        skeleton: &Unit<'b>,
    ) -> Option<(Reader<'b>, Unit<'b>)>
    where
        'a: 'b,
    {
        let id = skeleton.dwo_id?;
        let mut reader = Reader::new(sections, None);
        if sections.get(SectionId::DebugCuIndex).is_empty() {
            reader.dwarf.make_dwo(&self.dwarf);
        } else {
            let empty = Bytes::new(&[], gimli::LittleEndian);
            let package =
                DwarfPackage::load(|id| Ok::<_, gimli::Error>(sections.get(id)), empty).ok()?;
            reader.dwarf = package.find_cu(id, &self.dwarf).ok()??;
        }
        let units = reader
            .dwarf
            .units()
            .map_while(Result::ok)
            .filter_map(|header| reader.dwarf.unit(header).ok());
        let mut unit = units.into_iter().find(|unit| unit.dwo_id == Some(id))?;
        unit.copy_relocated_attributes(skeleton);
        Some((reader, unit))
    }

    /// From `.debug_aranges`, and from the units that it leaves out.
    pub fn unit_ranges(&self) -> Ranges<usize> {
        let (mut ranges, mut listed) = (Vec::new(), FxHashSet::default());
        for header in self.dwarf.debug_aranges.headers().map_while(Result::ok) {
            let start = header.debug_info_offset().0;
            listed.insert(start);
            ranges
                .extend(header.entries().map_while(Result::ok).map(|entry| (entry.range(), start)));
        }
        for &start in self.sections.unit_starts().iter().filter(|start| !listed.contains(start)) {
            let mut own = self.unit(start).and_then(|unit| self.dwarf.unit_ranges(&unit).ok());
            let own = std::iter::from_fn(|| own.as_mut()?.next().ok()?);
            ranges.extend(
                own.map(|range| (range, start)).take(MAX_RANGES.saturating_sub(ranges.len())),
            );
        }
        Ranges::new(ranges)
    }

    pub fn text(&self, unit: &Unit<'a>, value: AttributeValue<Bytes<'a>>) -> Option<String> {
        let bytes = self.dwarf.attr_string(unit, value).ok()?.slice();
        Some(String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_TEXT)]).into())
    }

    pub fn unit_around(&self, entry: DebugInfoOffset) -> Option<Rc<Unit<'a>>> {
        let starts = self.sections.unit_starts();
        self.unit(*starts[..starts.partition_point(|&start| start <= entry.0)].last()?)
    }
}
