//! A method's names and lines. They are in the metaspace, which no collector moves:
//! <https://github.com/openjdk/jdk/blob/jdk-21-ga/src/hotspot/share/oops/constMethod.hpp>.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use super::lease::Lease;
use super::names;
use super::stream::Encoding;
use super::structs::{Structs, pointer};
use crate::model::Symbol;
use crate::runtime::memory::Memory;

/// Longer names are legal, but no compiler makes them.
const MAX_NAME: usize = 4096;
/// A method has 65,535 bytes of code at most, and its table a few bytes for each line.
const MAX_LINE_TABLE: u64 = 256 << 10;

pub struct MethodLayout {
    encoding: Encoding,
    const_method: u64,
    /// Of a `ConstMethod`. Its bytecodes follow it, and then its line table.
    header_size: u64,
    size_in_words: u64,
    pool: u64,
    flags: u64,
    has_lines: u16,
    code_size: u64,
    name_index: u64,
    /// Of a `ConstantPool`. Its slots follow it.
    pool_size: u64,
    holder: u64,
    source_index: SourceIndex,
    class_name: u64,
    class_pool: u64,
    class_loader: u64,
    symbol_length: u64,
    symbol_body: u64,
}

enum SourceIndex {
    InPool(u64),
    InClass(u64),
}

impl MethodLayout {
    pub fn new(structs: &Structs, encoding: Encoding) -> Option<Self> {
        let has_lines = (structs.constant("ConstMethodFlags::_misc_has_linenumber_table"))
            .or(structs.constant("ConstMethod::_has_linenumber_table"));
        let in_pool = structs.offset("ConstantPool::_source_file_name_index");
        let in_class = structs.offset("InstanceKlass::_source_file_name_index");
        Some(Self {
            encoding,
            const_method: structs.offset("Method::_constMethod")?,
            header_size: structs.size("ConstMethod")?,
            size_in_words: structs.offset("ConstMethod::_constMethod_size")?,
            pool: structs.offset("ConstMethod::_constants")?,
            flags: structs.any_offset(&["ConstMethod::_flags._flags", "ConstMethod::_flags"])?,
            has_lines: has_lines? as u16,
            code_size: structs.offset("ConstMethod::_code_size")?,
            name_index: structs.offset("ConstMethod::_name_index")?,
            pool_size: structs.size("ConstantPool")?,
            holder: structs.offset("ConstantPool::_pool_holder")?,
            source_index: in_pool.map(SourceIndex::InPool).or(in_class.map(SourceIndex::InClass))?,
            class_name: structs.offset("Klass::_name")?,
            class_pool: structs.offset("InstanceKlass::_constants")?,
            class_loader: structs
                .any_offset(&["Klass::_class_loader_data", "InstanceKlass::_class_loader_data"])?,
            symbol_length: structs.offset("Symbol::_length")?,
            symbol_body: structs.offset("Symbol::_body")?,
        })
    }

    pub fn pool_of(&self, class: u64, memory: &Memory<'_>) -> Option<u64> {
        pointer(memory, class + self.class_pool)
    }

    /// `com.shop.Cart`. `None` if no class is at that address.
    pub fn class_name(&self, class: u64, memory: &Memory<'_>) -> Option<String> {
        memory.u64(self.pool_of(class, memory)? + self.holder).filter(|&holder| holder == class)?;
        Some(self.symbol(class + self.class_name, memory)?.0.replace('/', "."))
    }

    /// As a class file has it. The class may be an array's.
    pub fn internal_name(&self, class: u64, memory: &Memory<'_>) -> Option<String> {
        Some(self.symbol(class.checked_add(self.class_name)?, memory)?.0)
    }

    /// The text in a slot of a constant pool.
    pub fn text(&self, pool: u64, index: u16, memory: &Memory<'_>) -> Option<String> {
        Some(self.symbol(self.slot(pool, index), memory)?.0)
    }

    fn slot(&self, pool: u64, index: u16) -> u64 {
        pool + self.pool_size + 8 * u64::from(index)
    }

    /// The text of the `Symbol` to which `slot` points, and the address of its end.
    fn symbol(&self, slot: u64, memory: &Memory<'_>) -> Option<(String, u64)> {
        // Up to JDK 8 the low bit marks a slot's state.
        let symbol = pointer(memory, slot)? & !1;
        let len = usize::from(memory.u16(symbol + self.symbol_length)?);
        let body = Some(symbol + self.symbol_body).filter(|_| (1..=MAX_NAME).contains(&len))?;
        Some((names::decode(&memory.bytes(body, len)?)?, body + len as u64))
    }
}

pub struct Method {
    /// A hash of what is shown of it, which is the same wherever it is loaded.
    pub identity: u64,
    pub name: Arc<str>,
    file: Option<Arc<str>>,
    /// Empty if it is native.
    pub bytecodes: Range<u64>,
    lines: Box<[(u16, u16)]>,
    pub lease: Arc<Lease>,
}

impl Method {
    /// `None` if no method is at `address`.
    pub fn read(
        address: u64,
        layout: &MethodLayout,
        memory: &Memory<'_>,
        now_ns: u64,
    ) -> Option<Self> {
        let body = pointer(memory, address + layout.const_method)?;
        let pool = pointer(memory, body + layout.pool)?;
        let class = pointer(memory, pool + layout.holder)?;
        // After a redefinition the class has a new pool, while old methods may still run.
        let present_pool = layout.pool_of(class, memory)?;
        memory.u64(present_pool + layout.holder).filter(|&holder| holder == class)?;

        let name_slot = layout.slot(pool, memory.u16(body + layout.name_index)?);
        let (name, _) = layout.symbol(name_slot, memory)?;
        let (class_name, class_name_end) = layout.symbol(class + layout.class_name, memory)?;
        let source_index = match layout.source_index {
            SourceIndex::InPool(offset) => memory.u16(pool + offset)?,
            SourceIndex::InClass(offset) => memory.u16(class + offset)?,
        };
        let source_pool = match layout.source_index {
            SourceIndex::InPool(_) => pool,
            SourceIndex::InClass(_) => present_pool,
        };
        let file = (source_index != 0).then(|| layout.text(source_pool, source_index, memory));
        let file = file.flatten().map(|file| names::path(&class_name, &file).into());

        let start = body + layout.header_size;
        let bytecodes = start..start + u64::from(memory.u16(body + layout.code_size)?);
        let end = body + 8 * u64::from(memory.u32(body + layout.size_in_words)?);
        let rest = end.checked_sub(bytecodes.end)?.min(MAX_LINE_TABLE);
        let has_lines = memory.u16(body + layout.flags)? & layout.has_lines != 0;
        let table = memory.bytes(bytecodes.end, if has_lines { rest as usize } else { 0 })?;
        let lines = layout.encoding.lines(&table);

        // A class like an unloaded one gets the same addresses, so the name's text must tell too.
        let places = [
            address + layout.const_method,
            name_slot,
            pool + layout.holder,
            class + layout.class_loader,
            class + layout.class_name,
            class_name_end.checked_sub(8)?,
        ];
        let witnesses = places.iter().map(|&place| Some((place, memory.u64(place)?)));
        let lease = Lease::new(&witnesses.collect::<Option<Vec<_>>>()?, now_ns);

        let (name, mut hasher) = (names::function(&class_name, &name).into(), DefaultHasher::new());
        (&name, &file, &lines).hash(&mut hasher);
        Some(Self { identity: hasher.finish(), name, file, bytecodes, lines, lease })
    }

    /// Of the bytecode at `index`. 0 if unknown.
    pub fn line(&self, index: u16) -> u16 {
        let count = self.lines.partition_point(|&(start, _)| start <= index);
        self.lines[..count].last().map_or(0, |&(_, line)| line)
    }

    pub fn symbol(&self, line: u16) -> Symbol {
        let start_line = self.lines.iter().map(|&(_, line)| line).min().unwrap_or(0).into();
        Symbol {
            file: self.file.clone(),
            line: line.into(),
            start_line,
            // So a native method is one function with its overloads that have lines.
            declared_in: self.file.clone().filter(|_| start_line == 0),
            ..Symbol::named(self.name.clone())
        }
    }

    /// Roughly what it takes of our memory.
    pub fn bytes(&self) -> usize {
        400 + self.name.len() + size_of_val(&*self.lines)
    }
}
