//! ELF files, which may be hostile.
//!
//! Files are read, never mapped: one that shrinks gives an error, not a signal. Only the headers
//! are kept; everything else is read when it is asked for, within the limits in [`source`].

mod code;
mod contents;
mod dynamic;
mod error;
mod file;
mod functions;
pub mod go;
mod headers;
mod layout;
mod number;
mod plt;
mod raw_symbols;
mod relocate;
mod source;
mod symbols;
mod usdt;
mod variables;
mod zip;

use std::fs::File;
use std::ops::Deref;
use std::sync::{LazyLock, OnceLock};

pub use code::Reference;
pub use error::{Error, Result};
pub use functions::FunctionSymbol;
pub use headers::build_id_in;
pub use layout::Section;
pub use number::{number, varint};
pub use plt::Plt;
pub use relocate::Relocation;
pub use source::{Compression, inflate, open_files};
pub use symbols::Symbol;
pub use variables::Variables;
pub use zip::Member;

use crate::model::ElfAddress;
use crate::sys::nowait::lazy;
use file::ElfFile;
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

    pub fn open_member(archive: File, member: &Member) -> Result<Self> {
        Self::new(Source::part(archive, member.bytes.clone())?)
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self> {
        Self::new(Source::Bytes(bytes))
    }

    fn new(source: Source) -> Result<Self> {
        Ok(Self { file: headers::parse(source)?, symbols: OnceLock::new(), go: OnceLock::new() })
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
