//! The headers of an ELF file, of either width.

use object::LittleEndian as LE;
use object::elf::{self as abi, FileHeader32, FileHeader64};
use object::pod::{Pod, from_bytes, slice_from_all_bytes};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader, SectionHeader};

use super::error::{Error, Result};
use super::file::ElfFile;
use super::layout::{Section, Segment};
use super::source::Source;
use crate::model::{Abi, BuildId, ElfAddress, FileOffset, until_nul};

/// Bounds the notes of one section, and the names of all.
const MAX_TEXT: u64 = 4 << 20;
const MAX_NAME: usize = 128;

pub fn parse(source: Source) -> Result<ElfFile> {
    let head = source
        .read(0, 64)
        .map_err(|error| if source.len() < 64 { Error::NotElf } else { error })?;
    match head[..6] {
        [0x7f, b'E', b'L', b'F', 1, 1] => parse_as::<FileHeader32<LE>>(source, &head),
        [0x7f, b'E', b'L', b'F', 2, 1] => parse_as::<FileHeader64<LE>>(source, &head),
        _ => Err(Error::NotElf),
    }
}

fn table<T: Pod>(source: &Source, offset: u64, count: u16) -> Result<Vec<T>> {
    let bytes = source.read(offset, size_of::<T>() as u64 * u64::from(count))?;
    slice_from_all_bytes(&bytes).map(<[T]>::to_vec).map_err(|()| Error::Corrupt("header"))
}

fn parse_as<H: FileHeader<Endian = LE>>(source: Source, head: &[u8]) -> Result<ElfFile> {
    let (header, _) = from_bytes::<H>(head).map_err(|()| Error::NotElf)?;
    let segments =
        table::<H::ProgramHeader>(&source, header.e_phoff(LE).into(), header.e_phnum(LE))?;
    let segments = segments.iter().map(|segment| Segment {
        kind: segment.p_type(LE),
        is_executable: segment.p_flags(LE).contains(abi::PF_X),
        is_writable: segment.p_flags(LE).contains(abi::PF_W),
        offset: FileOffset(segment.p_offset(LE).into()),
        address: ElfAddress(segment.p_vaddr(LE).into()),
        file_size: segment.p_filesz(LE).into(),
        memory_size: segment.p_memsz(LE).into(),
        alignment: segment.p_align(LE).into(),
    });
    let sections = sections(&source, header);
    let mut elf = ElfFile {
        is_64: header.is_type_64(),
        is_relocatable: header.e_type(LE) == abi::ET_REL,
        abi: match (header.e_machine(LE), header.is_type_64()) {
            (abi::EM_X86_64, true) => Some(Abi::X86_64),
            (abi::EM_386, false) => Some(Abi::I386),
            (abi::EM_AARCH64, true) => Some(Abi::Aarch64),
            _ => None,
        },
        entry: ElfAddress(header.e_entry(LE).into()),
        segments: segments.collect(),
        has_lost_sections: sections.is_none() && header.e_shnum(LE) > 0,
        // A program runs without section headers, so it is unwound without them too.
        sections: sections.unwrap_or_default(),
        build_id: None,
        is_go: false,

        source,
    };
    // A JIT's object file has run-time addresses already. Only code tells it from a kernel module,
    // whose data sections may have addresses too.
    if elf.is_relocatable && !elf.sections.iter().any(|it| it.is_code() && it.address.0 != 0) {
        lay_out(&mut elf.sections);
    }
    read_notes(&mut elf);
    Ok(elf)
}

fn sections<H: FileHeader<Endian = LE>>(source: &Source, header: &H) -> Option<Vec<Section>> {
    let headers =
        table::<H::SectionHeader>(source, header.e_shoff(LE).into(), header.e_shnum(LE)).ok()?;
    let (offset, len) = headers.get(usize::from(header.e_shstrndx(LE).0))?.file_range(LE)?;
    let names = source.read(offset, len.min(MAX_TEXT)).ok()?;
    let section = |(index, section): (u32, &H::SectionHeader)| {
        let name = names.get(section.sh_name(LE) as usize..).unwrap_or_default();
        Section {
            name: String::from_utf8_lossy(until_nul(&name[..name.len().min(MAX_NAME)])).into(),
            index,
            kind: section.sh_type(LE),
            flags: section.sh_flags(LE),
            offset: FileOffset(section.sh_offset(LE).into()),
            address: ElfAddress(section.sh_addr(LE).into()),
            size: section.sh_size(LE).into(),
            link: section.sh_link(LE),
            info: section.sh_info(LE),
            entry_size: section.sh_entsize(LE).into(),
        }
    };
    Some((0..).zip(&headers).map(section).collect())
}

/// Puts the loaded sections one after another, apart, and clear of 0, which DWARF uses for dead code.
fn lay_out(sections: &mut [Section]) {
    let mut next = 0x1000_u64;
    for section in sections.iter_mut().filter(|section| section.flags.contains(abi::SHF_ALLOC)) {
        section.address = ElfAddress(next);
        next = next.wrapping_add(section.size).wrapping_add(0x100) & !0xf;
    }
}

fn read_notes(elf: &mut ElfFile) {
    let in_sections = elf.sections.iter().filter(|section| section.kind == abi::SHT_NOTE);
    let in_segments = elf
        .segments
        .iter()
        .filter(|segment| segment.kind == abi::PT_NOTE && elf.sections.is_empty());
    let places = in_sections.map(|section| (section.offset, section.size));
    for (offset, len) in
        places.chain(in_segments.map(|segment| (segment.offset, segment.file_size))).take(16)
    {
        let bytes = elf.read(offset, len.min(4096)).unwrap_or_default();
        elf.build_id = elf.build_id.take().or_else(|| build_id_in(&bytes));
        elf.is_go |= notes(&bytes).any(|note| note.name() == b"Go");
    }
    elf.is_go |= [".gopclntab", ".go.buildinfo"].iter().any(|name| elf.section(name).is_some());
}

fn notes(bytes: &[u8]) -> impl Iterator<Item = object::read::elf::Note<'_, FileHeader64<LE>>> {
    NoteIterator::new(LE, 4, bytes).into_iter().flatten().map_while(std::result::Result::ok)
}

/// The build ID among ELF notes.
pub fn build_id_in(bytes: &[u8]) -> Option<BuildId> {
    let id = notes(bytes)
        .find(|note| note.name() == b"GNU" && note.n_type(LE) == abi::NT_GNU_BUILD_ID)?
        .desc();
    (2..=64).contains(&id.len()).then(|| BuildId(id.into()))
}
