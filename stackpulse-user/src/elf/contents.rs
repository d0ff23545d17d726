//! What a section holds: whole, in parts, or as a stream.

use std::io::{self, BufReader, Read};
use std::ops::Range;

use super::error::{Error, Result};
use super::file::ElfFile;
use super::layout::Section;
use super::relocate;
use super::source::{decoder, inflate};

impl ElfFile {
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

    /// The length of [`Self::contents`], as far as the file is to be believed.
    pub fn plain_len(&self, section: &Section) -> u64 {
        if !section.may_be_compressed() {
            return section.size;
        }
        let header = self.read(section.offset, section.size.min(24)).unwrap_or_default();
        section.compression(&header, self.is_64).ok().flatten().map_or(section.size, |it| it.1)
    }

    /// Whether the file has the contents as they are, so that [`Self::part_of`] can read them.
    pub fn has_verbatim(&self, section: &Section) -> bool {
        !self.is_relocatable
            && !section.may_be_compressed()
            && self.source.check_range(section.offset.0, section.size).is_ok()
    }

    /// Some of a section's bytes, as the file has them.
    pub fn part_of(&self, section: &Section, range: Range<u64>) -> Result<Vec<u8>> {
        self.read(section.offset + range.start, range.end - range.start)
    }

    /// Reads a compressed section's [`Self::contents`] in little memory.
    pub fn inflating<'a>(&'a self, section: &'a Section) -> Result<impl Read + 'a> {
        self.source.check_range(section.offset.0, section.size)?;
        let header = self.read(section.offset, section.size.min(24))?;
        let found = section.compression(&header, self.is_64)?.filter(|_| !self.is_relocatable);
        let (compression, len, start) = found.ok_or(Error::Corrupt("compression header"))?;
        let packed = Packed { elf: self, section, rest: start as u64..section.size };
        let packed = BufReader::with_capacity(64 << 10, packed);
        Ok(decoder(compression, packed, section.size, Some(len))?.take(len))
    }
}

struct Packed<'a> {
    elf: &'a ElfFile,
    section: &'a Section,
    rest: Range<u64>,
}

impl Read for Packed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let next = self.rest.start..self.rest.end.min(self.rest.start + buffer.len() as u64);
        self.rest.start = next.end;
        self.elf.part_of(self.section, next).map_err(io::Error::other)?.as_slice().read(buffer)
    }
}
