//! An open file and its headers: what every table in it is read through.

use object::elf::{self as abi, ProgramType};

use super::error::{Error, Result};
use super::layout::{Section, Segment};
use super::source::Source;
use crate::model::{Abi, BuildId, ElfAddress, FileOffset, LoadBias, RuntimeAddress, until_nul};
use crate::sys::worker::Lane;

#[expect(clippy::struct_excessive_bools, reason = "they are independent")]
pub struct ElfFile {
    pub(super) source: Source,
    pub(super) is_64: bool,
    /// A kernel module. Its sections have no addresses of their own, so we give them some.
    pub(super) is_relocatable: bool,
    /// `None` for an architecture that we do not know.
    pub abi: Option<Abi>,
    pub entry: ElfAddress,
    pub segments: Vec<Segment>,
    pub sections: Vec<Section>,
    /// Its header points to section headers that cannot be read.
    pub has_lost_sections: bool,
    pub build_id: Option<BuildId>,
    /// Whether Go's linker left its mark.
    pub is_go: bool,
}

impl ElfFile {
    /// For the jobs that read it.
    pub fn lane(&self) -> Lane {
        self.source.lane()
    }

    /// Whether the file was written since it was opened.
    pub fn has_changed(&self) -> bool {
        self.source.has_changed()
    }

    /// Whether the file has no name left. A memfd never had one.
    pub fn is_deleted(&self) -> bool {
        self.source.is_deleted()
    }

    /// A text that no other file has, and that changes with this one. `None` if it is in memory.
    pub fn identity(&self) -> Option<String> {
        self.source.identity()
    }

    /// The checksum that `.gnu_debuglink` uses.
    pub fn crc32(&self) -> Result<u32> {
        self.source.crc32()
    }

    /// The section of that name, if the file holds its contents.
    pub fn section(&self, name: &str) -> Option<&Section> {
        let old_style = name.strip_prefix(".debug_");
        self.sections
            .iter()
            .filter(|section| section.kind != abi::SHT_NOBITS && section.size > 0)
            .find(|section| {
                section.name == name
                    || (old_style.is_some() && section.name.strip_prefix(".zdebug_") == old_style)
            })
    }

    pub fn segment(&self, kind: ProgramType) -> Option<&Segment> {
        self.segments.iter().find(|segment| segment.kind == kind)
    }

    pub fn loads(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(|segment| segment.kind == abi::PT_LOAD)
    }

    /// Up to `len` bytes that are loaded at `address`: fewer where their segment ends.
    pub fn loaded(&self, address: ElfAddress, len: u64) -> Result<Vec<u8>> {
        let (offset, most) = self.place_of(address).ok_or(Error::Corrupt("layout"))?;
        self.read(offset, len.min(most))
    }

    /// The offset in the file of what is loaded at `address`, and how far its segment goes on.
    pub fn place_of(&self, address: ElfAddress) -> Option<(FileOffset, u64)> {
        let segment = self.loads().find(|segment| segment.holds(address))?;
        let skip = address - segment.address;
        Some((segment.offset + skip, segment.file_size - skip))
    }

    /// The file's bias, given that `len` bytes from `offset` are mapped as code at `start`.
    ///
    /// Segments can share a page of the file at different addresses, so only an executable one that
    /// overlaps the mapping tells.
    pub fn bias(&self, start: RuntimeAddress, offset: FileOffset, len: u64) -> Option<LoadBias> {
        let code = self.mapped(start, offset, len).filter(|(segment, ..)| segment.is_executable);
        code.max_by_key(|&(_, overlap, _)| overlap).map(|(.., bias)| bias)
    }

    /// What its bias may be, if that mapping need not be code.
    pub fn biases(
        &self,
        start: RuntimeAddress,
        offset: FileOffset,
        len: u64,
    ) -> impl Iterator<Item = LoadBias> {
        self.mapped(start, offset, len).map(|(.., bias)| bias)
    }

    /// Each segment that the mapping overlaps, by how much, and the bias if it was mapped for that.
    fn mapped(
        &self,
        start: RuntimeAddress,
        offset: FileOffset,
        len: u64,
    ) -> impl Iterator<Item = (&Segment, u64, LoadBias)> {
        let offset = offset - self.source.start();
        self.loads().filter_map(move |segment| {
            let end = segment.offset.0.saturating_add(segment.file_size);
            let end = end.min(offset.0.saturating_add(len));
            let overlap = end.saturating_sub(segment.offset.max(offset).0);
            let bias = LoadBias::between(segment.address, start + (segment.offset - offset));
            (overlap > 0).then_some((segment, overlap, bias))
        })
    }

    pub(super) fn read(&self, offset: FileOffset, len: u64) -> Result<Vec<u8>> {
        self.source.read(offset.0, len)
    }

    /// The text that starts at a file offset and ends with a NUL.
    pub(super) fn text_at(&self, offset: FileOffset, limit: u64) -> Option<String> {
        let read = |most: u64| self.read(offset, limit.min(most)).ok();
        let bytes = read(256).filter(|bytes| bytes.contains(&0)).or_else(|| read(16 << 10))?;
        Some(String::from_utf8_lossy(until_nul(&bytes)).into())
    }

    pub(super) fn word(&self) -> usize {
        if self.is_64 { 8 } else { 4 }
    }
}
