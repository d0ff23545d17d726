//! Where a Java object has its fields:
//! <https://github.com/openjdk/jdk/blob/jdk-17-ga/src/hotspot/share/oops/fieldInfo.hpp>, and from 21
//! <https://github.com/openjdk/jdk/blob/jdk-21-ga/src/hotspot/share/oops/fieldInfo.inline.hpp>.

use super::method::MethodLayout;
use super::stream::Encoding;
use super::structs::{Structs, pointer};
use crate::runtime::memory::Memory;

/// The classes that we look at have under a hundred fields.
const MAX_TABLE: u32 = 4096;
/// The flags for each of which a field has one more number: initialised, generic, contended.
const OPTIONAL: u32 = 0b1_0101;
const INJECTED: u32 = 0b10;

/// The offset of the table in an `InstanceKlass`.
#[derive(Clone, Copy)]
pub enum Fields {
    /// Six numbers of 16 bits for each field.
    Array {
        table: u64,
        count: u64,
    },
    Stream(u64, Encoding),
}

impl Fields {
    pub fn new(structs: &Structs, encoding: Encoding) -> Option<Self> {
        let stream = structs.offset("InstanceKlass::_fieldinfo_stream");
        stream.map(|it| Self::Stream(it, encoding)).or_else(|| {
            let table = structs.offset("InstanceKlass::_fields")?;
            Some(Self::Array { table, count: structs.offset("InstanceKlass::_java_fields_count")? })
        })
    }

    /// The offsets of the fields that `class` itself declares with these names.
    pub fn offsets<const N: usize>(
        self,
        class: u64,
        names: [&str; N],
        (layout, memory): (&MethodLayout, &Memory<'_>),
    ) -> Option<[Option<u64>; N]> {
        let (pool, mut found) = (layout.pool_of(class, memory)?, [None; N]);
        for (name, offset) in self.all(class, memory)? {
            let name = layout.text(pool, name, memory)?;
            if let Some(index) = names.iter().position(|&it| it == name) {
                found[index] = Some(offset.into());
            }
        }
        Some(found)
    }

    /// Each field's slot for its name, and its offset. A table starts with its length, in 4 bytes.
    fn all(self, class: u64, memory: &Memory<'_>) -> Option<Vec<(u16, u32)>> {
        match self {
            Self::Array { table, count } => {
                let table = pointer(memory, class + table)? + 4;
                let field = |index: u32| {
                    let entry = table + 12 * u64::from(index);
                    // The offset has a tag in its low bits.
                    Some((memory.u16(entry + 2)?, memory.u32(entry + 8)? >> 2))
                };
                (0..MAX_TABLE.min(memory.u16(class + count)?.into())).map(field).collect()
            }
            Self::Stream(table, encoding) => {
                let table = pointer(memory, class + table)?;
                let bytes = memory.bytes(table + 4, memory.u32(table)?.min(MAX_TABLE) as usize)?;
                let mut rest = &bytes[..];
                let mut next = || encoding.unsigned(&mut rest);
                let (count, _injected, mut fields) = (next()?, next()?, Vec::new());
                for _ in 0..count {
                    let (name, _type, offset, _access) = (next()?, next()?, next()?, next()?);
                    let flags = next()?;
                    for _ in 0..(flags & OPTIONAL).count_ones() {
                        next()?;
                    }
                    fields.extend((flags & INJECTED == 0).then_some((name as u16, offset)));
                }
                Some(fields)
            }
        }
    }
}
