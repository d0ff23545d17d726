//! What user space has learned about stacks whose top the kernel does not know.
//!
//! Hints live in a direct-mapped table that both sides map. They only choose which memory is
//! copied, so a stale or torn one can cut a stack short, which is marked, but never falsify it.

use bytemuck::{Pod, Zeroable};

/// The size of the table.
pub const SLOTS: u32 = 1 << 14;
/// Stacks are copied, and hints are kept, in pieces of this size. It divides every page size.
pub const PAGE: u64 = 4096;
/// As [`Hint::bytes`]: copy as much as without a hint.
pub const UNBOUNDED: u32 = u32::MAX;
/// Stands for the stack pointer in the key of a process's hint for all its unknown stacks.
pub const ANY_STACK: u64 = 0;

/// How much to copy when the stack pointer is in some page.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Hint {
    /// [`Key::tag`].
    pub tag: u32,
    /// The distance from the start of that page to the stack's top.
    pub bytes: u32,
    /// Where on another stack the callers continue, or 0.
    pub link: u64,
}

/// A hint's place in the table.
#[derive(Clone, Copy)]
pub struct Key(u64);

impl Key {
    /// `space` is [`SampleHead::space`](crate::record::SampleHead::space).
    #[must_use]
    pub fn new(space: u64, stack_pointer: u64) -> Self {
        let mixed = (space ^ (stack_pointer / PAGE)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Self((mixed ^ (mixed >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15))
    }

    /// Below [`SLOTS`].
    #[must_use]
    pub fn slot(self) -> u32 {
        (self.0 >> (64 - SLOTS.ilog2())) as u32
    }

    /// Never 0, which marks an empty slot.
    #[must_use]
    pub fn tag(self) -> u32 {
        (self.0 >> 16) as u32 | 1
    }
}
