//! Ruby's objects, each of which starts with its flags and its class:
//! <https://github.com/ruby/ruby/tree/v3_4_0/include/ruby/internal/core>.

use stackpulse_common::runtime::ruby::{Layout, Ruby};

use crate::memory::Memory;

/// Of an object's flags.
pub const TYPE: u64 = 0x1f;
pub const CLASS: u64 = 2;
pub const MODULE: u64 = 3;
pub const STRING: u64 = 5;
pub const ARRAY: u64 = 7;
const INTERNAL: u64 = 0x1a;
/// It stands for a module among the ancestors of a class.
pub const INCLUDED: u64 = 0x1c;

/// The kinds of internal objects, from `internal/imemo.h`.
pub const SPECIAL_VARIABLES: u64 = 2;
pub const METHOD_ENTRY: u64 = 6;
pub const ISEQ: u64 = 7;

/// Marks an array whose items are in the object, and a string whose bytes are not.
const PLACEMENT: u64 = 1 << 13;

#[inline(always)]
pub fn is_internal(flags: u64, kind: u64) -> bool {
    flags & (0xf << 12 | TYPE) == kind << 12 | INTERNAL
}

/// The address and the length of a string's bytes. Anything else has none.
#[inline(always)]
pub fn bytes(memory: impl Memory, layout: &Layout, string: u64) -> (u64, u64) {
    let [flags, _, len, heap] = memory.words(string);
    let embedded = string.wrapping_add(layout.string_embedded.into());
    if flags & TYPE != STRING {
        (0, 0)
    } else if flags & PLACEMENT != 0 {
        (heap, len)
    } else if layout.string_embedded < 24 {
        (embedded, flags >> 14 & 0x1f)
    } else {
        (embedded, len)
    }
}

/// An item of an array that is known to have it.
#[inline(always)]
pub fn item(memory: impl Memory, array: u64, index: u64) -> u64 {
    let is_embedded = memory.word(array) & PLACEMENT != 0;
    let items =
        if is_embedded { array.wrapping_add(16) } else { memory.word(array.wrapping_add(32)) };
    memory.word(items.wrapping_add(index << 3))
}

/// The string of an ID, as `get_id_serial_entry` finds it in an array of arrays:
/// <https://github.com/ruby/ruby/blob/v3_4_0/symbol.c>.
#[inline(always)]
pub fn name(memory: impl Memory, ruby: &Ruby, id: u64) -> u64 {
    const IDS: u64 = 16;
    const PER_ARRAY: u64 = 512;
    let serial = if id > ruby.layout.last_operator.into() { id >> 4 } else { id };
    let entries = item(memory, memory.word(ruby.symbols + IDS), serial / PER_ARRAY);
    item(memory, entries, serial % PER_ARRAY * 2)
}
