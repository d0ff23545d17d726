//! The entries of a symbol table, as the file has them: <https://gabi.xinuos.com/elf/05-symtab.html>.

use object::LittleEndian as LE;
use object::elf::{self as abi, Sym32, Sym64, SymbolBind, SymbolType};
use object::read::elf::Sym;

use super::error::{Error, Result};
use super::file::ElfFile;
use super::layout::Section;
use crate::model::{ElfAddress, FileOffset, until_nul};

const MAX_SYMBOLS: u64 = 8 << 20;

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
    pub size: u32,
    pub name: u32,
    /// For a local symbol, the name of the `STT_FILE` entry before it. 0 if there is none.
    pub file: u32,
    pub section: u16,
    pub kind: SymbolType,
    pub binding: SymbolBind,
}

impl Entry {
    pub fn covers(&self, address: ElfAddress) -> bool {
        address - self.address < self.size.into()
    }

    pub fn is_code(&self, elf: &ElfFile) -> bool {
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
    pub fn of(elf: &ElfFile, table: &Section) -> Option<Self> {
        let names = elf.sections.get(table.link as usize)?;
        Some(Self {
            offset: table.offset,
            count: table.size / entry_size(elf),
            names: names.offset,
            names_len: names.size,
        })
    }

    pub fn entries(&self, elf: &ElfFile) -> Result<Vec<Entry>> {
        self.entries_where(elf, |_| true)
    }

    /// Reads in pieces, so that only what is kept takes memory.
    pub fn entries_where(
        &self,
        elf: &ElfFile,
        mut keep: impl FnMut(&Entry) -> bool,
    ) -> Result<Vec<Entry>> {
        const STEP: u64 = 4096;
        if self.count > MAX_SYMBOLS {
            return Err(Error::TooLarge);
        }
        let (mut entries, mut file) = (Vec::new(), 0);
        for first in (0..self.count).step_by(STEP as usize) {
            for mut entry in self.read(elf, first, STEP.min(self.count - first))? {
                if entry.kind == abi::STT_FILE {
                    file = entry.name;
                } else if entry.binding == abi::STB_LOCAL {
                    entry.file = file;
                }
                if keep(&entry) {
                    entries.push(entry);
                }
            }
        }
        Ok(entries)
    }

    /// What all its entries would take.
    pub fn max_bytes(&self) -> u64 {
        self.count.min(MAX_SYMBOLS) * size_of::<Entry>() as u64
    }

    fn read(&self, elf: &ElfFile, first: u64, count: u64) -> Result<Vec<Entry>> {
        fn convert<S: Sym<Endian = LE>>(elf: &ElfFile, bytes: &[u8]) -> Vec<Entry> {
            let symbols: &[S] = object::pod::slice_from_all_bytes(bytes).unwrap_or_default();
            let entry = |symbol: &S| {
                let section = symbol.st_shndx(LE).0;
                let base = elf.sections.get(usize::from(section)).filter(|_| elf.is_relocatable);
                Entry {
                    address: base.map_or(ElfAddress(0), |base| base.address)
                        + symbol.st_value(LE).into(),
                    size: symbol.st_size(LE).into().try_into().unwrap_or(0),
                    name: symbol.st_name(LE),
                    file: 0,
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

    /// The text at `offset` among the names. `held` is all of them, or empty.
    pub fn text(&self, elf: &ElfFile, offset: u32, held: &[u8]) -> Option<String> {
        let offset = u64::from(offset);
        let text = match held.get(offset as usize..).filter(|rest| !rest.is_empty()) {
            Some(rest) => {
                String::from_utf8_lossy(until_nul(&rest[..rest.len().min(16 << 10)])).into()
            }
            None => elf.text_at(self.names + offset, self.names_len.checked_sub(offset)?)?,
        };
        (!text.is_empty()).then_some(text)
    }

    /// Without its version, as in `memcpy@GLIBC_2.2.5`.
    pub fn name(&self, elf: &ElfFile, entry: &Entry, held: &[u8]) -> Option<String> {
        let mut name = self.text(elf, entry.name, held)?;
        name.truncate(name.find('@').unwrap_or(name.len()));
        (!name.is_empty()).then_some(name)
    }

    pub fn name_by_index(&self, elf: &ElfFile, index: u32) -> Option<String> {
        self.name(elf, self.read(elf, index.into(), 1).ok()?.first()?, &[])
    }
}

fn entry_size(elf: &ElfFile) -> u64 {
    (if elf.is_64 { size_of::<Sym64<LE>>() } else { size_of::<Sym32<LE>>() }) as u64
}
