//! The records in a ring. Each is a multiple of 8 bytes long.

use bytemuck::{Pod, Zeroable};

use crate::runtime::Kinds;

/// The values of [`RecordHead::kind`].
pub mod kind {
    /// The records continue at the start of the ring.
    pub const WRAP: u8 = 0;
    /// A [`SampleHead`](super::SampleHead) and chunks: a thread on a CPU.
    pub const SAMPLE: u8 = 1;
    /// The same, without a kernel stack: a thread off the CPU.
    pub const WAITING: u8 = 2;
    /// A [`Report`](crate::wait::Report) and kernel addresses.
    pub const REPORT: u8 = 3;
    /// A [`Wake`](crate::wake::Wake) and kernel addresses.
    pub const WAKE: u8 = 4;
    /// As [`WAITING`]: the thread behind the [`WAKE`] before it.
    pub const WAKER: u8 = 5;
    /// As [`WAITING`]: a thread that has just come out of a long wait.
    pub const RESUMED: u8 = 6;
    /// A [`Moved`](crate::resident::Moved).
    pub const MOVED: u8 = 16;
    /// The id of a process that is killed for lack of memory, in 8 bytes.
    pub const KILLED: u8 = 17;
    /// An [`EndedCall`](crate::probe::EndedCall).
    pub const CALL: u8 = 12;
    /// A [`Block`](crate::heap::Block) that was freed.
    pub const FREE: u8 = 8;
}

/// What is known of a sample's user context and stack.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct SampleFlags(u32);

bitflags::bitflags! {
    impl SampleFlags: u32 {
        /// The thread has a user context, which the registers hold.
        const USER = 1;
        /// That context is 32 bits wide.
        const COMPAT = 1 << 1;
        /// The instruction pointer follows a system call that is in progress.
        const IN_SYSCALL = 1 << 2;
        /// The stack goes on beyond the most that may be copied.
        const CUT = 1 << 3;
        /// The stack's top was not known for sure, so a [hint](crate::stack_hint) would help.
        const WANTS_HINT = 1 << 4;
        /// The stack is not the one that the thread started on.
        const OTHER_STACK = 1 << 5;
        /// The thread was just made by `clone`, and has not run an instruction.
        const NEWBORN = 1 << 6;
        /// Of the outer frames, only the words of a [sparse stack](crate::sparse_stack) were copied.
        const SPARSE = 1 << 7;
        /// The byte before the instruction pointer is x86's breakpoint.
        const AFTER_BREAKPOINT = 1 << 15;
    }
}

/// The values of [`ChunkHead::kind`].
pub mod chunk {
    /// Kernel addresses, the innermost first.
    pub const KERNEL_STACK: u32 = 0;
    /// User memory at the chunk's address.
    pub const MEMORY: u32 = 1;
    /// A [`GoContext`](crate::runtime::GoContext).
    pub const GO: u32 = 2;
    /// The frames of an interpreter, as [`interpreter`](crate::runtime::interpreter) has them.
    pub const INTERPRETED: u32 = 3;
    /// V8's [`Activation`](crate::runtime::v8::Activation)s.
    pub const V8: u32 = 4;
    /// A goroutine's labels, as [`Text`](crate::runtime::go::Text)s.
    pub const GO_LABELS: u32 = 16;
    /// OpenTelemetry's [record of a thread's span](crate::runtime::otel).
    pub const SPAN: u32 = 17;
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
    pub kind: u8,
    /// [`Config::trigger`](crate::config::Config::trigger) of the program that wrote it.
    pub trigger: u8,
    /// Where that program ran.
    pub cpu: u16,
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
    /// A hash of the address space, which keys stack hints and sparse stacks.
    pub space: u64,
    /// About the user context and its stack.
    pub flags: SampleFlags,
    /// The process's runtimes whose code the sampler did not have yet.
    pub missing_runtimes: Kinds,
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
