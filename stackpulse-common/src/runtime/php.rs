//! PHP, whose frames BPF sends as an [`interpreter`](super::interpreter)'s chain.
//!
//! A link's instruction is its line, and a function has three texts: its name, its class's name and
//! its file. The chain's state is [`MAIN_THREAD`] or 0.

use bytemuck::{Pod, Zeroable};

/// The sampled thread is the first of its process.
pub const MAIN_THREAD: u32 = 1;

/// An engine in a process.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Php {
    /// The address of `executor_globals`.
    pub globals: u64,
    /// Keeps its keys apart from those of unrelated processes. Forked workers share it.
    pub seed: u64,
    /// That of its version.
    pub layout: Layout,
}

/// The byte offsets that differ between versions, each named `structure_member`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[expect(missing_docs, reason = "the names say which members they are")]
pub struct Layout {
    pub globals_frame: u16,
    pub function_opline_count: u8,
    pub function_oplines: u8,
    pub function_file: u8,
    pub function_first_line: u8,
    pub generator_frame: u8,
    /// The generator that this one yields from.
    pub generator_delegate: u8,
}

/// The variables of BPF's loop.
#[repr(C)]
pub struct Walk {
    /// The next `zend_execute_data`.
    pub frame: u64,
    /// The next generator of a `yield from` chain, which comes before that frame; or 0.
    pub generator: u64,
    /// The last of those frames that had a function.
    pub callee: u64,
    /// Not 0 if another frame must follow that one.
    pub needs_caller: u64,
    /// The register in which the VM keeps the innermost frame's opline; 0 for the other frames.
    pub opline: u64,
    /// Not 0 once the walk has left a fiber for the code that resumed it.
    pub is_in_resumer: u64,
    /// For each of the three texts, the last string and its part of a key.
    pub digests: [[u64; 2]; 3],
    /// The end of a string that has no hash.
    pub tail: [u64; 8],
}
