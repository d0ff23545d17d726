//! Symbol tables. Of a large one only addresses are kept, and a name is read when it is wanted.

use object::LittleEndian as LE;
use object::elf::{self as abi, Sym32, Sym64, SymbolBind, SymbolType};
use object::read::elf::Sym;

use super::dynamic::Dynamic;
use super::{Elf, Error, Result, Section};
use crate::model::{ElfAddress, FileOffset, until_nul};

const MAX_SYMBOLS: u64 = 8 << 20;
/// Up to this size, one read of all names costs less than a few hundred of single ones.
const MAX_HELD_NAMES: u64 = 512 << 10;
/// How many symbols before the nearest one are tried, for aliases and for functions within others.
const LOOK_BACK: usize = 16;

/// Where a table and its names are in the file.
#[derive(Clone, Copy, Default)]
pub struct Place {
    pub offset: FileOffset,
    pub count: u64,
    pub names: FileOffset,
    pub names_len: u64,
}

#[derive(Clone, Copy)]
pub struct Entry {
    pub address: ElfAddress,
    size: u32,
    name: u32,
    section: u16,
    kind: SymbolType,
    binding: SymbolBind,
}

impl Entry {
    fn covers(&self, address: ElfAddress) -> bool {
        address - self.address < self.size.into()
    }

    fn is_code(&self, elf: &Elf) -> bool {
        match self.kind {
            _ if self.section == 0 || self.name == 0 => false,
            abi::STT_FUNC | abi::STT_GNU_IFUNC => true,
            abi::STT_NOTYPE => {
                elf.sections.get(usize::from(self.section)).is_some_and(Section::is_code)
            }
            _ => false,
        }
    }
}

impl Place {
    fn fullest(elf: &Elf) -> Option<Self> {
        elf.section(".symtab")
            .and_then(|table| Self::of(elf, table))
            .or_else(|| Dynamic::of(elf)?.symbols())
    }

    pub fn of(elf: &Elf, table: &Section) -> Option<Self> {
        let names = elf.sections.get(table.link as usize)?;
        Some(Self {
            offset: table.offset,
            count: table.size / entry_size(elf),
            names: names.offset,
            names_len: names.size,
        })
    }

    pub fn entries(&self, elf: &Elf) -> Result<Vec<Entry>> {
        self.entries_where(elf, |_| true)
    }

    /// Reads in pieces, so that only what is kept takes memory.
    fn entries_where(&self, elf: &Elf, mut keep: impl FnMut(&Entry) -> bool) -> Result<Vec<Entry>> {
        const STEP: u64 = 4096;
        if self.count > MAX_SYMBOLS {
            return Err(Error::TooLarge);
        }
        let mut entries = Vec::new();
        for first in (0..self.count).step_by(STEP as usize) {
            entries.extend(
                self.read(elf, first, STEP.min(self.count - first))?.into_iter().filter(&mut keep),
            );
        }
        Ok(entries)
    }

    fn read(&self, elf: &Elf, first: u64, count: u64) -> Result<Vec<Entry>> {
        fn convert<S: Sym<Endian = LE>>(elf: &Elf, bytes: &[u8]) -> Vec<Entry> {
            let symbols: &[S] = object::pod::slice_from_all_bytes(bytes).unwrap_or_default();
            let entry = |symbol: &S| {
                let section = symbol.st_shndx(LE).0;
                let base = elf.sections.get(usize::from(section)).filter(|_| elf.is_relocatable);
                Entry {
                    address: base.map_or(ElfAddress(0), |base| base.address)
                        + symbol.st_value(LE).into(),
                    size: symbol.st_size(LE).into().try_into().unwrap_or(0),
                    name: symbol.st_name(LE),
                    section,
                    kind: symbol.st_type(),
                    binding: symbol.st_bind(),
                }
            };
            symbols.iter().map(entry).collect()
        }
        let bytes = elf.read(self.offset + first * entry_size(elf), count * entry_size(elf))?;
        Ok(if elf.is_64 {
            convert::<Sym64<LE>>(elf, &bytes)
        } else {
            convert::<Sym32<LE>>(elf, &bytes)
        })
    }

    /// Without its version, as in `memcpy@GLIBC_2.2.5`. `held` is all of the names, or empty.
    fn name(&self, elf: &Elf, entry: &Entry, held: &[u8]) -> Option<String> {
        let offset = u64::from(entry.name);
        let mut name = match held.get(offset as usize..).filter(|rest| !rest.is_empty()) {
            Some(rest) => {
                String::from_utf8_lossy(until_nul(&rest[..rest.len().min(16 << 10)])).into()
            }
            None => elf.text_at(self.names + offset, self.names_len.checked_sub(offset)?)?,
        };
        name.truncate(name.find('@').unwrap_or(name.len()));
        (!name.is_empty()).then_some(name)
    }

    pub fn name_by_index(&self, elf: &Elf, index: u32) -> Option<String> {
        self.name(elf, self.read(elf, index.into(), 1).ok()?.first()?, &[])
    }
}

fn entry_size(elf: &Elf) -> u64 {
    (if elf.is_64 { size_of::<Sym64<LE>>() } else { size_of::<Sym32<LE>>() }) as u64
}

/// A function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    /// As it is in the file, mangled.
    pub name: String,
    pub address: ElfAddress,
    /// `None` for a label of assembly code, which is taken to reach to the next symbol.
    pub size: Option<u64>,
}

#[derive(Default)]
pub struct SymbolTable {
    place: Place,
    /// By address.
    entries: Vec<Entry>,
    names: Vec<u8>,
    /// Local functions are listed too, so no unlisted one is likely to follow a label.
    pub is_complete: bool,
}

impl SymbolTable {
    pub(super) fn read(elf: &Elf) -> Option<Self> {
        let place = Place::fullest(elf)?;
        let mut entries = place.entries_where(elf, |entry| entry.is_code(elf)).ok()?;
        entries.sort_unstable_by_key(|entry| entry.address);
        entries.shrink_to_fit();
        let is_complete = elf.section(".symtab").is_some()
            && entries.iter().any(|entry| entry.binding == abi::STB_LOCAL);
        let held_len = if place.names_len <= MAX_HELD_NAMES { place.names_len } else { 0 };
        let names = elf.read(place.names, held_len).unwrap_or_default();
        Some(Self { place, entries, names, is_complete })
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

    pub(super) fn find(&self, elf: &Elf, address: ElfAddress) -> Option<Symbol> {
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

    /// Of a function's aliases, the one that its users know.
    fn best<'a>(&self, elf: &Elf, aliases: impl IntoIterator<Item = &'a Entry>) -> Option<Symbol> {
        let named = aliases
            .into_iter()
            .filter_map(|entry| Some((self.place.name(elf, entry, &self.names)?, entry)));
        // `$x` and `$d` mark code and data on AArch64.
        let real = named
            .filter(|(name, entry)| entry.kind != abi::STT_NOTYPE || !name.starts_with(['$', '.']));
        let (name, entry) = real.min_by_key(|(name, entry)| {
            let underscores = name.len() - name.trim_start_matches('_').len();
            (
                // Or libc's function and the vDSO's, which it calls, would look the same.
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
        })
    }
}

impl Elf {
    /// The function whose whole body is a jump to `target`.
    pub fn only_jumping_to(&self, target: ElfAddress) -> Option<Symbol> {
        let jumps = |entry: &&Entry| {
            let code =
                self.loaded(entry.address, u64::from(entry.size).min(16)).unwrap_or_default();
            let distance = match *code.strip_prefix(b"\xf3\x0f\x1e\xfa").unwrap_or(&code) {
                [0xe9, a, b, c, d] => i32::from_le_bytes([a, b, c, d]),
                [0xeb, near] => (near as i8).into(),
                _ => return false,
            };
            entry.address + u64::from(entry.size) + i64::from(distance) as u64 == target
        };
        self.symbols().best(self, self.symbols().entries.iter().filter(jumps))
    }

    /// Shows `visit` the name and the address of each defined symbol, and whether it is code.
    pub fn each_symbol(&self, mut visit: impl FnMut(&[u8], ElfAddress, bool)) {
        let Some(place) = Place::fullest(self) else { return };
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
