//! Go's own descriptions of its types. The collector needs them, so stripping leaves them in place,
//! and they have the name and the offset of each field in whichever version built the file.
//!
//! The layouts are those of `StructType`, `StructField` and `Name` in
//! <https://github.com/golang/go/blob/go1.24.0/src/internal/abi/type.go>, for 64 bits.

use std::cell::LazyCell;

use object::elf as abi;

use crate::elf::dynamic::Dynamic;
use crate::elf::file::ElfFile;
use crate::elf::number::number;
use crate::elf::relocate::Relocation;
use crate::model::ElfAddress;

const KIND: u64 = 23;
const KIND_MASK: u8 = 31;
const STRUCT: u8 = 25;
/// The slice of a structure's fields. Each has a name, a type and an offset.
const FIELDS: u64 = 56;
const MAX_FIELDS: u64 = 256;
/// Longer names are cut.
const MAX_NAME: u64 = 64;

pub struct Field {
    pub name: String,
    /// Of its own description.
    pub kind: ElfAddress,
    pub offset: u64,
}

/// Reads a file's constant data, as it is when the program is loaded with no bias.
pub struct Constants<'a> {
    elf: &'a ElfFile,
    /// In the order of their places.
    relocations: LazyCell<Vec<Relocation>, Box<dyn FnOnce() -> Vec<Relocation> + 'a>>,
}

impl<'a> Constants<'a> {
    pub fn of(elf: &'a ElfFile) -> Self {
        let read = move || {
            let relative = [abi::R_X86_64_RELATIVE.0, abi::R_AARCH64_RELATIVE.0];
            let mut all = Dynamic::of(elf).map(|it| it.relocations(false)).unwrap_or_default();
            all.retain(|relocation| relative.contains(&relocation.kind));
            all.sort_unstable_by_key(|relocation| relocation.offset);
            all
        };
        Self { elf, relocations: LazyCell::new(Box::new(read)) }
    }

    fn word(&self, address: ElfAddress) -> Option<u64> {
        number(&self.elf.loaded(address, 8).ok()?, 0, 8)
    }

    /// Some linkers leave a pointer's value to its relocation alone.
    fn pointer(&self, address: ElfAddress) -> Option<ElfAddress> {
        let relocated = || {
            let index = self.relocations.binary_search_by_key(&address.0, |it| it.offset).ok()?;
            Some(self.relocations[index].addend)
        };
        self.word(address).filter(|&word| word != 0).or_else(relocated).map(ElfAddress)
    }

    /// The `string` at `address`, unless it has more than `max_len` bytes.
    pub fn string(&self, address: ElfAddress, max_len: u64) -> Option<String> {
        match self.word(address + 8).filter(|&len| len <= max_len)? {
            0 => Some(String::new()),
            len => String::from_utf8(self.elf.loaded(self.pointer(address)?, len).ok()?).ok(),
        }
    }

    /// `None` unless a structure is described at `address`.
    pub fn fields(&self, address: ElfAddress) -> Option<Vec<Field>> {
        let kind = *self.elf.loaded(address + KIND, 1).ok()?.first()?;
        let count = self.word(address + FIELDS + 8)?;
        if kind & KIND_MASK != STRUCT || count > MAX_FIELDS {
            return None;
        }
        let first = self.pointer(address + FIELDS)?;
        let field = |index: u64| {
            let field = first + 24 * index;
            // A byte of flags, the length, and the text.
            let name = self.elf.loaded(self.pointer(field)?, 2 + MAX_NAME).ok()?;
            let name = name.get(2..)?.iter().take((*name.get(1)?).into());
            Some(Field {
                name: name.copied().map(char::from).collect(),
                kind: self.pointer(field + 8)?,
                offset: self.word(field + 16)?,
            })
        };
        let mut fields: Vec<Field> = (0..count).map(field).collect::<Option<_>>()?;
        // Go 1.18 keeps a flag in the lowest bit, so its second field seems twice as far in as the
        // first is long.
        if let [first, second, ..] = &fields[..]
            && self.word(first.kind).is_some_and(|size| size >= 8 && second.offset / 2 == size)
        {
            fields.iter_mut().for_each(|field| field.offset /= 2);
        }
        Some(fields)
    }
}
