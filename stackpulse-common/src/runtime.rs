//! Processes whose language runtime keeps stacks that BPF must find.

use crate::plain;
use crate::python::Python;

/// The bits of [`Runtime::kind`].
pub mod kind {
    /// Go.
    pub const GO: u32 = 1;
    /// CPython.
    pub const PYTHON: u32 = 1 << 1;
}

/// What user space found out about a process. A forked child inherits it.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Runtime {
    /// Of [`kind`].
    pub kind: u32,
    /// Go: the offset from the thread pointer to the pointer to the running `g`.
    pub tls_offset: i32,
    /// For [`kind::PYTHON`].
    pub python: Python,
}
plain!(Runtime, 8 + size_of::<Python>());

/// The two stacks of a Go thread, and where each was left for the other.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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
plain!(GoContext, 40);
