//! Go, whose threads move between a goroutine's stack and their own system stack.

use bytemuck::{Pod, Zeroable};

/// A Go program in a process.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Go {
    /// The offset from the thread pointer to the pointer to the running `g`.
    pub tls_offset: i32,
}

/// The two stacks of a Go thread, and where each was left for the other.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct GoContext {
    /// The bounds of the current goroutine's stack; zero if the thread has none.
    pub goroutine_stack: [u64; 2],
    /// The goroutine's saved stack pointer.
    pub goroutine_sp: u64,
    /// The goroutine's saved instruction pointer.
    pub goroutine_pc: u64,
    /// The saved stack pointer of the thread's system stack.
    pub system_sp: u64,
}
