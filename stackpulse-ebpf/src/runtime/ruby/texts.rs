//! Describes a function that user space does not know yet.

use stackpulse_common::runtime::Runtime;
use stackpulse_common::runtime::interpreter::Link;
use stackpulse_common::runtime::ruby::{Layout, SINGLETON};

use super::class;
use super::object::{self, ARRAY, STRING, TYPE};
use crate::memory::Memory;
use crate::ring::Ring;
use crate::runtime::interpreter::{MAX_STRING, MAX_TEXT, add_text};

/// The most bytes of a label or a class's path.
const MAX_NAME: u64 = 1024;
/// The index of lines has a word for each 9 of the first 54 places, and a block for each 512 after
/// them. See `succ_index_table` in <https://github.com/ruby/ruby/blob/v3_4_0/iseq.c>.
const FIRST_PLACES: u64 = 54;
const BLOCK_LEN: u64 = 80;
const MAX_INDEX: u64 = 4096;

pub const MAX_LENS: [u64; 5] = [MAX_NAME, MAX_NAME, MAX_STRING, MAX_TEXT, MAX_INDEX];

/// Adds the texts of the walk's function.
#[inline(always)]
pub fn add(ring: Ring, memory: impl Memory, process: &Runtime, link: &mut Link) -> Option<()> {
    let (layout, function) = (&process.ruby.layout, &ring.runtime_scratch().ruby.function);
    // A method in C has no body, and all of these are 0.
    let member = |offset: u8| memory.word(function.body.wrapping_add(offset.into()));
    let add = |(start, len): (u64, u64), most: u64| add_text(ring, memory, start, len.min(most), 1);

    let label = match function.body {
        0 => object::name(memory, &process.ruby, function.name),
        _ => member(layout.body_label),
    };
    add(object::bytes(memory, layout, label), MAX_NAME)?;
    let (class, is_singleton) = class::path(ring, memory, process, function.class);
    link.detail = if is_singleton { SINGLETON } else { 0 };
    add(object::bytes(memory, layout, class), MAX_NAME)?;
    add(path(memory, layout, member(layout.body_path)), MAX_STRING)?;

    let count = u64::from(member(layout.body_line_count) as u32);
    add((member(layout.body_lines), count * u64::from(layout.line_size)), MAX_TEXT)?;
    let len = match u64::from(member(layout.body_size) as u32) {
        _ if count < 2 => 0,
        size @ ..FIRST_PLACES => size.div_ceil(9) * 8,
        size => FIRST_PLACES / 9 * 8 + (size - FIRST_PLACES).div_ceil(512) * BLOCK_LEN,
    };
    add((member(layout.body_line_index), len), MAX_INDEX)
}

/// The bytes of a file's path. Where its real path differs, an array has both, and that one is taken.
#[inline(always)]
pub fn path(memory: impl Memory, layout: &Layout, mut path: u64) -> (u64, u64) {
    if memory.word(path) & TYPE == ARRAY {
        let real = object::item(memory, path, 1);
        path =
            if memory.word(real) & TYPE == STRING { real } else { object::item(memory, path, 0) };
    }
    object::bytes(memory, layout, path)
}
