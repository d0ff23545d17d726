//! Copies the labels of a thread's goroutine. They can be freed long before the sample is read.

use stackpulse_common::record::chunk;
use stackpulse_common::runtime::go::{LabelWalk, MAX_LABELS, MAX_TEXT, Text, map};
use stackpulse_common::runtime::{Kinds, Runtime};

use crate::instruction::opaque;
use crate::memory::Memory;
use crate::repeat::Step;
use crate::ring::Ring;

/// Its first turn finds the labels, and each other one looks at a place for one.
pub struct AddLabel;

impl AddLabel {
    pub const TURNS: u32 = 1 + 8 * map::MAX_BUCKETS as u32;
}

impl Step for AddLabel {
    const RUNTIME: Kinds = Kinds::GO;

    #[inline(always)]
    fn run(turn: u64, ring: Ring, memory: impl Memory, process: &Runtime) -> Option<()> {
        let walk = &mut ring.runtime_scratch().go_labels;
        if turn == 0 {
            start(walk, memory, process.go.labels.into())?;
            return ring.open_chunk(chunk::GO_LABELS, 0);
        }
        let index = turn - 1;
        let (mut key, mut to_value) = (walk.first.wrapping_add(32 * index), 16);
        if walk.bucket != 0 {
            let slot = index & 7;
            if slot == 0 && index != 0 {
                next_bucket(walk, memory)?;
            }
            if ((memory.word(walk.bucket) >> (8 * slot)) as u8) < map::LEAST_USED {
                return Some(());
            }
            (key, to_value) =
                (walk.bucket.wrapping_add(map::KEYS + 16 * slot), map::VALUES - map::KEYS);
        }
        let pair: &mut [Text; 2] = ring.at(ring.scratch().cursor)?;
        copy(&mut pair[0], memory, key);
        copy(&mut pair[1], memory, key.wrapping_add(to_value));
        ring.grow_chunk(size_of::<[Text; 2]>() as u64)?;
        walk.left = walk.left.wrapping_sub(1);
        (walk.left != 0).then_some(())
    }
}

/// `None` if there are no labels.
#[inline(always)]
fn start(walk: &mut LabelWalk, memory: impl Memory, offset: u64) -> Option<()> {
    let pointer = |address: u64| Some(memory.word(address)).filter(|&it| it != 0);
    let set = pointer(walk.goroutine.wrapping_add(offset))?;
    let first = pointer(set)?;
    let count = pointer(first)?;
    if count < map::MAX_COUNT {
        walk.first = pointer(first.wrapping_add(map::BUCKETS))?;
        let buckets = 1 << (memory.word(first.wrapping_add(map::LOG_BUCKETS)) & 7);
        (walk.bucket, walk.end, walk.left) =
            (walk.first, walk.first.wrapping_add(buckets * map::BUCKET), count);
    } else {
        (walk.first, walk.bucket, walk.left) = (first, 0, pointer(set.wrapping_add(8))?);
    }
    walk.left = walk.left.min(MAX_LABELS);
    Some(())
}

#[inline(always)]
fn next_bucket(walk: &mut LabelWalk, memory: impl Memory) -> Option<()> {
    walk.bucket = memory.word(walk.bucket.wrapping_add(map::OVERFLOW));
    if walk.bucket == 0 {
        walk.first = walk.first.wrapping_add(map::BUCKET);
        walk.bucket = walk.first;
    }
    (walk.first != walk.end).then_some(())
}

#[inline(always)]
fn copy(text: &mut Text, memory: impl Memory, string: u64) {
    let [address, len] = memory.words(string);
    let len = opaque(len.min(MAX_TEXT));
    // SAFETY: the length is checked against that of `bytes`.
    let is_read =
        len <= MAX_TEXT && unsafe { memory.copy(text.bytes.as_mut_ptr(), len as u32, address) };
    (text.address, text.len, text.is_read) = (address, len as u32, is_read.into());
}
