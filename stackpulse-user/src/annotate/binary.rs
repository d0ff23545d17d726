//! A file with code: where its functions are, and what its addresses are called.

use std::ops::Range;
use std::sync::Arc;

use crate::elf::Elf;
use crate::model::{ElfAddress, FrameId, Symbol};
use crate::profile::Location;
use crate::symbolize::{CodeFile, DebugFiles, FileNames, Query};
use crate::unwind::Table;

/// What is shown after the last sample in code whose end nothing tells.
const UNBOUNDED_LEN: u64 = 64;

pub struct Binary {
    pub elf: Arc<Elf>,
    file: CodeFile,
    names: FileNames,
    debug_files: Arc<DebugFiles>,
    table: Option<Table>,
    /// What a kernel image's offsets may count from. Empty for any other file.
    origins: Vec<ElfAddress>,
}

impl Binary {
    /// `None` if `file` has no ELF file.
    pub fn open(file: CodeFile, is_kernel: bool, debug_files: Arc<DebugFiles>) -> Option<Self> {
        let (elf, mut notes) = (file.elf.clone()?, Vec::new());
        let names = FileNames::open(&file, &debug_files, true, &mut notes);
        notes.iter().for_each(|note| log::warn!("{note}"));
        let mut origins = Vec::new();
        if is_kernel {
            // A recording counts from `_stext`, a perf.data from either, and a module from its base.
            origins.extend(elf.addresses_of(["_stext", "_text"]).into_iter().flatten());
            origins.push(elf.section(".text").map(|it| it.address).unwrap_or_default());
        }
        Some(Self { table: Table::new(elf.clone()), elf, file, names, debug_files, origins })
    }

    /// Where a frame of the function `name` is in the file.
    pub fn address_of(&self, location: &Location, name: &str) -> Option<ElfAddress> {
        let offset =
            location.offset.and_then(|it| u64::from(it).checked_sub(location.is_return.into()));
        let Some(offset) = offset.filter(|_| !self.origins.is_empty()) else {
            return Some(self.origins.first().copied().unwrap_or_default() + location.address);
        };
        let fits = |address: &ElfAddress| {
            self.elf.symbol(*address).is_some_and(|it| it.address + offset == *address)
        };
        if self.elf.section(".modinfo").is_some() {
            // The kernel places a module's sections as it likes, so the name comes first.
            let mut named = Vec::new();
            self.elf.each_symbol(|own, start, is_code| {
                let is_copy = own.split(|&byte| byte == b'.').next() == Some(name.as_bytes());
                named.extend((is_code && is_copy).then_some(start + offset).filter(fits));
            });
            if let [only] = named[..] {
                return Some(only);
            }
        }
        self.origins.iter().map(|&origin| origin + location.address).find(fits)
    }

    /// The function around `address`. If nothing tells its bounds, only what follows a sampled
    /// instruction can be decoded for sure.
    pub fn function(&mut self, address: ElfAddress, is_leaf: bool) -> Option<Range<ElfAddress>> {
        let symbol = self.names.symbol_at(&self.file, address);
        let sized = symbol.as_ref().and_then(|it| Some(it.address..it.address + it.size?));
        let in_go = || self.elf.go()?.function(address).map(|it| it.entry..it.end);
        let unbounded = || {
            let start = symbol.as_ref().map(|it| it.address).or(is_leaf.then_some(address))?;
            Some(start..address + UNBOUNDED_LEN)
        };
        (sized.or_else(in_go)).or_else(|| self.table.as_ref()?.function(address)).or_else(unbounded)
    }

    /// For each address its function, and then those that are inlined there.
    pub fn symbols(&mut self, addresses: impl Iterator<Item = ElfAddress>) -> Vec<Vec<Symbol>> {
        let query = |(index, address)| Query {
            frame: FrameId(index),
            address,
            is_return: false,
            function: None,
        };
        let queries: Vec<Query> = (0..).zip(addresses).map(query).collect();
        let mut symbols = vec![Vec::new(); queries.len()];
        for naming in self.names.name(&self.file, &self.debug_files, &queries) {
            symbols[naming.frame.index()] = naming.symbols;
        }
        symbols
    }

    /// `name` or `name+0x10`, for the target of a call or a jump.
    pub fn label(&mut self, address: ElfAddress) -> Option<String> {
        let in_go = self.elf.go().and_then(|table| table.function(address));
        let (name, start) = match in_go {
            Some(function) => (String::from_utf8_lossy(function.name()).into(), function.entry),
            None => self.names.symbol_at(&self.file, address).map(|it| (it.name, it.address))?,
        };
        Some(if start == address { name } else { format!("{name}+{:#x}", address - start) })
    }
}
