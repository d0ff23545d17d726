//! Sparse stacks: the few words of large outer frames that unwinding reads, so that the rest of
//! those frames need not be copied.
//!
//! While a thread's outer frames hold these words, BPF copies only them and what lies below. All
//! that it copies is read at the sample's instant, so a stale entry can cut a stack
//! short, which is marked, but never falsify it.

/// The size of the direct-mapped table.
pub const SLOTS: u32 = 64;
/// The most words of a sparse stack.
pub const MAX_WORDS: usize = 255;
/// A sparse stack stands for this much stack at least.
pub const LEAST_OUTER: u64 = 32 << 10;
/// It is used while no more than this lies below it, or a quarter of what it stands for.
pub const MOST_INNER: u64 = 32 << 10;

/// One thread's. It fills a page.
#[repr(C)]
pub struct SparseStack {
    /// The number of words in the low byte, and above that a sequence number.
    pub state: u64,
    /// The thread's [`key`].
    pub key: u64,
    /// Addresses and their values. The first is the floor: all below it is copied.
    pub words: [[u64; 2]; MAX_WORDS],
}

/// `space` is [`SampleHead::space`](crate::record::SampleHead::space).
#[must_use]
pub fn key(space: u64, tid: u32) -> u64 {
    space.wrapping_add(tid.into())
}

/// Below [`SLOTS`].
#[must_use]
pub fn slot(key: u64) -> u32 {
    key as u32 % SLOTS
}

/// Whether a sparse stack with that `floor` suits the stack from `bottom` to `top`.
#[must_use]
pub fn suits(bottom: u64, floor: u64, top: u64) -> bool {
    let outer = top.saturating_sub(floor);
    floor.wrapping_sub(bottom) <= MOST_INNER.max(outer / 4) && outer >= LEAST_OUTER
}
