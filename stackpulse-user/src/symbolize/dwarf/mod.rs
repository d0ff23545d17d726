//! Lines and inlined frames from DWARF.
//!
//! Only the units and the functions that samples hit are read and parsed, without recursion, and only
//! what lookups need is kept. Most of a large file is never looked at.

mod bytes;
mod declaration;
mod entries;
mod functions;
mod language;
mod lines;
mod nesting;
mod pages;
mod parsed;
mod paths;
mod ranges;
mod reader;
mod scope;
mod sections;
#[cfg(test)]
mod tests;
mod unit_index;

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gimli::Reader as _;

pub use language::Language;
pub use scope::Scope;

use super::debug_files::as_path;
use super::section_cache;
use crate::elf::{self, Elf};
use crate::model::ElfAddress;
use declaration::{Declaration, File};
use entries::Unit;
use functions::{Functions, Level};
use lines::Lines;
use parsed::{Parsed, ParsedUnits};
use paths::without_detours;
use reader::{Files, Reader};
use sections::Sections;
use unit_index::UnitIndex;

/// Opens the files that may be the `.dwo` or `.dwp` at a path.
pub type SplitFiles<'a> = dyn Fn(&Path) -> Box<dyn Iterator<Item = Arc<Elf>> + 'a> + 'a;

pub struct Dwarf {
    files: Files,
    units: UnitIndex,
    parsed: ParsedUnits,
    pub gap: Option<Gap>,
}

/// The first reason for which a sampled unit gave less than it should.
pub enum Gap {
    /// The offset of a unit that cannot be parsed.
    Corrupt(usize),
    Unread(elf::Error),
    /// The path of a `.dwo` that is gone, or of another build.
    NoSplitFile(PathBuf),
}

impl Dwarf {
    pub fn open(elf: &Arc<Elf>, supplement: Option<&Arc<Elf>>) -> elf::Result<Self> {
        let open = |elf| Sections::open(elf, false, section_cache::folder().as_deref());
        let (own, supplement) = (open(elf)?, supplement.map(open).transpose()?);
        let files = Files { own, supplement, package: OnceCell::new() };
        let units = UnitIndex::read(&files);
        let mut dwarf = Self { files, units, parsed: ParsedUnits::default(), gap: None };
        dwarf.release();
        dwarf.files.take_failure().map_or(Ok(dwarf), Err)
    }

    /// The memory that it holds after [`Self::release`], roughly.
    pub fn bytes(&self) -> usize {
        self.files.bytes() + self.units.bytes() + self.parsed.bytes()
    }

    /// Drops what only serves the lookups that follow at once.
    pub fn release(&mut self) {
        self.files.release();
    }

    /// For each address: the real function, then those inlined there. `program` is the file's path.
    pub fn scopes(
        &mut self,
        addresses: &[ElfAddress],
        split_files: &SplitFiles<'_>,
        program: &Path,
    ) -> Vec<Vec<Scope>> {
        let mut all: Vec<Vec<Scope>> = addresses.iter().map(|_| Vec::new()).collect();
        let wanted = addresses.iter().enumerate().filter_map(|(index, &address)| {
            Some((self.units.find(&mut self.files, address.0)?, index))
        });
        let mut wanted: Vec<(usize, usize)> = wanted.collect();
        if self.has_failed() {
            self.units.forget_others();
        }
        wanted.sort_unstable();
        for group in wanted.chunk_by(|one, other| one.0 == other.0) {
            self.files.trim();
            let (start, mut parsed) = (group[0].0, self.parsed.take(group[0].0));
            let own: Vec<u64> = group.iter().map(|&(_, index)| addresses[index].0).collect();
            let (found, gap) = self.in_unit((start, &mut parsed), &own, split_files, program);
            if self.has_failed() {
                continue;
            }
            self.gap = self.gap.take().or(gap);
            self.parsed.keep(start, parsed, |dropped| self.files.own.forget(dropped));
            group.iter().zip(found).for_each(|(&(_, index), scopes)| all[index] = scopes);
        }
        all
    }

    /// Whether a read has failed. What was parsed from a part of the bytes is not kept, and gives no frame.
    fn has_failed(&mut self) -> bool {
        let Some(error) = self.files.take_failure() else { return false };
        self.gap.get_or_insert(Gap::Unread(error));
        self.files.forget_all();
        true
    }

    fn in_unit(
        &self,
        (start, Parsed { lines, functions, split }): (usize, &mut Parsed),
        addresses: &[u64],
        split_files: &SplitFiles<'_>,
        program: &Path,
    ) -> (Vec<Vec<Scope>>, Option<Gap>) {
        let main = self.files.reader();
        let Some(unit) = main.unit(start) else { return (Vec::new(), Some(Gap::Corrupt(start))) };
        let lines = lines.get_or_insert_with(|| Lines::parse(&unit));
        let find = |path: &Path| {
            let cache = section_cache::folder();
            let open = |elf| Sections::open(&elf, true, cache.as_deref()).ok();
            split_files(path).filter_map(open).find(|it| main.split(it, &unit).is_some())
        };
        let other = unit.dwo_id.and_then(|_| {
            let package =
                self.files.package.get_or_init(|| find(&program.with_added_extension("dwp")));
            let packaged = package.as_ref().and_then(|package| main.split(package, &unit));
            packaged.or_else(|| {
                main.split(split.get_or_init(|| find(&dwo_path(&main, &unit)?)).as_ref()?, &unit)
            })
        });
        let (reader, full) = other.as_ref().map_or((&main, &*unit), |(it, full)| (it, full));
        let functions = functions.get_or_insert_with(|| Functions::parse(reader, full));
        let scopes = |&address: &u64| {
            let levels = functions.levels(reader, full, address);
            scopes(levels, lines.find(address), |number| lines.file(&main, &unit, number))
        };
        let found = addresses.iter().map(scopes).collect();
        let gap = if unit.dwo_id.is_some() && other.is_none() {
            Some(Gap::NoSplitFile(dwo_path(&main, &unit).unwrap_or_default()))
        } else {
            (lines.is_damaged || functions.is_damaged).then_some(Gap::Corrupt(start))
        };
        (found, gap)
    }
}

/// Each function is at the call of the next, and the last is at `place`. `path` is that of a file's number.
fn scopes(
    levels: Vec<Level>,
    place: Option<(u32, u32)>,
    mut path: impl FnMut(u32) -> Option<Arc<str>>,
) -> Vec<Scope> {
    let places: Vec<_> = levels.iter().skip(1).map(|level| level.call).chain([place]).collect();
    let mut functions = levels.into_iter().map(|level| level.function);
    let scope = |place: Option<(u32, u32)>| {
        let Declaration { name, linkage_name, file, line, is_local, language } =
            functions.next().unwrap_or_default();
        let own_file = file.and_then(|file| match file {
            File::Number(number) => path(number).map(without_detours),
            File::Path(path) => Some(path),
        });
        Scope {
            name,
            linkage_name,
            own_file,
            start_line: line,
            is_local,
            language,
            file: place.and_then(|(file, _)| path(file)),
            line: place.map_or(0, |(_, line)| line),
        }
    };
    places.into_iter().map(scope).collect()
}

fn dwo_path(reader: &Reader<'_>, unit: &Unit<'_>) -> Option<PathBuf> {
    let name = reader.dwarf.attr_string(unit, unit.dwo_name().ok()??).ok()?;
    let folder = unit.comp_dir.unwrap_or_default();
    Some(as_path(&folder.to_slice().ok()?).join(as_path(&name.to_slice().ok()?)))
}
