//! The sections of one file that lookups need, in memory.

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;

use gimli::{DwoId, LittleEndian, SectionId};
use rustc_hash::FxHashMap;

use super::entries::{Bytes, Unit};
use super::nesting::Nesting;
use crate::elf::{self, Elf};

/// Bounds all sections of a file together.
const MAX_LEN: usize = 2 << 30;

const NEEDED: [SectionId; 11] = [
    SectionId::DebugInfo,
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugAranges,
    SectionId::DebugCuIndex,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
];

/// A package's index gives each unit a range of these too, which gimli checks.
const INDEXED: [SectionId; 4] =
    [SectionId::DebugLoc, SectionId::DebugLocLists, SectionId::DebugMacinfo, SectionId::DebugMacro];

/// A unit's offset, and its id: in a package each is at 0.
type UnitKey = (usize, Option<DwoId>);

#[derive(Default)]
pub struct Sections {
    contents: Vec<(SectionId, Vec<u8>)>,
    /// Where each unit starts.
    starts: OnceCell<Vec<usize>>,
    nestings: RefCell<FxHashMap<UnitKey, Arc<Nesting>>>,
}

impl Sections {
    /// `split` is for a `.dwo` or a `.dwp`, whose sections have names of their own.
    pub fn read(elf: &Elf, split: bool) -> elf::Result<Self> {
        let mut sections = Self::default();
        let is_package = split && elf.section(".debug_cu_index").is_some();
        for id in NEEDED.into_iter().chain(INDEXED.into_iter().filter(|_| is_package)) {
            if let Some(section) = if split { id.dwo_name() } else { Some(id.name()) }
                .and_then(|name| elf.section(name))
            {
                sections.contents.push((id, elf.contents(section)?));
            }
            if sections.bytes() > MAX_LEN {
                return Err(elf::Error::TooLarge);
            }
        }
        Ok(sections)
    }

    pub fn bytes(&self) -> usize {
        self.contents.iter().map(|(_, bytes)| bytes.len()).sum::<usize>()
            + self.nestings.borrow().values().map(|nesting| nesting.bytes()).sum::<usize>()
    }

    pub fn get(&self, id: SectionId) -> Bytes<'_> {
        Bytes::new(
            self.contents.iter().find(|(own, _)| *own == id).map_or(&[], |(_, bytes)| bytes),
            LittleEndian,
        )
    }

    pub fn dwarf(&self) -> gimli::Dwarf<Bytes<'_>> {
        let Ok(dwarf) = gimli::Dwarf::load(|id| Ok::<_, std::convert::Infallible>(self.get(id)));
        dwarf
    }

    /// Of one of their units. It takes a pass over the whole unit, and so is kept.
    pub fn nesting(&self, unit: &Unit<'_>) -> Arc<Nesting> {
        let (mut all, key) = (self.nestings.borrow_mut(), (unit.header.offset().0, unit.dwo_id));
        all.entry(key).or_insert_with(|| Arc::new(Nesting::parse(unit))).clone()
    }

    pub fn unit_starts(&self) -> &[usize] {
        self.starts.get_or_init(|| {
            self.dwarf().units().map_while(Result::ok).map(|header| header.offset().0).collect()
        })
    }
}
