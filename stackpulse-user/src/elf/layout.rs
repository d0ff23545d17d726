//! Segments and sections, of either width: <https://gabi.xinuos.com/elf/03-sheader.html>.

use object::elf::{self as abi, ProgramType, SectionFlags, SectionType};

use super::error::{Error, Result};
use super::number::number;
use super::source::Compression;
use crate::model::{ElfAddress, FileOffset};

#[derive(Clone, Debug)]
pub struct Segment {
    pub kind: ProgramType,
    pub is_executable: bool,
    pub is_writable: bool,
    pub offset: FileOffset,
    pub address: ElfAddress,
    pub file_size: u64,
    pub memory_size: u64,
    pub alignment: u64,
}

impl Segment {
    /// Whether the file has the byte that this segment loads at `address`.
    pub fn holds(&self, address: ElfAddress) -> bool {
        address - self.address < self.file_size
    }
}

#[derive(Clone, Debug)]
pub struct Section {
    pub name: String,
    pub index: u32,
    pub kind: SectionType,
    pub flags: SectionFlags,
    pub offset: FileOffset,
    pub address: ElfAddress,
    pub size: u64,
    pub link: u32,
    pub info: u32,
    pub entry_size: u64,
}

impl Section {
    pub fn is_code(&self) -> bool {
        self.flags.contains(abi::SHF_EXECINSTR)
    }

    pub fn holds(&self, address: ElfAddress) -> bool {
        address - self.address < self.size
    }

    pub(super) fn may_be_compressed(&self) -> bool {
        self.flags.contains(abi::SHF_COMPRESSED) || self.name.starts_with(".zdebug_")
    }

    /// How `contents` are compressed, their plain length, and where the data starts.
    pub(super) fn compression(
        &self,
        contents: &[u8],
        is_64: bool,
    ) -> Result<Option<(Compression, u64, usize)>> {
        let corrupt = Error::Corrupt("compression header");
        if let Some(rest) =
            contents.strip_prefix(b"ZLIB").filter(|_| self.name.starts_with(".zdebug_"))
        {
            return Ok(Some((
                Compression::Zlib,
                number(rest, 0, 8).ok_or(corrupt)?.swap_bytes(),
                12,
            )));
        }
        if !self.flags.contains(abi::SHF_COMPRESSED) {
            return Ok(None);
        }
        let word = if is_64 { 8 } else { 4 };
        match (number(contents, 0, 4), number(contents, word, word), contents.len() >= 3 * word) {
            (Some(1), Some(len), true) => Ok(Some((Compression::Zlib, len, 3 * word))),
            (Some(2), Some(len), true) => Ok(Some((Compression::Zstd, len, 3 * word))),
            _ => Err(corrupt),
        }
    }
}
