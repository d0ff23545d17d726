//! Language runtimes that need BPF to find their stacks or to copy their frames.
//!
//! Each has a module here, a bit in [`Kinds`], and a field in [`Runtime`] and in [`Scratch`]. BPF
//! maps whose names start with the name of its bit, as `PYTHON_MEMO` does, are created only when
//! its code is loaded.

pub mod go;
pub mod interpreter;
pub mod otel;
pub mod php;
pub mod python;
pub mod ruby;
pub mod v8;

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
        /// V8.
        const V8 = 1 << 2;
        /// CPython.
        const PYTHON = 1 << 1;
        /// PHP.
        const PHP = 1 << 3;
        /// Ruby.
        const RUBY = 1 << 4;
        /// OpenTelemetry's thread context.
        const OTEL = 1 << 5;
    }
}

impl Kinds {
    /// Those whose frames are not on the native stack, which looks whole without them.
    pub const INTERPRETERS: Self = Self::PYTHON.union(Self::PHP).union(Self::RUBY);
}

/// What user space found out about a process. A forked child inherits it.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Runtime {
    /// Which of the other fields are set.
    pub kinds: Kinds,
    /// For [`Kinds::GO`].
    pub go: go::Go,
    /// Keeps what follows aligned.
    pub unused: u32,
    /// For [`Kinds::PHP`].
    pub php: php::Php,
    /// For [`Kinds::V8`].
    pub v8: v8::V8,
    /// For [`Kinds::PYTHON`].
    pub python: python::Python,
    /// For [`Kinds::RUBY`].
    pub ruby: ruby::Ruby,
    /// For [`Kinds::OTEL`]: the pointer to a thread's record.
    pub otel: interpreter::ThreadLocal,
}

/// What the runtimes' BPF code keeps while it writes one record.
#[repr(C)]
pub struct Scratch {
    /// Found while the stacks are located, and written after they are copied.
    pub go: GoContext,
    /// The walk of its labels.
    pub go_labels: go::LabelWalk,
    /// The state of V8's walk.
    pub v8: v8::Walk,
    /// Of the chain that is being written.
    pub interpreter: interpreter::Writer,
    /// The state of PHP's walk.
    pub php: php::Walk,
    /// The state of the walk.
    pub python: python::Walk,
    /// The same for Ruby.
    pub ruby: ruby::Walk,
}
