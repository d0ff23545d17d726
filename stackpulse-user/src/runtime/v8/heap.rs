//! Reads objects of V8's heap. A pointer to one is its address plus 1, and its first word points to
//! its map, which has its type: <https://v8.dev/blog/pointer-compression#value-tagging-in-v8>.

use stackpulse_common::runtime::v8::{SharedWords, is_object, script_identity};

use super::layout::Layout;
use crate::runtime::memory::Memory;

const MAP_TYPE: u64 = 12;
/// Where the items of an array start, and the characters of a string.
const DATA: u64 = 16;
/// No table of one function is as long.
const MAX_ARRAY: u64 = 4 << 20;

/// The parts of a string's type: <https://github.com/v8/v8/blob/main/src/objects/instance-type.h>.
mod string {
    pub const FIRST_OTHER_TYPE: u16 = 128;
    pub const FORM: u16 = 7;
    pub const SEQUENTIAL: u16 = 0;
    pub const CONS: u16 = 1;
    pub const EXTERNAL: u16 = 2;
    pub const SLICED: u16 = 3;
    pub const THIN: u16 = 5;
    pub const ONE_BYTE: u16 = 8;
    pub const UNCACHED: u16 = 16;
    pub const LENGTH: u64 = 12;
    /// A string that has been used as a name or a script is flat, or nearly so.
    pub const MAX_PARTS: usize = 4096;
    /// How many characters are read at once.
    pub const PIECE: u64 = 64 << 10;
}

/// Some characters of a string.
#[derive(Clone, Copy)]
pub enum Characters<'a> {
    Latin1(&'a [u8]),
    Utf16(&'a [[u8; 2]]),
}

pub struct Heap<'a> {
    pub memory: Memory<'a>,
    pub layout: &'a Layout,
}

impl Heap<'_> {
    pub fn word(&self, object: u64, offset: u64) -> Option<u64> {
        self.memory.u64(address(object, offset)?)
    }

    pub fn u32(&self, object: u64, offset: u64) -> Option<u32> {
        self.memory.u32(address(object, offset)?)
    }

    /// A small integer, which is in the upper half of its word.
    pub fn smi(&self, object: u64, offset: u64) -> Option<i32> {
        self.word(object, offset).filter(|&word| word as u32 == 0).map(|word| (word >> 32) as i32)
    }

    /// `None` also for an object that has moved, whose first word says where to.
    pub fn type_of(&self, object: u64) -> Option<u16> {
        self.type_by_map(self.word(object, 0)?)
    }

    pub fn type_by_map(&self, map: u64) -> Option<u16> {
        self.memory.u16(address(map, MAP_TYPE)?)
    }

    pub fn checked(&self, object: u64, expected: u16) -> Option<u64> {
        (self.type_of(object)? == expected).then_some(object)
    }

    fn len(&self, array: u64) -> Option<u64> {
        u64::try_from(self.smi(array, 8)?).ok().filter(|&len| len <= MAX_ARRAY)
    }

    /// A weak pointer is given as a strong one.
    pub fn item(&self, array: u64, index: u64) -> Option<u64> {
        let word = (index < self.len(array)?).then(|| self.word(array, DATA + 8 * index))??;
        Some(if word & 1 == 1 { word & !2 } else { word })
    }

    /// The items from `first` on, as they are stored.
    pub fn items_from(&self, array: u64, first: u64) -> Option<Vec<u8>> {
        let len = 8 * self.len(array)?.checked_sub(first)?;
        self.memory.bytes(address(array, DATA + 8 * first)?, len as usize)
    }

    pub fn byte_array(&self, array: u64) -> Option<Vec<u8>> {
        self.bytes_from(array, DATA)
    }

    pub fn bytes_from(&self, array: u64, start: u64) -> Option<Vec<u8>> {
        self.memory.bytes(address(array, start)?, self.len(array)? as usize)
    }

    /// The `SharedFunctionInfo` of what was a closure, and may be anything by now.
    pub fn shared_of(&self, closure: u64) -> Option<u64> {
        let shared = self.word(closure, self.layout.bpf.function_shared.into())?;
        self.checked(shared, self.layout.types.shared)
    }

    pub fn shared_words(&self, shared: u64) -> Option<SharedWords> {
        let start = u64::from(self.layout.bpf.shared_script);
        let word = |index: u64| self.word(shared, start + 8 * index);
        self.checked(shared, self.layout.types.shared)?;
        Some(SharedWords([word(0)?, word(1)?, word(2)?]))
    }

    pub fn script_identity(&self, script: u64) -> u64 {
        script_identity(script, |address| self.memory.u64(address).unwrap_or(0))
    }

    /// What BPF would make of the function now.
    pub fn identity(&self, shared: u64) -> Option<u64> {
        let words = self.shared_words(shared)?;
        Some(words.identity(words.script().map_or(shared, |script| self.script_identity(script))))
    }

    /// A function's bytecode, which it may hold through its baseline code.
    pub fn bytecode_of(&self, shared: u64) -> Option<u64> {
        let (types, version) = (&self.layout.types, &self.layout.version);
        let mut data = self.word(shared, 8)?;
        if self.type_of(data)? == types.code {
            data = self.word(data, version.code_deoptimization)?;
        }
        self.bytecode_in(data)
    }

    /// A function with its own copy of the interpreter's entry keeps both in one object.
    pub fn bytecode_in(&self, data: u64) -> Option<u64> {
        let is_wrapped = self.type_of(data)? == self.layout.types.interpreter_data;
        let bytecode = if is_wrapped { self.word(data, 8)? } else { data };
        self.checked(bytecode, self.layout.types.bytecode)
    }

    pub fn is_string(&self, object: u64) -> Option<bool> {
        Some(self.type_of(object)? < string::FIRST_OTHER_TYPE)
    }

    pub fn string_len(&self, string: u64) -> Option<u32> {
        self.u32(string, string::LENGTH)
    }

    /// Whether only a call into the embedder would tell where a string's characters are.
    pub fn is_hidden_text(&self, string: u64) -> Option<bool> {
        let form = self.type_of(string)? & (string::FORM | string::UNCACHED);
        Some(form == string::EXTERNAL | string::UNCACHED)
    }

    /// Up to `max_len` characters of a string. `None` for any other object.
    pub fn text(&self, string: u64, max_len: u64) -> Option<String> {
        let mut units = Vec::new();
        self.each_piece(string, max_len, |piece| match piece {
            Characters::Latin1(bytes) => units.extend(bytes.iter().copied().map(u16::from)),
            Characters::Utf16(pairs) => units.extend(pairs.iter().copied().map(u16::from_le_bytes)),
        })?;
        Some(String::from_utf16_lossy(&units))
    }

    /// Shows `visit` the first `max_len` characters of a string, in order.
    pub fn each_piece(
        &self,
        string: u64,
        max_len: u64,
        mut visit: impl FnMut(Characters<'_>),
    ) -> Option<()> {
        let len_of = |string| self.string_len(string).map(u64::from);
        let mut parts = vec![(string, 0, len_of(string)?.min(max_len))];
        for _ in 0..string::MAX_PARTS {
            let Some((part, start, end)) = parts.pop() else { return Some(()) };
            let kind = self.type_of(part).filter(|&kind| kind < string::FIRST_OTHER_TYPE)?;
            (end <= len_of(part)?).then_some(())?;
            let characters = match kind & string::FORM {
                string::SEQUENTIAL => address(part, DATA)?,
                string::EXTERNAL if kind & string::UNCACHED == 0 => self.word(part, DATA + 8)?,
                string::THIN | string::SLICED => {
                    let is_sliced = kind & string::FORM == string::SLICED;
                    let skip = if is_sliced { self.smi(part, DATA + 8)? } else { 0 };
                    let skip = u64::try_from(skip).ok()?;
                    parts.push((self.word(part, DATA)?, start + skip, end + skip));
                    continue;
                }
                string::CONS => {
                    let (first, second) = (self.word(part, DATA)?, self.word(part, DATA + 8)?);
                    let split = len_of(first)?;
                    parts.extend(
                        (end > split).then(|| (second, start.max(split) - split, end - split)),
                    );
                    parts.extend((start < split).then_some((first, start, end.min(split))));
                    continue;
                }
                _ => return None,
            };
            let width = if kind & string::ONE_BYTE == 0 { 2 } else { 1 };
            for from in (start..end).step_by(string::PIECE as usize) {
                let len = (end - from).min(string::PIECE) * width;
                let bytes =
                    self.memory.bytes(characters.checked_add(from * width)?, len as usize)?;
                visit(match width {
                    1 => Characters::Latin1(&bytes),
                    _ => Characters::Utf16(bytes.as_chunks().0),
                });
            }
        }
        None
    }
}

fn address(object: u64, offset: u64) -> Option<u64> {
    is_object(object).then(|| object - 1 + offset)
}
