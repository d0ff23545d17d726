//! A ring of records with one writer at a time, a BPF program, and one reader.
//!
//! It is a value of a mapped BPF array: a [`RingHead`], then the records from [`DATA`] on. Unlike
//! the kernel's ring buffer it takes no lock, lets a record grow in place while a stack is copied
//! into it, and starts over whenever it is empty, so that a light load stays in the CPU's cache.
//!
//! The array holds the thread scan's ring, if threads are scanned, and then the rings of each CPU:
//!
//! - The first is for programs that run with interrupts off and not in an NMI. Two of those cannot
//!   overlap on a CPU, so they write it with no more ado.
//! - [`CLAIMED_RINGS`] more follow if a trigger fires in any other context. Its program may be
//!   interrupted or preempted by another, so it takes the first ring whose [`RingHead::claim`] it
//!   can set. It never waits: if all are taken, it counts a lost sample.

use bytemuck::{Pod, Zeroable};

use crate::runtime;

/// Enough for a preempted task, the task that runs, and an interrupt or NMI in that.
pub const CLAIMED_RINGS: u32 = 3;
/// The offset of the first record.
pub const DATA: u32 = size_of::<RingHead>().next_multiple_of(64) as u32;
/// Spare bytes after the last record, by which the verifier sees that any one write fits.
pub const SLACK: u32 = 8192 - DATA;

/// A lap in the high half and an offset in the low half. Positions only grow.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(pub u64);

impl Position {
    /// The distance from [`DATA`].
    #[must_use]
    pub fn offset(self) -> u64 {
        self.0 & 0xffff_ffff
    }

    /// The start of the next lap.
    #[must_use]
    pub fn next_lap(self) -> Self {
        Self((self.0 | 0xffff_ffff).wrapping_add(1))
    }

    /// Whether no wrap lies between the two.
    #[must_use]
    pub fn same_lap(self, other: Self) -> bool {
        self.0 >> 32 == other.0 >> 32
    }
}

/// The state of a ring.
#[repr(C)]
pub struct RingHead {
    /// The end of the finished records.
    pub head: Position,
    /// Where the writer last started over. The reader skips ahead to it.
    pub restart: Position,
    /// How many samples found no room.
    pub lost: u64,
    /// The time that writers have spent on their records.
    pub busy_ns: u64,
    /// Not 0 while a program has claimed the ring.
    pub claim: u64,
    /// Only in the array's first ring: how many samples were lost before they had a ring.
    pub lost_without_ring: u64,
    /// The writer's own variables. The verifier does not track map memory, so loops that keep
    /// their state here are checked once, not once for each turn.
    pub scratch: Scratch,
    _before_tail: [u64; 4],
    /// The end of what was read. It has a cache line of its own.
    pub tail: Position,
    _after_tail: [u64; 7],
    /// The variables of the runtimes' code.
    pub runtime_scratch: runtime::Scratch,
}
const _: () = assert!(core::mem::offset_of!(RingHead, tail).is_multiple_of(64));

/// The record that is being written.
#[repr(C)]
pub struct Scratch {
    /// The offset of its end.
    pub cursor: u64,
    /// The offset of its last chunk.
    pub chunk: u64,
    /// The user address at which that chunk ends, if it holds memory.
    pub chunk_end: u64,
    /// The next user address to copy.
    pub address: u64,
    /// The user address to stop at.
    pub end: u64,
    /// How many more bytes of stack, or later of an interpreter's texts, it may take.
    pub budget: u64,
    /// The ranges of user memory to copy.
    pub windows: [[u64; 2]; 3],
    /// Not 0 if the stack has no hint yet, so that the reader should see it soon.
    pub needs_hint: u64,
    /// When such a stack last woke the reader.
    pub hint_wakeup_ns: u64,
}

/// Wakes the reader, through a small BPF ring buffer.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct Wakeup {
    /// When a kernel module was loaded, or 0 if there is other work.
    pub module_loaded_ns: u64,
}
