//! Language runtimes that need BPF to find their stacks or to copy their frames.
//!
//! Each has a module here, a bit in [`Kinds`], and a field in [`Runtime`] and in [`Scratch`]. BPF
//! maps whose names start with the name of its bit, as `PYTHON_MEMO` does, are created only when
//! its code is loaded.

pub mod go;
pub mod python;

use bytemuck::{Pod, Zeroable};

pub use go::GoContext;

/// How many processes can have a [`Runtime`] at once.
pub const MAX_PROCESSES: u32 = 8192;

/// A set of runtimes.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Kinds(u32);

bitflags::bitflags! {
    impl Kinds: u32 {
        /// Go.
        const GO = 1;
        /// CPython.
        const PYTHON = 1 << 1;
    }
}

impl Kinds {
    /// Those whose frames are not on the native stack, which looks whole without them.
    pub const INTERPRETERS: Self = Self::PYTHON;
}

/// What user space found out about a process. A forked child inherits it.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Runtime {
    /// Which of the other fields are set.
    pub kinds: Kinds,
    /// For [`Kinds::GO`].
    pub go: go::Go,
    /// For [`Kinds::PYTHON`].
    pub python: python::Python,
}

/// What the runtimes' BPF code keeps while it writes one record.
#[repr(C)]
pub struct Scratch {
    /// Found while the stacks are located, and written after they are copied.
    pub go: GoContext,
    /// The state of the walk.
    pub python: python::Walk,
}
