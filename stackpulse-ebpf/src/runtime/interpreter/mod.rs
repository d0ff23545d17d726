//! Writes the chain of an interpreter's frames, which [`stackpulse_common::runtime::interpreter`]
//! describes.
//!
//! A runtime calls [`open`], and then, at most [`max_frames`] times, [`next_link`]. It fills that
//! in, and if [`wants_texts`] says so, calls [`add_text`] for each of the function's texts.

pub mod thread_local;

use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::maps::Array;
use stackpulse_common::record::{ChunkHead, chunk};
use stackpulse_common::runtime::Kinds;
use stackpulse_common::runtime::interpreter::{
    ChainHead, Link, LinkFlags, MEMO_SLOTS, Text, memo_slot,
};

use crate::instruction::opaque;
use crate::maps::config;
use crate::memory::Memory;
use crate::ring::Ring;

/// The most bytes of a name or a path.
pub const MAX_STRING: u64 = 4096;
/// The most bytes of any text, such as a table of lines.
pub const MAX_TEXT: u64 = 32 << 10;
/// No further function is described in a sample once this much has been.
const DESCRIPTIONS: u64 = 24 << 10;

/// The keys of the functions that user space knows. Each runtime has one, as `PYTHON_MEMO`.
pub type Memo = Array<u64>;

pub const fn memo() -> Memo {
    Array::with_max_entries(MEMO_SLOTS, BPF_F_MMAPABLE)
}

/// A copy of the start of one of the interpreter's structures. Any `u8` is an offset in it.
pub struct Object([u8; 256 + 8]);

#[expect(clippy::cast_ptr_alignment, reason = "the ring aligns it, and C has aligned its fields")]
impl Object {
    /// Copies the bytes at `address` up to the word at offset `last`, and no more, since a structure
    /// can be the last thing in its page. If that fails, they are zeros.
    #[inline(always)]
    pub fn read(&mut self, memory: impl Memory, address: u64, last: u8) -> Option<()> {
        // SAFETY: the length is 256 at most.
        unsafe { memory.copy(self.0.as_mut_ptr(), u32::from(last | 7) + 1, address) }.then_some(())
    }

    #[inline(always)]
    pub fn word(&self, offset: u8) -> u64 {
        // SAFETY: see the type.
        unsafe { self.0.as_ptr().add(offset.into()).cast::<u64>().read_volatile() }
    }

    #[inline(always)]
    pub fn half(&self, offset: u8) -> u32 {
        // SAFETY: see the type.
        unsafe { self.0.as_ptr().add(offset.into()).cast::<u32>().read_volatile() }
    }

    #[inline(always)]
    pub fn byte(&self, offset: u8) -> u8 {
        self.0[usize::from(offset)]
    }
}

/// The link that is being made, and after it room for the memory that it is made from, which
/// spares the stack. The first text, or the next link, overwrites `object`.
#[repr(C, align(8))]
pub struct Workspace {
    pub link: Link,
    pub object: Object,
}

/// The chain takes about as much as the evaluator's native frames would, at most.
#[inline(always)]
pub fn max_frames() -> u32 {
    (config!(max_stack) / 512).max(256)
}

/// The most that a chain takes, given the most that each of a function's `texts` does.
#[inline(always)]
pub fn max_len<const N: usize>(texts: [u64; N]) -> u64 {
    let fixed = size_of::<(ChunkHead, ChainHead, Workspace, [[Text; 2]; N])>() as u64;
    let links = u64::from(max_frames()) * size_of::<Link>() as u64;
    fixed + DESCRIPTIONS + texts.into_iter().sum::<u64>() + links
}

/// Adds `word` to a key.
#[inline(always)]
pub fn mix(key: u64, word: u64) -> u64 {
    (key.rotate_left(29) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// Starts a chain, whose keys start from `seed`.
#[inline(always)]
pub fn open(ring: Ring, runtime: Kinds, state: u32, seed: u64) -> Option<()> {
    let writer = &mut ring.runtime_scratch().interpreter;
    (writer.seed, writer.described, ring.scratch().budget) = (seed, 0, DESCRIPTIONS);
    ring.open_chunk(chunk::INTERPRETED, 0)?;
    *ring.at(ring.scratch().cursor)? = ChainHead { runtime, state };
    ring.grow_chunk(size_of::<ChainHead>() as u64)
}

/// What [`open`] was given.
#[inline(always)]
pub fn seed(ring: Ring) -> u64 {
    ring.runtime_scratch().interpreter.seed
}

/// Adds a link, which is [`LinkFlags::BROKEN`] until the caller sets its flags.
#[inline(always)]
pub fn next_link<'a>(ring: Ring) -> Option<&'a mut Workspace> {
    let workspace: &mut Workspace = ring.at(ring.scratch().cursor)?;
    workspace.link = Link { flags: LinkFlags::BROKEN, ..Link::default() };
    ring.grow_chunk(size_of::<Link>() as u64)?;
    Some(workspace)
}

/// Whether the caller must now add all texts of the link, whose key and flags are set.
#[inline(always)]
pub fn wants_texts(ring: Ring, memo: &Memo, link: &mut Link) -> bool {
    let (key, writer) = (link.key, &mut ring.runtime_scratch().interpreter);
    if memo.get(memo_slot(key)).is_none_or(|known| *known == key)
        || writer.described == key
        || ring.scratch().budget == 0
    {
        return false;
    }
    writer.described = key;
    link.flags |= LinkFlags::DESCRIBED;
    true
}

/// Adds the `len` bytes at `start`, whose characters have `unit` bytes each. The caller keeps `len`
/// within what it told [`max_len`]. A text that a function lacks has the length 0.
#[inline(always)]
pub fn add_text(ring: Ring, memory: impl Memory, start: u64, len: u64, unit: u32) -> Option<()> {
    #[repr(C)]
    struct Room(Text, [u8; MAX_TEXT as usize]);
    let Room(text, bytes) = ring.within(ring.scratch().cursor)?;
    let len = opaque(len);
    // SAFETY: the length is checked against the room's.
    let is_read = len <= MAX_TEXT && unsafe { memory.copy(bytes.as_mut_ptr(), len as u32, start) };
    *text = if is_read { Text { len: len as u32, unit } } else { Text { len: 0, unit: 0 } };
    let taken = size_of::<Text>() as u64 + u64::from(text.len).next_multiple_of(8);
    ring.scratch().budget = ring.scratch().budget.saturating_sub(taken);
    ring.grow_chunk(taken)
}
