//! The name of the class or module that has a method:
//! <https://github.com/ruby/ruby/blob/v3_2_0/variable.c>, and `internal/class.h` beside it.

use stackpulse_common::runtime::{Kinds, Runtime};

use super::object::{self, CLASS, INCLUDED, MODULE, TYPE};
use crate::memory::Memory;
use crate::repeat::Step;
use crate::ring::Ring;

/// A class with more instance variables than this may lack its name.
const MAX_VARIABLES: u32 = 1024;
/// The size of an entry of `st.c`'s hash tables: a hash, a key and a value.
const ENTRY: u64 = 24;
/// Where such a table has the bounds of its entries, and then their address.
const TABLE_ENTRIES: u64 = 32;
/// The size of 3.2's `rb_shape_t`.
const SHAPE: u64 = 32;

/// The string that names it, or 0, and whether the method is its own and not its instances'.
#[inline(always)]
pub fn path(ring: Ring, memory: impl Memory, process: &Runtime, mut class: u64) -> (u64, bool) {
    let layout = &process.ruby.layout;
    let [flags, included] = memory.words(class);
    if flags & TYPE == INCLUDED {
        class = included;
    }
    let flags = memory.word(class);
    let is_singleton = flags & TYPE == CLASS && flags >> layout.singleton_bit & 1 != 0;
    if is_singleton {
        class = member(ring, memory, process, class, (layout.class_attached, b"__attached__"));
    }
    if !matches!(memory.word(class) & TYPE, CLASS | MODULE) {
        return (0, false);
    }
    (member(ring, memory, process, class, (layout.class_path, b"__classpath__")), is_singleton)
}

/// What is at `offset`, or up to 3.2 in the instance variable `name`.
#[inline(always)]
fn member<const N: usize>(
    ring: Ring,
    memory: impl Memory,
    process: &Runtime,
    class: u64,
    (offset, name): (u8, &[u8; N]),
) -> u64 {
    let (ruby, search) = (&process.ruby, &mut ring.runtime_scratch().ruby.search);
    let at = |object: u64, offset: u8| memory.word(object.wrapping_add(offset.into()));
    if offset != 0 {
        return at(class, offset);
    }
    let start = name.first_chunk().map_or(0, |start| u64::from_le_bytes(*start));
    (search.name, search.len, search.found) = (start, N as u64, 0);
    if ruby.layout.class_extension == 0 {
        search.bound = memory.word(memory.word(ruby.machine).wrapping_add(ruby.machine_shapes));
        search.next = search.bound.wrapping_add((memory.word(class) >> 32) * SHAPE);
        search.values = at(class, ruby.layout.class_variables);
    } else {
        let table = at(at(class, ruby.layout.class_extension), ruby.layout.class_variables);
        let [first, end, entries] = memory.words(table.wrapping_add(TABLE_ENTRIES));
        search.next = entries.wrapping_add(first.wrapping_mul(ENTRY));
        search.bound = entries.wrapping_add(end.wrapping_mul(ENTRY));
    }
    TryVariable::repeat(MAX_VARIABLES, ring, memory, process);
    ring.runtime_scratch().ruby.search.found
}

/// Looks at the next instance variable. Their IDs differ between builds, so it compares names.
struct TryVariable;

impl Step for TryVariable {
    const RUNTIME: Kinds = Kinds::RUBY;
    const IS_INNER: bool = true;

    #[inline(always)]
    fn run(_turn: u64, ring: Ring, memory: impl Memory, process: &Runtime) -> Option<()> {
        let (ruby, search) = (&process.ruby, &mut ring.runtime_scratch().ruby.search);
        let place = search.next;
        // Both an entry and a shape have the ID in their second word.
        let id = memory.word(place.wrapping_add(8));
        let value = if ruby.layout.class_extension == 0 {
            let [count, parent] = memory.words(place.wrapping_add(16));
            search.next = search.bound.wrapping_add((parent >> 32) * SHAPE);
            search.values.wrapping_add(u64::from(count as u32) << 3).wrapping_sub(8)
        } else if place < search.bound {
            search.next = place.wrapping_add(ENTRY);
            place.wrapping_add(16)
        } else {
            return None;
        };
        if id == 0 {
            return None;
        }
        let (start, len) = object::bytes(memory, &ruby.layout, object::name(memory, ruby, id));
        if len == search.len && memory.word(start) == search.name {
            search.found = memory.word(value);
            return None;
        }
        Some(())
    }
}
