//! Lines and inlined frames from DWARF.
//!
//! Only the units and the functions that samples hit are parsed, without recursion, and only what
//! lookups need is kept. Most of a large file is never looked at.

mod declaration;
mod entries;
mod functions;
mod language;
mod lines;
mod nesting;
mod paths;
mod ranges;
mod reader;
mod scope;
mod sections;

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;

pub use language::Language;
pub use scope::Scope;

use super::debug_files::as_path;
use crate::elf::{self, Elf};
use crate::model::ElfAddress;
use declaration::{Declaration, File};
use entries::Unit;
use functions::{Functions, Level};
use lines::Lines;
use paths::without_detours;
use ranges::Ranges;
use reader::Reader;
use sections::Sections;

/// Opens the files that may be the `.dwo` or `.dwp` at a path.
pub type SplitFiles<'a> = dyn Fn(&Path) -> Box<dyn Iterator<Item = Arc<Elf>> + 'a> + 'a;

pub struct Dwarf {
    sections: Sections,
    supplement: Option<Sections>,
    /// The `.dwp`, once it has been looked for.
    package: OnceCell<Option<Sections>>,
    /// The offset of each address's unit.
    units: Ranges<usize>,
    parsed: FxHashMap<usize, Parsed>,
    pub gap: Option<Gap>,
}

/// The first reason for which a sampled unit gave less than it should.
pub enum Gap {
    /// The offset of a unit that cannot be parsed.
    Corrupt(usize),
    /// The path of a `.dwo` that is gone, or of another build.
    NoSplitFile(PathBuf),
}

/// What is kept of a unit.
#[derive(Default)]
struct Parsed {
    lines: Lines,
    functions: Option<Functions>,
    /// Its `.dwo`, once it has been looked for.
    split: OnceCell<Option<Sections>>,
}

impl Dwarf {
    pub fn open(elf: &Elf, supplement: Option<&Elf>) -> elf::Result<Self> {
        let sections = Sections::read(elf, false)?;
        let supplement = supplement.map(|elf| Sections::read(elf, false)).transpose()?;
        let units = Reader::new(&sections, supplement.as_ref()).unit_ranges();
        Ok(Self {
            sections,
            supplement,
            package: OnceCell::new(),
            units,
            parsed: FxHashMap::default(),
            gap: None,
        })
    }

    /// The memory that it holds, roughly.
    pub fn bytes(&self) -> usize {
        let whole = [
            Some(&self.sections),
            self.supplement.as_ref(),
            self.package.get().and_then(Option::as_ref),
        ];
        let split = self.parsed.values().filter_map(|unit| unit.split.get()?.as_ref());
        whole.into_iter().flatten().chain(split).map(Sections::bytes).sum::<usize>()
            + self.parsed.values().map(|unit| unit.lines.bytes()).sum::<usize>()
    }

    /// For each address: the real function, then those inlined there. `program` is the file's path.
    pub fn scopes(
        &mut self,
        addresses: &[ElfAddress],
        split_files: &SplitFiles<'_>,
        program: &Path,
    ) -> Vec<Vec<Scope>> {
        let mut all: Vec<Vec<Scope>> = addresses.iter().map(|_| Vec::new()).collect();
        let wanted = addresses
            .iter()
            .enumerate()
            .filter_map(|(index, &address)| Some((*self.units.find(address.0)?, index)));
        let mut wanted: Vec<(usize, usize)> = wanted.collect();
        wanted.sort_unstable();
        let main = Reader::new(&self.sections, self.supplement.as_ref());
        for group in wanted.chunk_by(|one, other| one.0 == other.0) {
            let Some(unit) = main.unit(group[0].0) else {
                self.gap.get_or_insert(Gap::Corrupt(group[0].0));
                continue;
            };
            let Parsed { lines, functions, split } = self
                .parsed
                .entry(group[0].0)
                .or_insert_with(|| Parsed { lines: Lines::parse(&unit), ..Parsed::default() });
            let holds_unit = |sections: &Sections| main.split(sections, &unit).is_some();
            let find = |path: &Path| {
                split_files(path).filter_map(|elf| Sections::read(&elf, true).ok()).find(holds_unit)
            };
            let other = unit.dwo_id.and_then(|_| {
                let package =
                    self.package.get_or_init(|| find(&program.with_added_extension("dwp")));
                let packaged = package.as_ref().and_then(|package| main.split(package, &unit));
                packaged.or_else(|| {
                    main.split(
                        split.get_or_init(|| find(&dwo_path(&main, &unit)?)).as_ref()?,
                        &unit,
                    )
                })
            });
            if unit.dwo_id.is_some() && other.is_none() {
                self.gap.get_or_insert_with(|| {
                    Gap::NoSplitFile(dwo_path(&main, &unit).unwrap_or_default())
                });
            }
            for &(_, index) in group {
                // Each function is at the call of the next, and the last is at the address itself.
                let levels = match &other {
                    Some((reader, full)) => levels(functions, reader, full, addresses[index].0),
                    None => levels(functions, &main, &unit, addresses[index].0),
                };
                let places = levels
                    .iter()
                    .skip(1)
                    .map(|level| level.call)
                    .chain([lines.find(addresses[index].0)]);
                let places: Vec<Option<(u32, u32)>> = places.collect();
                let mut functions = levels.into_iter().map(|level| level.function);
                let scope = |place: Option<(u32, u32)>| {
                    let Declaration { name, linkage_name, file, line, is_local, language } =
                        functions.next().unwrap_or_default();
                    let own_file = file.and_then(|file| match file {
                        File::Number(number) => {
                            lines.file(&main, &unit, number).map(without_detours)
                        }
                        File::Path(path) => Some(path),
                    });
                    Scope {
                        name,
                        linkage_name,
                        own_file,
                        start_line: line,
                        is_local,
                        language,
                        file: place.and_then(|(file, _)| lines.file(&main, &unit, file)),
                        line: place.map_or(0, |(_, line)| line),
                    }
                };
                all[index] = places.into_iter().map(scope).collect();
            }
            if lines.is_damaged || functions.as_ref().is_some_and(|it| it.is_damaged) {
                self.gap.get_or_insert(Gap::Corrupt(group[0].0));
            }
        }
        all
    }
}

fn levels<'a>(
    functions: &mut Option<Functions>,
    reader: &Reader<'a>,
    unit: &Unit<'a>,
    address: u64,
) -> Vec<Level> {
    functions.get_or_insert_with(|| Functions::parse(reader, unit)).levels(reader, unit, address)
}

fn dwo_path(reader: &Reader<'_>, unit: &Unit<'_>) -> Option<PathBuf> {
    let name = reader.dwarf.attr_string(unit, unit.dwo_name().ok()??).ok()?;
    Some(as_path(unit.comp_dir.map_or(&[], |folder| folder.slice())).join(as_path(name.slice())))
}
