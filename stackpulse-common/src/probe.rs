//! Probes in a target's code: where their arguments are, and the calls that they time.

use bytemuck::{Pod, Zeroable};

/// Where a probe finds a number. It is the probe's cookie.
///
/// The number is `base + (index << shift) + displacement`, or is in memory at that address.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Operand {
    /// In bytes.
    pub displacement: i32,
    /// A word of `struct pt_regs`, or [`Self::NO_REGISTER`].
    pub base: u8,
    /// Likewise.
    pub index: u8,
    /// The shift in the bits of [`Self::SHIFT`], and the other flags.
    pub flags: u8,
    /// 1, 2, 4 or 8.
    pub size: u8,
}

impl Operand {
    /// Counts as 0.
    pub const NO_REGISTER: u8 = u8::MAX;
    /// A mask.
    pub const SHIFT: u8 = 3;
    /// The sum is an address.
    pub const IN_MEMORY: u8 = 4;
    /// A negative number, such as an error, counts as 0.
    pub const SIGNED: u8 = 8;
}

/// Where the kernel keeps what it needs to run a probed instruction in another place.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[expect(missing_docs, reason = "the names are the kernel's")]
pub struct Offsets {
    pub task_utask: u32,
    pub utask_vaddr: u32,
    pub utask_xol_vaddr: u32,
}

/// The most calls that can be in progress. Beyond that, the oldest are forgotten.
pub const MAX_CALLS: u32 = 1 << 15;

/// What a call's entry and its exit have in common, and no other call that is in progress. A fiber or
/// a goroutine may change threads, and Go moves stacks.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct CallKey {
    /// The process.
    pub pid: u32,
    /// [`Config::trigger`](crate::config::Config::trigger).
    pub trigger: u32,
    /// The address of its `g`, or 0.
    pub goroutine: u64,
    /// The stack pointer, or in a goroutine its distance from the top.
    pub frame: u64,
    /// Keeps a call that an exception has left from being ended by another's return.
    pub return_address: u64,
}

/// A call in progress.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Call {
    /// On the records' clock.
    pub start_ns: u64,
    /// 0 until it returns.
    pub duration_ns: u64,
    /// Tells whether the timer or the scheduler can have sampled it.
    pub progress: u64,
    /// The thread that began it.
    pub tid: u64,
}

/// Follows the head of a [`kind::CALL`](crate::record::kind::CALL).
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct EndedCall {
    /// Which one.
    pub key: CallKey,
    /// Its times.
    pub call: Call,
}

/// What a call counts for when some must be [chosen](crate::choice). The many short ones have equal
/// chances, so their number stays true, and the few long ones have more, so their time does.
#[must_use]
#[inline]
pub const fn value_of_call(duration_ns: u64) -> u64 {
    1 + (duration_ns >> 14)
}
