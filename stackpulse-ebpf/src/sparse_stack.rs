//! Copies a few words in place of a thread's outer frames, while those stay as they were.

use aya_ebpf::helpers::bpf_loop;
use stackpulse_common::record::{ChunkHead, chunk};
use stackpulse_common::sparse_stack::{LEAST_OUTER, SparseStack, slot, suits};

use crate::instruction::{compiler_barrier, opaque};
use crate::maps::SPARSE_STACKS;
use crate::memory::{Current, Memory};
use crate::ring::Ring;

/// A chunk of one word.
#[repr(C)]
struct WordChunk {
    head: ChunkHead,
    value: u64,
}

/// Adds the sparse words of the stack from `bottom` to `top` to the record, and returns their
/// lowest address. If there are none, or a word has changed, the record stays as it was.
#[inline(always)]
pub fn copy(ring: Ring, key: u64, [bottom, top]: [u64; 2]) -> Option<u64> {
    extern "C" fn step(turn: u64, &(ring, sparse): &(Ring, &SparseStack)) -> i64 {
        i64::from(copy_word(ring, sparse, turn).is_none())
    }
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
    let mut context = (ring, sparse);
    // SAFETY: `step` has the signature that the helper calls, and `context` outlives the call.
    unsafe { bpf_loop(count as u32, step as *mut _, (&raw mut context).cast(), 0) };
    if ring.scratch().cursor == start + count * size_of::<WordChunk>() as u64
        && read_state() == state
    {
        return Some(floor);
    }
    ring.scratch().cursor = start;
    None
}

#[inline(always)]
fn copy_word(ring: Ring, sparse: &SparseStack, index: u64) -> Option<()> {
    let [address, expected] = *sparse.words.get(opaque(index) as usize)?;
    let word = ring.at::<WordChunk>(ring.scratch().cursor)?;
    word.head = ChunkHead { len: 8, kind: chunk::MEMORY, address };
    // SAFETY: the length is the field's.
    let is_read = unsafe { Current.copy((&raw mut word.value).cast(), 8, address) };
    (is_read && word.value == expected)
        .then(|| ring.scratch().cursor += size_of::<WordChunk>() as u64)
}
