//! The Go runtime's own table of functions, which stripping leaves in place. Go 1.18 and later.
//!
//! The layouts are those of `pcHeader`, `moduledata` and `_func` in
//! <https://github.com/golang/go/tree/go1.24.0/src/runtime> (`symtab.go`, `runtime2.go`).

mod module;
mod operands;
mod types;

use module::{MAGIC_1_18, MAX_LEN};
pub use types::{Constants, Field};

use super::file::ElfFile;
use super::number::{number, varint};
use crate::model::{ElfAddress, until_nul};

const MAX_INLINE_DEPTH: usize = 100;
const MAX_NAME: usize = 4096;

/// Words of the runtime's `moduledata`.
const MODULE_FUNCTIONS: usize = 13;
const MODULE_TEXT: usize = 22;

pub struct Table {
    bytes: Vec<u8>,
    /// Before Go 1.20, some records are laid out differently.
    is_old: bool,
    /// The unit of steps in address.
    quantum: u64,
    count: usize,
    text: ElfAddress,
    /// What the offsets of inline trees start from.
    function_data: Option<ElfAddress>,
    /// The offsets of the parts.
    names: usize,
    units: usize,
    files: usize,
    values: usize,
    functions: usize,
}

#[derive(Clone, Copy)]
pub struct Function<'a> {
    table: &'a Table,
    /// The runtime's `_func`, and what follows it.
    record: &'a [u8],
    pub entry: ElfAddress,
    /// That of the next function.
    pub end: ElfAddress,
}

/// The runtime's `inlinedCall`.
struct InlinedCall {
    /// The offset of the callee's name.
    name: u64,
    /// An instruction that has the call's file and line.
    place: ElfAddress,
    start_line: u32,
}

/// A function, real or inlined, and the place in it.
#[derive(Debug, PartialEq, Eq)]
pub struct Location {
    pub function: String,
    /// The file of its entry, unless it is inlined. A `//line` directive can change the file within.
    pub own_file: Option<String>,
    /// 0 before Go 1.20.
    pub start_line: u32,
    pub file: Option<String>,
    pub line: u32,
}

impl Table {
    /// [`Elf::go`](super::Elf::go) keeps the one that it has read.
    pub fn read(elf: &ElfFile) -> Option<Self> {
        let word = elf.word();
        let (address, module) = module::find(elf)?;
        let end = module[MODULE_FUNCTIONS].checked_add(module[MODULE_FUNCTIONS + 1])?;
        let bytes = elf
            .loaded(address, ElfAddress(end).offset_from(address).filter(|&len| len <= MAX_LEN)?)
            .ok()?;
        let field = |index: usize| {
            number(&bytes, 8 + index * word, word)
                .filter(|&value| value <= MAX_LEN)
                .map(|value| value as usize)
        };
        let mut table = Self {
            is_old: number(&bytes, 0, 4)? == MAGIC_1_18,
            quantum: number(&bytes, 6, 1)?,
            count: field(0)?,
            text: ElfAddress(module[MODULE_TEXT]),
            function_data: None,
            names: field(3)?,
            units: field(4)?,
            files: field(5)?,
            values: field(6)?,
            functions: field(7)?,
            bytes,
        };
        table.entry(table.count)?;
        // The place of `gofunc` in `moduledata` moves between versions, so we try the candidates.
        table.function_data = module[38..]
            .iter()
            .copied()
            .map(ElfAddress)
            .find(|&base| table.has_inline_trees_at(elf, base));
        Some(table)
    }

    fn entry(&self, index: usize) -> Option<ElfAddress> {
        Some(self.text + number(&self.bytes, self.functions + 8 * index, 4)?)
    }

    fn nth(&self, index: usize) -> Option<Function<'_>> {
        let offset = number(&self.bytes, self.functions + 8 * index + 4, 4)? as usize;
        Some(Function {
            table: self,
            record: self.bytes.get(self.functions + offset..)?,
            entry: self.entry(index)?,
            end: self.entry(index + 1)?,
        })
    }

    pub fn function(&self, address: ElfAddress) -> Option<Function<'_>> {
        let entries = self.bytes.get(self.functions..)?.as_chunks::<8>().0.get(..self.count)?;
        let offset =
            address.offset_from(self.text).filter(|_| Some(address) < self.entry(self.count))?;
        let index = entries.partition_point(|entry| number(entry, 0, 4) <= Some(offset));
        // C code that Go's linker placed has an entry with a name and no tables.
        self.nth(index.checked_sub(1)?).filter(|function| function.frame_size(address).is_some())
    }

    /// Each function, and where the next one starts.
    pub fn all(&self) -> impl Iterator<Item = (Function<'_>, ElfAddress)> {
        (0..self.count).filter_map(|index| Some((self.nth(index)?, self.entry(index + 1)?)))
    }

    pub fn named(&self, name: &str) -> Option<Function<'_>> {
        (0..self.count)
            .filter_map(|index| self.nth(index))
            .find(|function| function.name() == name.as_bytes())
    }

    /// See [`operands::of`].
    pub fn addresses_used_by(&self, elf: &ElfFile, function: &str) -> Vec<ElfAddress> {
        let used = (0..self.count).find_map(|index| {
            let entry = self.nth(index).filter(|it| it.name() == function.as_bytes())?.entry;
            Some(operands::of(elf, entry, self.entry(index + 1)?.offset_from(entry)?))
        });
        used.unwrap_or_default()
    }

    fn text_at(&self, part: usize, offset: u64) -> Option<&[u8]> {
        let rest = self.bytes.get(part + offset as usize..)?;
        Some(until_nul(&rest[..rest.len().min(MAX_NAME)]))
    }

    /// Whether the first inlined call of several functions has a true name if trees start at `base`.
    fn has_inline_trees_at(&self, elf: &ElfFile, base: ElfAddress) -> bool {
        let functions = (0..self.count).filter_map(|index| self.nth(index));
        let calls = functions.filter(|function| function.inline_tree().is_some()).take(16);
        calls.into_iter().all(|function| {
            function.inlined_call(elf, base, 0).is_some_and(|InlinedCall { name, .. }| {
                let starts_text =
                    name > 0 && self.text_at(self.names, name - 1).is_some_and(<[u8]>::is_empty);
                starts_text
                    && self.text_at(self.names, name).is_some_and(|text| text.contains(&b'.'))
            })
        })
    }
}

impl<'a> Function<'a> {
    /// The 32-bit field `index` of `_func`.
    fn field(&self, index: usize) -> Option<u64> {
        number(self.record, 4 * index, 4)
    }

    /// The index of the field that holds `funcID`, `flag` and `nfuncdata`. The arrays follow it.
    fn last_field(&self) -> usize {
        if self.table.is_old { 9 } else { 10 }
    }

    pub fn name(&self) -> &'a [u8] {
        self.field(1)
            .and_then(|offset| self.table.text_at(self.table.names, offset))
            .unwrap_or_default()
    }

    fn has_flag(&self, bit: u32) -> bool {
        self.field(self.last_field()).is_some_and(|field| field >> (8 + bit) & 1 == 1)
    }

    /// Nothing calls it.
    pub fn is_top_frame(&self) -> bool {
        self.has_flag(0)
    }

    /// It sets the stack pointer in a way that [`Self::frame_size`] does not follow.
    pub fn writes_sp(&self) -> bool {
        self.has_flag(1)
    }

    /// How far the stack pointer is below its value at the entry.
    pub fn frame_size(&self, address: ElfAddress) -> Option<u32> {
        self.value(self.field(4)?, address)
    }

    /// The value at `address` in a table of (change of value, step in address) pairs, unless negative.
    fn value(&self, offset: u64, address: ElfAddress) -> Option<u32> {
        let mut pairs =
            self.table.bytes.get(self.table.values + offset as usize..).filter(|_| offset != 0)?;
        let (mut value, mut end) = (-1_i32, self.entry);
        let mut next = || u32::try_from(varint(&mut pairs)?).ok();
        for index in 0..1 << 20 {
            let change = next().filter(|&change| change != 0 || index == 0)?;
            value = value.wrapping_add((change >> 1) as i32 ^ -((change & 1) as i32));
            end = end + u64::from(next()?) * self.table.quantum;
            if address < end {
                break;
            }
        }
        value.try_into().ok().filter(|_| address < end)
    }

    /// The offsets of the table of inline indices, and of the tree.
    fn inline_tree(&self) -> Option<(u64, u64)> {
        let (tables, data) = (self.field(7)? as usize, self.field(self.last_field())? >> 24);
        let first = self.last_field() + 1;
        let tree = self
            .field(first + tables + 3)
            .filter(|&tree| tables > 2 && data > 3 && tree != 0xffff_ffff)?;
        Some((self.field(first + 2)?, tree))
    }

    fn inlined_call(&self, elf: &ElfFile, base: ElfAddress, index: u32) -> Option<InlinedCall> {
        let (size, name) = if self.table.is_old { (20, 12) } else { (16, 4) };
        let address = base + self.inline_tree()?.1 + u64::from(index) * size;
        let call = elf.loaded(address, size).ok()?;
        Some(InlinedCall {
            name: number(&call, name, 4)?,
            place: self.entry + number(&call, name + 4, 4)?,
            // The old record ends before it.
            start_line: number(&call, name + 8, 4).unwrap_or(0) as u32,
        })
    }

    fn file(&self, address: ElfAddress) -> Option<String> {
        let index = self.field(8)? + u64::from(self.value(self.field(5)?, address)?);
        let offset = number(&self.table.bytes, self.table.units + 4 * index as usize, 4)?;
        Some(String::from_utf8_lossy(self.table.text_at(self.table.files, offset)?).into())
    }

    fn location(&self, function: &[u8], start_line: u32, address: ElfAddress) -> Location {
        Location {
            function: String::from_utf8_lossy(function).into(),
            own_file: None,
            start_line,
            file: self.file(address),
            line: self.field(6).and_then(|table| self.value(table, address)).unwrap_or(0),
        }
    }

    /// The calls that are inlined at `address`, the innermost first.
    fn calls(&self, elf: &ElfFile, address: ElfAddress) -> impl Iterator<Item = InlinedCall> {
        let call = move |address: ElfAddress| {
            let index = self.value(self.inline_tree()?.0, address)?;
            self.inlined_call(elf, self.table.function_data?, index)
        };
        std::iter::successors(call(address), move |inner| call(inner.place)).take(MAX_INLINE_DEPTH)
    }

    /// This function first, then those inlined at `address`.
    pub fn locations(&self, elf: &ElfFile, mut address: ElfAddress) -> Vec<Location> {
        let mut chain = Vec::new();
        for call in self.calls(elf, address) {
            let Some(name) = self.table.text_at(self.table.names, call.name) else { break };
            chain.push(self.location(name, call.start_line, address));
            address = call.place;
        }
        let start_line = self.field(9).filter(|_| !self.table.is_old).unwrap_or(0) as u32;
        // Even the first instruction may be an inlined function's.
        let entry = self.calls(elf, self.entry).last().map_or(self.entry, |call| call.place);
        let own_file = self.file(entry);
        chain.push(Location { own_file, ..self.location(self.name(), start_line, address) });
        chain.reverse();
        chain
    }
}
