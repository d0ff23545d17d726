//! The records in a ring. Each is a multiple of 8 bytes long.

use bytemuck::{Pod, Zeroable};

/// The values of [`RecordHead::kind`].
pub mod kind {
    /// The records continue at the start of the ring.
    pub const WRAP: u32 = 0;
    /// A [`SampleHead`](super::SampleHead) and chunks: a thread on a CPU.
    pub const SAMPLE: u32 = 1;
    /// The same, without a kernel stack: a thread off the CPU.
    pub const WAITING: u32 = 2;
    /// A [`Report`](crate::wait::Report) and kernel addresses.
    pub const REPORT: u32 = 3;
}

/// The bits of [`SampleHead::flags`].
pub mod flag {
    /// The thread has a user context, which the registers hold.
    pub const USER: u32 = 1;
    /// That context is 32 bits wide.
    pub const COMPAT: u32 = 1 << 1;
    /// The instruction pointer follows a system call that is in progress.
    pub const IN_SYSCALL: u32 = 1 << 2;
    /// The stack goes on beyond the most that may be copied.
    pub const CUT: u32 = 1 << 3;
    /// The stack's top was not known for sure, so a hint would help.
    pub const WANTS_HINT: u32 = 1 << 4;
    /// The stack is not the one that the thread started on.
    pub const AWAY: u32 = 1 << 5;
    /// The thread was just made by `clone`, and has not run an instruction.
    pub const NEWBORN: u32 = 1 << 6;
    /// Of the outer frames, only a [`skeleton`](crate::skeleton) was copied.
    pub const SKELETON: u32 = 1 << 7;
}

/// The values of [`ChunkHead::kind`].
pub mod chunk {
    /// Kernel addresses, the innermost first.
    pub const KERNEL_STACK: u32 = 0;
    /// User memory at the chunk's address.
    pub const MEMORY: u32 = 1;
    /// A [`GoContext`](crate::runtime::GoContext).
    pub const GO: u32 = 2;
    /// The frames of an interpreter, as [`python`](crate::runtime::python) describes them.
    pub const INTERPRETED: u32 = 3;
}

/// The general registers in DWARF's order, then the instruction pointer.
#[cfg(any(target_arch = "x86_64", bpf_target_arch = "x86_64"))]
pub const REGISTERS: usize = 17;
/// The general registers in DWARF's order, then the instruction pointer.
#[cfg(any(target_arch = "aarch64", bpf_target_arch = "aarch64"))]
pub const REGISTERS: usize = 33;

/// The kernel's default for `perf_event_max_stack`.
pub const MAX_KERNEL_FRAMES: usize = 127;

/// Starts every record.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct RecordHead {
    /// The record's length, with this head.
    pub len: u32,
    /// One of [`kind`].
    pub kind: u32,
    /// On `CLOCK_MONOTONIC`.
    pub time_ns: u64,
}

/// A thread and its registers.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct SampleHead {
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// The thread's name, ended by a NUL.
    pub comm: [u64; 2],
    /// The id of its cgroup.
    pub cgroup: u64,
    /// Tells this address space from others, for hints.
    pub space: u64,
    /// Of [`flag`].
    pub flags: u32,
    /// Aligns the registers.
    pub padding: u32,
    /// The user registers, also when the thread was in the kernel.
    pub registers: [u64; REGISTERS],
}

/// Starts each part of a sample that has no fixed size.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct ChunkHead {
    /// The length of what follows.
    pub len: u32,
    /// One of [`chunk`].
    pub kind: u32,
    /// For [`chunk::MEMORY`].
    pub address: u64,
}
