//! A ring of records with one writer at a time, a BPF program, and one reader.
//!
//! It is a value of a mapped BPF array: a [`RingHead`], then the records from [`DATA`] on. Unlike
//! the kernel's ring buffer it takes no lock, lets a record grow in place while a stack is copied
//! into it, and starts over whenever it is empty, so that a light load stays in the CPU's cache.
//!
//! The array holds the thread scan's ring, if threads are scanned, and then a group for each CPU:
//!
//! - The first is for programs that run with interrupts off and not in an NMI. Two of those cannot
//!   overlap on a CPU, so they write it with no more ado.
//! - [`CLAIMED_RINGS`] more follow if a trigger fires in any other context. Its program may be
//!   interrupted or preempted by another, so it takes the first ring whose [`RingHead::claim`] it
//!   can set. It never waits: if all are taken, it counts a lost sample. One is enough if all such
//!   programs run in tasks, with preemption off.
//!
//! A ring must hold the deepest stack, however seldom one comes. So under a slow timer several CPUs
//! share a group, all of whose rings are claimed.

use bytemuck::{Pod, Zeroable};

use crate::choice::Taken;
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
    /// The time that writers have spent on their records, but for the stacks of waits and counted events.
    pub busy_ns: u64,
    /// Not 0 while a program has claimed the ring.
    pub claim: u64,
    /// Only in the array's first ring: how many samples were lost before they had a ring.
    pub lost_without_ring: u64,
    /// The writer's own variables. The verifier does not track map memory, so loops that keep
    /// their state here are checked once, not once for each turn.
    pub scratch: Scratch,
    /// The time that writers have spent on those stacks.
    pub wait_busy_ns: u64,
    /// Only in the legacy objects: its place in the array, by which a loop finds it again.
    pub index: u64,
    _before_tail: [u64; 6],
    /// The end of what was read. It has a cache line of its own.
    pub tail: Position,
    /// The reader asks for this many times fewer samples of counted events. 0 is 1.
    pub stride: u64,
    _after_tail: [u64; 6],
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
    /// From when on such a stack may wake the reader.
    pub next_hint_wakeup_ns: u64,
    /// Only in the legacy objects: the next node in a search of the tree of mappings.
    pub node: u64,
    /// What will end the record of a counted event.
    pub taken: Taken,
    /// The mean length of the last such records.
    pub mean_len: u64,
}

/// Wakes the reader, through a small BPF ring buffer.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct Wakeup {
    /// One of [`cause`], or 0 if the rings need a visit.
    pub cause: u64,
    /// When it happened.
    pub time_ns: u64,
}

/// The values of [`Wakeup::cause`].
pub mod cause {
    /// A kernel module was loaded.
    pub const MODULE: u64 = 1;
    /// A CPU is on its way online or offline.
    pub const CPU: u64 = 2;
    /// A process has become a target.
    pub const TARGET: u64 = 3;
}
