//! What the probes on allocators share with user space.

use bytemuck::{Pod, Zeroable};

use crate::probe::Operand;

/// How many sampled blocks of probed functions can be live.
pub const MAX_BLOCKS: u32 = 1 << 17;
/// How many different [`Operands`] the targets' own USDT probes can have.
pub const MAX_OPERANDS: u32 = 256;

/// The only value of a mapped array. BPF adds to the counts, and user space sets the rest.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct Control {
    /// Calls of the functions that allocate, as long as they have probes.
    pub calls: u64,
    /// Calls of those that free, which always have them.
    pub frees: u64,
    /// How many calls were timed from the probe on their entry to that on their return.
    pub timed_calls: u64,
    /// The sum of those times.
    pub timed_ns: u64,
    /// The number of the time in which all probes are in place. Between those it is 0, and no call is sampled.
    pub window: u64,
    /// The reader is woken when [`Self::calls`] reaches this.
    pub wake_at: u64,
    /// All targets together may have one sample in this time.
    pub sample_gap_ns: u64,
    /// The least weight of a sample, as a power of two, so that the table of blocks does not fill up.
    pub table_bits: u64,
}

/// The values of [`Allocation::source`].
pub mod source {
    /// Probes on an allocator's function.
    pub const FUNCTION: u32 = 0;
    /// The USDT probe of the library that we preload.
    pub const PRELOAD: u32 = 1;
    /// A USDT probe of the program's own.
    pub const PROGRAM: u32 = 2;
    /// A probe on the slow path of HotSpot's allocation.
    pub const JAVA: u32 = 3;
}

/// Ends the record of a sampled allocation.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct Allocation {
    /// The block's address, or for Java that of the object's `Klass`.
    pub address: u64,
    /// The bytes that were asked for.
    pub size: u64,
    /// The bytes that it stands for.
    pub weight: u64,
    /// [`Control::calls`] at the time.
    pub call: u64,
    /// One of [`source`].
    pub source: u32,
    /// Not 0 if its free would go unseen, since the table of blocks is full.
    pub is_untracked: u32,
}

/// A sampled block. It is the key of their table, and the body of a record of its free.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Block {
    /// The process.
    pub pid: u64,
    /// The block's address.
    pub address: u64,
}

/// Where the arguments of a USDT probe are.
pub type Operands = [Operand; 3];
