//! The tables in which HotSpot describes its own types to debuggers:
//! <https://github.com/openjdk/jdk/blob/jdk-21-ga/src/hotspot/share/runtime/vmStructs.hpp>.

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use crate::elf::Elf;
use crate::model::{ElfAddress, LoadBias};
use crate::runtime::memory::Memory;

const PREFIX: &str = "gHotSpotVM";
/// Stripped builds lack it. It only adds names of stubs.
const STUB_LIST: &str = "_ZN12StubCodeDesc5_listE";
/// Each table has about a thousand.
const MAX_ENTRIES: u64 = 1 << 14;
const MAX_NAME: usize = 256;
/// No size or offset of a type is larger.
const MAX_OFFSET: u64 = 1 << 20;

/// A pointer that is not null, and to which any offset can be added without overflow.
pub fn pointer(memory: &Memory<'_>, address: u64) -> Option<u64> {
    memory.u64(address).filter(|&it| is_pointer(it))
}

pub fn is_pointer(word: u64) -> bool {
    (1..1 << 57).contains(&word)
}

/// The symbols of `libjvm.so` that lead to the tables.
pub struct Exports {
    pub elf: Arc<Elf>,
    /// By their names without [`PREFIX`].
    symbols: FxHashMap<String, ElfAddress>,
    stub_list: OnceLock<Option<ElfAddress>>,
}

impl Exports {
    pub fn of(elf: &Arc<Elf>) -> Option<Self> {
        let mut symbols = FxHashMap::default();
        elf.each_export(|name, address| {
            if let Some(name) = name.strip_prefix(PREFIX.as_bytes()) {
                symbols.insert(String::from_utf8_lossy(name).into(), address);
            }
        });
        symbols.contains_key("Structs").then(|| Self {
            elf: elf.clone(),
            symbols,
            stub_list: OnceLock::new(),
        })
    }

    /// It is not exported, so the first call reads all of the file's symbols.
    pub fn stub_list(&self) -> Option<ElfAddress> {
        *self.stub_list.get_or_init(|| self.elf.addresses_of([STUB_LIST])[0])
    }
}

/// Fields go by `Type::_field`.
#[derive(Default)]
pub struct Structs {
    offsets: FxHashMap<String, u64>,
    statics: FxHashMap<String, u64>,
    sizes: FxHashMap<String, u64>,
    constants: FxHashMap<String, i32>,
}

impl Structs {
    pub fn read(exports: &Exports, bias: LoadBias, memory: &Memory<'_>) -> Option<Self> {
        let place = |name: &str| Some(bias.to_runtime(*exports.symbols.get(name)?).0);
        let number = |name: String| memory.u64(place(&name)?).filter(|&it| it < MAX_OFFSET);
        let text = |address: u64| memory.c_string(pointer(memory, address)?, MAX_NAME);
        let column = |table: &str, name: &str| number(format!("{table}Entry{name}Offset"));
        // Each entry's address and name. A null name ends the table.
        let entries = |table: &str, name: &str| {
            let start = pointer(memory, place(&format!("{table}s"))?)?;
            let (stride, name) =
                (number(format!("{table}EntryArrayStride"))?, column(table, name)?);
            let entries = (0..MAX_ENTRIES).map(move |index| start + index * stride);
            Some(entries.map_while(move |entry| Some((entry, text(entry + name)?))))
        };
        let small = |address: u64| memory.u64(address).filter(|&it| it < MAX_OFFSET);

        let mut structs = Self::default();
        let [field, is_static, offset, address] =
            ["FieldName", "IsStatic", "Offset", "Address"].map(|name| column("Struct", name));
        for (entry, owner) in entries("Struct", "TypeName")? {
            let name = format!("{owner}::{}", text(entry + field?)?);
            if memory.u32(entry + is_static?)? == 0 {
                structs.offsets.extend(small(entry + offset?).map(|it| (name, it)));
            } else {
                structs.statics.extend(pointer(memory, entry + address?).map(|it| (name, it)));
            }
        }
        let (size, value) = (column("Type", "Size")?, column("IntConstant", "Value")?);
        for (entry, name) in entries("Type", "TypeName")? {
            structs.sizes.extend(small(entry + size).map(|it| (name, it)));
        }
        for (entry, name) in entries("IntConstant", "Name")? {
            structs.constants.insert(name, memory.i32(entry + value)?);
        }
        Some(structs)
    }

    pub fn offset(&self, field: &str) -> Option<u64> {
        self.offsets.get(field).copied()
    }

    /// Of a field that releases have renamed or moved.
    pub fn any_offset(&self, fields: &[&str]) -> Option<u64> {
        fields.iter().find_map(|field| self.offset(field))
    }

    /// Of a static field.
    pub fn address(&self, field: &str) -> Option<u64> {
        self.statics.get(field).copied()
    }

    pub fn any_address(&self, fields: &[&str]) -> Option<u64> {
        fields.iter().find_map(|field| self.address(field))
    }

    /// The static fields whose names start with `prefix`: the rest of each name, and its address.
    pub fn statics<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, u64)> {
        self.statics.iter().filter_map(move |(name, &it)| Some((name.strip_prefix(prefix)?, it)))
    }

    pub fn size(&self, name: &str) -> Option<u64> {
        self.sizes.get(name).copied()
    }

    pub fn constant(&self, name: &str) -> Option<i32> {
        self.constants.get(name).copied()
    }

    /// Where the values of these `-XX` options are.
    pub fn options<const N: usize>(
        &self,
        names: [&str; N],
        memory: &Memory<'_>,
    ) -> Option<[Option<u64>; N]> {
        let class = if self.size("JVMFlag").is_some() { "JVMFlag" } else { "Flag" };
        let member = |name: &str| format!("{class}::{name}");
        let table = pointer(memory, self.address(&member("flags"))?)?;
        let count = memory.u64(self.address(&member("numFlags"))?)?.min(MAX_ENTRIES);
        let (name, value) = (self.offset(&member("_name"))?, self.offset(&member("_addr"))?);
        let (size, mut found) = (self.size(class)?, [None; N]);
        for entry in (0..count).map(|index| table + index * size) {
            let name = pointer(memory, entry + name).and_then(|it| memory.c_string(it, MAX_NAME));
            if let Some(index) = names.iter().position(|&it| Some(it) == name.as_deref()) {
                found[index] = pointer(memory, entry + value);
            }
        }
        Some(found)
    }
}
