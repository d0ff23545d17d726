//! Copies a few words in place of a thread's outer frames, while those stay as they were.

use aya_ebpf::helpers::bpf_loop;
use stackpulse_common::record::{ChunkHead, chunk};
use stackpulse_common::skeleton::{LEAST_OUTER, Skeleton, slot, suits};

use crate::instruction::{barrier, opaque};
use crate::maps::SKELETONS;
use crate::memory::{Current, Memory};
use crate::ring::Ring;

/// A chunk of one word.
#[repr(C)]
struct Bone {
    head: ChunkHead,
    value: u64,
}

/// Adds the skeleton of the stack from `bottom` to `top` to the record, and returns its lowest
/// address. If there is none, or a word has changed, the record stays as it was.
#[inline(always)]
pub fn copy(ring: Ring, key: u64, [bottom, top]: [u64; 2]) -> Option<u64> {
    extern "C" fn step(turn: u64, &(ring, skeleton): &(Ring, &Skeleton)) -> i64 {
        i64::from(copy_word(ring, skeleton, turn).is_none())
    }
    if top.wrapping_sub(bottom) < LEAST_OUTER {
        return None;
    }
    let skeleton = SKELETONS.get(slot(key))?;
    // SAFETY: it is in the map's value. User space changes it at any time.
    let read_state = || unsafe { (&raw const skeleton.state).read_volatile() };
    let state = read_state();
    barrier();
    let (count, floor, start) = (state & 0xff, skeleton.words[0][0], ring.scratch().cursor);
    if count == 0 || skeleton.key != key || !suits(bottom, floor, top) {
        return None;
    }
    let mut context = (ring, skeleton);
    // SAFETY: `step` has the signature that the helper calls, and `context` outlives the call.
    unsafe { bpf_loop(count as u32, step as *mut _, (&raw mut context).cast(), 0) };
    if ring.scratch().cursor == start + count * size_of::<Bone>() as u64 && read_state() == state {
        return Some(floor);
    }
    ring.scratch().cursor = start;
    None
}

#[inline(always)]
fn copy_word(ring: Ring, skeleton: &Skeleton, index: u64) -> Option<()> {
    let [address, expected] = *skeleton.words.get(opaque(index) as usize)?;
    let bone = ring.at::<Bone>(ring.scratch().cursor)?;
    bone.head = ChunkHead { len: 8, kind: chunk::MEMORY, address };
    // SAFETY: the length is the field's.
    let is_read = unsafe { Current.copy((&raw mut bone.value).cast(), 8, address) };
    (is_read && bone.value == expected).then(|| ring.scratch().cursor += size_of::<Bone>() as u64)
}
