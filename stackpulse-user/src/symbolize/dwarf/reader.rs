//! A short-lived view of a file's DWARF and its units.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use gimli::{AttributeValue, DebugInfoOffset, DwarfPackage, Reader as _, SectionId};
use rustc_hash::FxHashMap;

use super::bytes::Bytes;
use super::entries::Unit;
use super::sections::Sections;
use crate::elf;

const MAX_TEXT: usize = 16 << 10;
const MAX_OPEN_UNITS: usize = 32;
/// The pages of a file that stay from one unit to the next. They are cheap to read again.
const MAX_HELD: usize = 512 << 10;

/// What all units of a program share.
pub struct Files {
    pub own: Sections,
    pub supplement: Option<Sections>,
    /// The `.dwp`, once it has been looked for.
    pub package: OnceCell<Option<Sections>>,
}

impl Files {
    pub fn reader(&self) -> Reader<'_> {
        Reader::new(&self.own, self.supplement.as_ref())
    }

    fn all(&self) -> impl Iterator<Item = &Sections> {
        let package = self.package.get().and_then(Option::as_ref);
        [Some(&self.own), self.supplement.as_ref(), package].into_iter().flatten()
    }

    pub fn bytes(&self) -> usize {
        self.all().map(Sections::bytes).sum()
    }

    /// Why a read has failed since the last call.
    pub fn take_failure(&self) -> Option<elf::Error> {
        self.all().fold(None, |first, sections| first.or(sections.take_failure()))
    }

    /// Drops the pages that were read, if they are many.
    pub fn trim(&mut self) {
        self.release_above(MAX_HELD);
    }

    /// Drops all of them.
    pub fn release(&mut self) {
        self.release_above(0);
    }

    pub fn forget_all(&mut self) {
        self.all_mut().for_each(Sections::forget_all);
    }

    fn release_above(&mut self, most: usize) {
        self.all_mut().for_each(|sections| sections.release_above(most));
    }

    fn all_mut(&mut self) -> impl Iterator<Item = &mut Sections> {
        let package = self.package.get_mut().and_then(Option::as_mut);
        [Some(&mut self.own), self.supplement.as_mut(), package].into_iter().flatten()
    }
}

pub struct Reader<'a> {
    pub dwarf: gimli::Dwarf<Bytes<'a>>,
    pub sections: &'a Sections,
    pub supplement: Option<Box<Self>>,
    units: RefCell<FxHashMap<usize, Rc<Unit<'a>>>>,
}

impl<'a> Reader<'a> {
    fn new(sections: &'a Sections, supplement: Option<&'a Sections>) -> Self {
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
            let empty = Bytes::default();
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

    pub fn text(&self, unit: &Unit<'a>, value: AttributeValue<Bytes<'a>>) -> Option<String> {
        let mut bytes = self.dwarf.attr_string(unit, value).ok()?;
        bytes.truncate(bytes.len().min(MAX_TEXT)).ok()?;
        Some(bytes.to_string_lossy().ok()?.into())
    }

    pub fn unit_around(&self, entry: DebugInfoOffset) -> Option<Rc<Unit<'a>>> {
        let starts = self.sections.unit_starts();
        self.unit(*starts[..starts.partition_point(|&start| start <= entry.0)].last()?)
    }
}
