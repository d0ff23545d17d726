//! Reads the few kinds of objects that lead to a thread's name, or to a task. The process runs on meanwhile, so
//! any of them may be half changed or freed.
//!
//! Dictionaries are as in `Include/internal/pycore_dict.h`, and the places of an instance's
//! attributes as in `Objects/object_layout.md`.

use std::sync::Arc;

use super::build::Build;
use super::code;
use crate::runtime::interpreter::Text;
use crate::runtime::memory::Memory;

/// Far above the modules or the threads of any program.
const MAX_ENTRIES: u64 = 1 << 17;
/// In characters. Longer strings are cut.
const MAX_STRING: u64 = 256;
/// `Py_TPFLAGS_MANAGED_DICT`: the attributes are found through words before the instance.
const MANAGED_DICT: u64 = 1 << 4;
/// `Py_TPFLAGS_INLINE_VALUES`: their values follow the instance.
const INLINE_VALUES: u64 = 1 << 2;

pub struct Objects<'a> {
    pub memory: Memory<'a>,
    pub build: &'a Build,
}

/// The keys of a dictionary, and its values unless the keys hold those.
#[derive(Clone, Copy)]
pub struct Table {
    keys: u64,
    values: u64,
}

impl Objects<'_> {
    /// The word at `offset` in a structure.
    pub fn word(&self, address: u64, offset: impl Into<i64>) -> Option<u64> {
        self.memory.u64(address.wrapping_add_signed(offset.into()))
    }

    /// The same, unless it is null.
    pub fn pointer(&self, address: u64, offset: impl Into<i64>) -> Option<u64> {
        self.word(address, offset).filter(|&pointer| pointer != 0)
    }

    pub fn dictionary(&self, dictionary: u64) -> Option<Table> {
        let keys = self.pointer(dictionary, self.build.objects.dict_keys)?;
        Some(Table { keys, values: self.word(dictionary, self.build.objects.dict_values)? })
    }

    pub fn attributes(&self, instance: u64) -> Option<Table> {
        let layout = &self.build.objects;
        let class = self.pointer(instance, layout.object_type)?;
        let flags = self.word(class, layout.type_flags)?;
        if self.build.minor == 10 || flags & MANAGED_DICT == 0 {
            let offset = self.pointer(class, layout.type_dict_offset)?;
            return self.dictionary(self.pointer(instance, offset.cast_signed())?);
        }
        // A dictionary is only made when it is needed. Until then, the keys are the class's.
        let values = match (self.build.minor, self.word(instance, layout.managed_dict)?) {
            (11, 0) => self.pointer(instance, layout.managed_dict - 8)?,
            (12, tagged) if tagged & 1 == 1 => tagged.wrapping_add(1),
            (13.., 0) if flags & INLINE_VALUES != 0 => {
                instance.wrapping_add(self.word(class, layout.type_size)?)
            }
            (_, dictionary) => return self.dictionary(dictionary),
        };
        Some(Table { keys: self.pointer(class, layout.type_keys)?, values })
    }

    /// How many entries a table has had since it last grew.
    pub fn len(&self, table: Table) -> Option<u64> {
        self.word(table.keys, self.build.objects.keys_count).filter(|&count| count <= MAX_ENTRIES)
    }

    /// Each key with its value, from the oldest.
    pub fn entries(&self, table: Table) -> Option<impl Iterator<Item = (u64, u64)>> {
        let (layout, Table { keys, values }) = (&self.build.objects, table);
        let byte = |offset: u8| self.memory.u8(keys.wrapping_add(offset.into()));
        // Indices come before the entries. An entry starts with a hash, unless all keys are strings.
        let (indices_len, key_offset) = if self.build.minor == 10 {
            let slots = u64::from(u32::try_from(self.word(keys, layout.keys_size)?).ok()?);
            (slots * [1, 2, 4][usize::from(slots > 0xff) + usize::from(slots > 0xffff)], 8)
        } else {
            let has_hashes = byte(layout.keys_kind)? == 0;
            (1_u64.checked_shl(byte(layout.keys_size)?.into())?, if has_hashes { 8 } else { 0 })
        };
        let first = keys.wrapping_add(layout.keys_indices.into()).wrapping_add(indices_len);
        let entry = move |index: u64| {
            let entry = first.wrapping_add(index * (key_offset + 16) + key_offset);
            let value = match values {
                0 => self.pointer(entry, 8),
                _ => self.pointer(values.wrapping_add(8 * index), layout.values_first),
            };
            self.pointer(entry, 0).zip(value)
        };
        Some((0..self.len(table)?).filter_map(entry))
    }

    pub fn get(&self, table: Table, key: &str) -> Option<u64> {
        let is_key = |&(own, _): &(u64, u64)| {
            self.word(own, self.build.layout.object_length) == Some(key.len() as u64)
                && self.string(own).as_deref() == Some(key)
        };
        self.entries(table)?.find(is_key).map(|(_, value)| value)
    }

    /// `None` for an instance of a subclass, whose characters lie elsewhere.
    pub fn string(&self, string: u64) -> Option<Arc<str>> {
        let (unit, bytes) = self.characters(string, MAX_STRING)?;
        code::string(Text { unit, bytes: &bytes })
    }

    /// The size of a string's characters, and the first `most` of them.
    pub fn characters(&self, string: u64, most: u64) -> Option<(u32, Vec<u8>)> {
        let layout = &self.build.layout;
        let state = self.word(string, layout.object_length + 16)? >> layout.string_kind_bit;
        let unit = (state & 7) * (state >> 3 & 1);
        let data = if state >> 4 & 1 == 1 { layout.ascii_data } else { layout.unicode_data };
        let len = self.word(string, layout.object_length)?.min(most) * unit;
        let bytes = self.memory.bytes(string.wrapping_add(data.into()), len as usize)?;
        Some((unit as u32, bytes))
    }

    /// An `int` from 1 to 2³⁰, which is one digit.
    pub fn small_number(&self, number: u64) -> Option<u32> {
        // From 3.12 on, three bits of flags are below the count of digits.
        let count = self.word(number, self.build.layout.object_length)?
            >> if self.build.minor >= 12 { 3 } else { 0 };
        let digit =
            self.memory.u32(number.wrapping_add(u64::from(self.build.layout.object_length) + 8));
        digit.filter(|_| count == 1)
    }
}
