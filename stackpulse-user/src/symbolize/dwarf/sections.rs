//! The sections of one file that lookups need.

use std::cell::{OnceCell, RefCell};
use std::path::Path;
use std::sync::Arc;

use gimli::{DwoId, SectionId};
use rustc_hash::FxHashMap;

use super::bytes::Bytes;
use super::entries::Unit;
use super::nesting::Nesting;
use super::pages::{Contents, LastPage};
use crate::elf::{self, Elf};
use crate::symbolize::section_cache::MAX_PER_FILE;
use crate::sys::budget::{self, Use};

/// Bounds all sections of a file together.
const MAX_LEN: u64 = 2 << 30;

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
    contents: Vec<(SectionId, Contents)>,
    /// Where each unit starts.
    starts: OnceCell<Vec<usize>>,
    nestings: RefCell<FxHashMap<UnitKey, Arc<Nesting>>>,
}

impl Sections {
    /// `split` is for a `.dwo` or a `.dwp`, whose sections have names of their own. Compressed
    /// ones are inflated into the folder `cache`.
    pub fn open(elf: &Arc<Elf>, split: bool, cache: Option<&Path>) -> elf::Result<Self> {
        let is_package = split && elf.section(".debug_cu_index").is_some();
        let ids = NEEDED.into_iter().chain(INDEXED.into_iter().filter(|_| is_package));
        let found = ids.filter_map(|id| {
            Some((id, elf.section(if split { id.dwo_name()? } else { id.name() })?))
        });
        let found: Vec<_> = found.collect();
        if found.iter().map(|(_, it)| elf.plain_len(it)).fold(0, u64::saturating_add) > MAX_LEN {
            return Err(elf::Error::TooLarge);
        }
        let (mut sections, mut whole, mut room) = (Self::default(), Vec::new(), MAX_PER_FILE);
        for (id, section) in found {
            let inflated = if elf.has_verbatim(section) { 0 } else { elf.plain_len(section) };
            let cache = room.checked_sub(inflated).inspect(|&left| room = left).and(cache);
            // Pages keep their file open, and a program can have thousands of `.dwo` files.
            match (!split || is_package).then(|| Contents::paged(elf, section, cache)).flatten() {
                Some(contents) => sections.contents.push((id, contents)),
                None => whole.push((id, section)),
            }
        }
        let len: u64 = whole.iter().map(|(_, section)| elf.plain_len(section)).sum();
        if !budget::grants(Use::Lines, len as usize) {
            return Err(elf::Error::OverBudget);
        }
        for (id, section) in whole {
            sections.contents.push((id, Contents::Whole(elf.contents(section)?)));
        }
        Ok(sections)
    }

    /// The memory that they hold for good.
    pub fn bytes(&self) -> usize {
        self.contents.iter().map(|(_, contents)| contents.bytes().0).sum::<usize>()
            + self.nestings.borrow().values().map(|nesting| nesting.bytes()).sum::<usize>()
    }

    /// Drops the pages that were read, if they take more than `most` bytes.
    pub fn release_above(&mut self, most: usize) {
        if self.contents.iter().map(|(_, contents)| contents.bytes().1).sum::<usize>() >= most {
            self.contents.iter_mut().for_each(|(_, contents)| contents.release());
        }
    }

    /// Why a read has failed since the last call.
    pub fn take_failure(&self) -> Option<elf::Error> {
        self.contents.iter().fold(None, |first, (_, it)| first.or(it.take_failure()))
    }

    fn find(&self, id: SectionId) -> Option<&Contents> {
        self.contents.iter().find(|(own, _)| *own == id).map(|(_, contents)| contents)
    }

    pub fn get(&self, id: SectionId) -> Bytes<'_> {
        self.find(id).map(Bytes::new).unwrap_or_default()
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

    /// Drops what is kept of the unit at `start`.
    pub fn forget(&mut self, start: usize) {
        self.nestings.get_mut().remove(&(start, None));
    }

    /// Drops all that was worked out from the bytes.
    pub fn forget_all(&mut self) {
        self.nestings.get_mut().clear();
        self.starts.take();
    }

    /// gimli would hold a page for each unit, so this reads just their lengths: section 7.4 of
    /// <https://dwarfstd.org/doc/DWARF5.pdf>.
    pub fn unit_starts(&self) -> &[usize] {
        /// No unit has room for less than its header.
        const LEAST_LEN: usize = 7;
        self.starts.get_or_init(|| {
            let Some(info) = self.find(SectionId::DebugInfo) else { return Vec::new() };
            let (mut last, mut next) = (LastPage::default(), 0);
            let start = || {
                let mut head = [0; 12];
                info.peek(next, &mut head, &mut last)?;
                let (len, own) = match head {
                    [0xff, 0xff, 0xff, 0xff, long @ ..] => (u64::from_le_bytes(long) as usize, 12),
                    [a, b, c, d, ..] => (u32::from_le_bytes([a, b, c, d]) as usize, 4),
                };
                let end = len.checked_add(next + own).filter(|&end| end <= info.len())?;
                (len >= LEAST_LEN).then(|| std::mem::replace(&mut next, end))
            };
            std::iter::from_fn(start).collect()
        })
    }
}
