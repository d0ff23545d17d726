//! Copies a few words in place of a thread's outer frames, while those stay as they were.

use stackpulse_common::record::{ChunkHead, chunk};
use stackpulse_common::runtime::Kinds;
use stackpulse_common::sparse_stack::{LEAST_OUTER, SparseStack, slot, suits};

use crate::instruction::{compiler_barrier, opaque};
use crate::maps::SPARSE_STACKS;
use crate::memory::{Current, Memory};
use crate::repeat::Step;
use crate::ring::Ring;

/// A chunk of one word.
#[repr(C)]
struct WordChunk {
    head: ChunkHead,
    value: u64,
}

/// Adds the sparse words of the stack from `bottom` to `top` to the record, and returns their
/// floor. If there are none, or a word has changed, the record stays as it was.
#[inline(always)]
pub fn copy(ring: Ring, key: u64, [bottom, top]: [u64; 2]) -> Option<u64> {
    if top.wrapping_sub(bottom) < LEAST_OUTER {
        return None;
    }
    let sparse = SPARSE_STACKS.get(slot(key))?;
    // SAFETY: it is in the map's value. User space changes it at any time.
    let read_state = || unsafe { (&raw const sparse.state).read_volatile() };
    let state = read_state();
    compiler_barrier();
    let (count, floor, start) = (state & 0xff, sparse.words[0][0], ring.scratch().cursor);
    if count == 0 || sparse.key != key || !suits(bottom, floor, top) {
        return None;
    }
    CopyWord::repeat(count as u32, ring, Current, sparse);
    if ring.scratch().cursor == start + count * size_of::<WordChunk>() as u64
        && read_state() == state
    {
        return Some(floor);
    }
    ring.scratch().cursor = start;
    None
}

struct CopyWord;

impl Step<SparseStack> for CopyWord {
    const RUNTIME: Kinds = Kinds::empty();

    #[inline(always)]
    fn run(turn: u64, ring: Ring, memory: impl Memory, sparse: &SparseStack) -> Option<()> {
        let [address, expected] = *sparse.words.get(opaque(turn) as usize)?;
        let word = ring.at::<WordChunk>(ring.scratch().cursor)?;
        word.head = ChunkHead { len: 8, kind: chunk::MEMORY, address };
        // SAFETY: the length is the field's.
        let is_read = unsafe { memory.copy((&raw mut word.value).cast(), 8, address) };
        (is_read && word.value == expected)
            .then(|| ring.scratch().cursor += size_of::<WordChunk>() as u64)
    }
}
