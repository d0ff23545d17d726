//! Symbol tables. Of a large one only addresses are kept, and a name is read when it is wanted.

use object::elf as abi;

use super::dynamic::Dynamic;
use super::error::{Error, Result};
use super::file::ElfFile;
use super::raw_symbols::{Entry, Place};
use super::source::check_budget;
use crate::model::{ElfAddress, until_nul};

/// Up to this size, one read of all names costs less than a few hundred of single ones.
const MAX_HELD_NAMES: u64 = 512 << 10;
/// How many symbols before the nearest one are tried, for aliases and for functions within others.
const LOOK_BACK: usize = 16;

/// `.symtab`, or else the dynamic symbol table.
pub(super) fn fullest_table(elf: &ElfFile) -> Option<Place> {
    elf.section(".symtab")
        .and_then(|table| Place::of(elf, table))
        .or_else(|| Dynamic::of(elf)?.symbols())
}

/// A function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    /// As it is in the file, mangled.
    pub name: String,
    pub address: ElfAddress,
    /// `None` for a label of assembly code, which is taken to reach to the next symbol.
    pub size: Option<u64>,
    /// For a local function, the source file that was compiled, mostly without its folder.
    pub file: Option<String>,
}

#[derive(Default)]
pub struct SymbolTable {
    place: Place,
    /// By address.
    entries: Vec<Entry>,
    names: Vec<u8>,
    /// Local functions are listed too, so no unlisted one is likely to follow a label.
    pub is_complete: bool,
    /// Why it is empty, though the file has a table.
    pub damage: Option<Error>,
}

impl SymbolTable {
    /// `None` if the file has no table.
    pub(super) fn read(elf: &ElfFile) -> Option<Self> {
        let damaged = |error| Self { damage: Some(error), ..Self::default() };
        Some(Self::read_at(elf, fullest_table(elf)?).unwrap_or_else(damaged))
    }

    fn read_at(elf: &ElfFile, place: Place) -> Result<Self> {
        check_budget(place.max_bytes())?;
        let mut entries = place.entries_where(elf, |entry| entry.is_code(elf))?;
        entries.sort_unstable_by_key(|entry| entry.address);
        entries.shrink_to_fit();
        let is_complete = elf.section(".symtab").is_some()
            && entries.iter().any(|entry| entry.binding == abi::STB_LOCAL);
        let held_len = if place.names_len <= MAX_HELD_NAMES { place.names_len } else { 0 };
        let names = elf.read(place.names, held_len)?;
        Ok(Self { place, entries, names, is_complete, damage: None })
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.entries[..]) + self.names.len()
    }

    pub fn count(&self) -> usize {
        self.entries.len()
    }

    /// The last few that start at `address` or before it, the nearest first.
    fn near(&self, address: ElfAddress) -> impl Iterator<Item = &Entry> {
        let count = self.entries.partition_point(|entry| entry.address <= address);
        self.entries[..count].iter().rev().take(LOOK_BACK)
    }

    /// Where the innermost function with a size around `address` starts. It reads no name.
    pub fn start(&self, address: ElfAddress) -> Option<ElfAddress> {
        self.near(address).find(|entry| entry.covers(address)).map(|entry| entry.address)
    }

    pub(super) fn find(&self, elf: &ElfFile, address: ElfAddress) -> Option<Symbol> {
        let near = || self.near(address);
        if let Some(start) = self.start(address) {
            return self.best(elf, near().filter(|it| it.address == start && it.covers(address)));
        }
        let in_section = |entry: &&Entry| {
            elf.sections
                .get(usize::from(entry.section))
                .is_some_and(|section| section.holds(address))
        };
        let label = near()
            .take_while(|entry| entry.size == 0)
            .filter(in_section)
            .find_map(|entry| self.best(elf, [entry]))?;
        // A sized alias that ends before `address` says where the label ends too.
        let is_bounded = near().any(|entry| entry.address == label.address && entry.size > 0);
        (!is_bounded && (self.is_complete || label.address == address)).then_some(label)
    }

    /// Shows `visit` each function's number, and up to `most` bytes from the start of its name, which
    /// a NUL ends. Names are read in pieces, so that they take no memory.
    pub fn each_name(&self, elf: &ElfFile, most: usize, mut visit: impl FnMut(u32, &[u8])) {
        const PIECE: u32 = 64 << 10;
        let mut order: Vec<(u32, u32)> = self.entries.iter().map(|it| it.name).zip(0..).collect();
        order.sort_unstable_by_key(|&(name, _)| name);
        for group in order.chunk_by(|one, other| one.0 / PIECE == other.0 / PIECE) {
            let start = u64::from(group[0].0);
            let len =
                self.place.names_len.saturating_sub(start).min(u64::from(PIECE) + most as u64);
            let piece = elf.read(self.place.names + start, len).unwrap_or_default();
            for &(name, number) in group {
                let rest = piece.get((name - group[0].0) as usize..).unwrap_or_default();
                visit(number, &rest[..rest.len().min(most)]);
            }
        }
    }

    /// The function with that number, unless it starts at `address`.
    pub fn other_than(
        &self,
        elf: &ElfFile,
        number: u32,
        address: Option<ElfAddress>,
    ) -> Option<Symbol> {
        self.best(elf, self.entries.get(number as usize).filter(|it| Some(it.address) != address))
    }

    /// The function whose whole body is a jump to `target`.
    pub fn only_jumping_to(&self, elf: &ElfFile, target: ElfAddress) -> Option<Symbol> {
        let jumps = |entry: &&Entry| {
            let code = elf.loaded(entry.address, u64::from(entry.size).min(16)).unwrap_or_default();
            let distance = match *code.strip_prefix(b"\xf3\x0f\x1e\xfa").unwrap_or(&code) {
                [0xe9, a, b, c, d] => i32::from_le_bytes([a, b, c, d]),
                [0xeb, near] => (near as i8).into(),
                _ => return false,
            };
            entry.address + u64::from(entry.size) + i64::from(distance) as u64 == target
        };
        self.best(elf, self.entries.iter().filter(jumps))
    }

    /// Of a function's aliases, the public one: `malloc` and not `__libc_malloc`.
    fn best<'a>(
        &self,
        elf: &ElfFile,
        aliases: impl IntoIterator<Item = &'a Entry>,
    ) -> Option<Symbol> {
        let named = aliases
            .into_iter()
            .filter_map(|entry| Some((self.place.name(elf, entry, &self.names)?, entry)));
        // `$x` and `$d` mark code and data on AArch64.
        let real = named
            .filter(|(name, entry)| entry.kind != abi::STT_NOTYPE || !name.starts_with(['$', '.']));
        let (name, entry) = real.min_by_key(|(name, entry)| {
            let underscores = name.len() - name.trim_start_matches('_').len();
            (
                // The prefix is kept, to tell the vDSO's function from libc's, which calls it.
                !name.starts_with("__vdso_"),
                underscores,
                entry.binding == abi::STB_LOCAL,
                entry.binding == abi::STB_WEAK,
                name.len(),
                name.clone(),
            )
        })?;
        Some(Symbol {
            name,
            address: entry.address,
            size: (entry.size > 0).then_some(entry.size.into()),
            file: (entry.file != 0)
                .then(|| self.place.text(elf, entry.file, &self.names))
                .flatten(),
        })
    }
}

impl ElfFile {
    /// Shows `visit` the name and the address of each defined symbol, and whether it is code.
    pub fn each_symbol(&self, visit: impl FnMut(&[u8], ElfAddress, bool)) {
        self.each_in(fullest_table(self), visit);
    }

    /// The same for the dynamic symbols, which may be far fewer.
    pub fn each_export(&self, mut visit: impl FnMut(&[u8], ElfAddress)) {
        let table = Dynamic::of(self).and_then(|dynamic| dynamic.symbols());
        self.each_in(table, |name, address, _| visit(name, address));
    }

    fn each_in(&self, table: Option<Place>, mut visit: impl FnMut(&[u8], ElfAddress, bool)) {
        let Some(place) = table else { return };
        let text = self.read(place.names, place.names_len.min(256 << 20)).unwrap_or_default();
        let _ = place.entries_where(self, |entry| {
            if let Some(name) = text.get(entry.name as usize..).filter(|_| entry.section != 0) {
                visit(until_nul(&name[..name.len().min(1024)]), entry.address, entry.is_code(self));
            }
            false
        });
    }

    /// The addresses of symbols of any kind, by name. It reads all names, so it is for rare use.
    pub fn addresses_of<const N: usize>(&self, names: [&str; N]) -> [Option<ElfAddress>; N] {
        let mut found = [None; N];
        self.each_symbol(|own, address, _| {
            if let Some(index) = names.iter().position(|name| name.as_bytes() == own) {
                found[index] = Some(address);
            }
        });
        found
    }
}
