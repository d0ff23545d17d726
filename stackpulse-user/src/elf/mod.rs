//! ELF files, which may be hostile.
//!
//! Files are read, never mapped: one that shrinks gives an error, not a signal. Only the headers
//! are kept; everything else is read when it is asked for, within the limits in [`source`].

mod dynamic;
mod error;
mod file;
pub mod go;
mod headers;
mod layout;
mod number;
mod plt;
mod raw_symbols;
mod relocate;
mod source;
mod symbols;

use std::fs::File;
use std::ops::Deref;
use std::sync::{LazyLock, OnceLock};

pub use error::{Error, Result};
pub use headers::build_id_in;
pub use number::number;
pub use plt::Plt;
pub use source::{Compression, inflate};
pub use symbols::Symbol;

use crate::model::ElfAddress;
use crate::sys::nowait::lazy;
use file::ElfFile;
use layout::Section;
use source::Source;
use symbols::SymbolTable;

/// An [`ElfFile`], with the tables that were read from it.
pub struct Elf {
    file: ElfFile,
    symbols: OnceLock<SymbolTable>,
    go: OnceLock<Option<go::Table>>,
}

impl Elf {
    pub fn open(file: File) -> Result<Self> {
        Self::new(Source::file(file)?)
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self> {
        Self::new(Source::Bytes(bytes))
    }

    fn new(source: Source) -> Result<Self> {
        Ok(Self { file: headers::parse(source)?, symbols: OnceLock::new(), go: OnceLock::new() })
    }

    /// A section's contents, decompressed and relocated.
    pub fn contents(&self, section: &Section) -> Result<Vec<u8>> {
        let mut bytes = self.read(section.offset, section.size)?;
        if let Some((compression, len, start)) = section.compression(&bytes, self.is_64)? {
            bytes = inflate(compression, &bytes[start..], Some(len))?;
        }
        if self.is_relocatable {
            relocate::apply(self, section, &mut bytes)?;
        }
        Ok(bytes)
    }

    pub fn named_contents(&self, name: &str) -> Option<Vec<u8>> {
        self.contents(self.section(name)?).ok()
    }

    /// The functions of `.symtab`, or else of the dynamic symbol table.
    pub fn symbols(&self) -> &SymbolTable {
        static NONE: LazyLock<SymbolTable> = LazyLock::new(SymbolTable::default);
        lazy(&self.symbols, || SymbolTable::read(self).unwrap_or_default()).unwrap_or(&NONE)
    }

    /// The function at `address`.
    pub fn symbol(&self, address: ElfAddress) -> Option<Symbol> {
        self.symbols().find(self, address)
    }

    pub fn go(&self) -> Option<&go::Table> {
        self.is_go.then(|| lazy(&self.go, || go::Table::read(self)))??.as_ref()
    }
}

impl Deref for Elf {
    type Target = ElfFile;

    fn deref(&self) -> &ElfFile {
        &self.file
    }
}
