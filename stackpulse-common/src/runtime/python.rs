//! What BPF needs to follow CPython's frames, as an [`interpreter`](super::interpreter)'s chain.
//!
//! Three texts describe a code object: its name, its file and its table of lines.

use bytemuck::{Pod, Zeroable};

/// An interpreter in a process.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Python {
    /// The address of `_PyRuntime`.
    pub runtime: u64,
    /// Tells its keys from those of earlier programs with the same process id.
    pub seed: u64,
    /// That of its version.
    pub layout: Layout,
}

/// Byte offsets in CPython's structures, each named `structure_member`. Where a comment says so,
/// 0 stands for a member that the version lacks.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[expect(missing_docs, reason = "the names say which members they are")]
pub struct Layout {
    pub runtime_interpreters: u16,
    /// Or 0, if `interpreter_gil` points to it.
    pub runtime_gil: u16,
    pub interpreter_next: u16,
    pub interpreter_threads: u16,
    /// Or 0.
    pub interpreter_gil: u16,
    /// The last thread to hold it. The next word says whether it is locked.
    pub gil_holder: u8,
    pub gil_condition: u8,
    /// 1 in a free-threaded build, where the lock starts with whether it is in use.
    pub gil_is_optional: u8,
    pub thread_next: u8,
    pub thread_interpreter: u8,
    pub thread_id: u8,
    /// Or 0, if `cframe_frame` leads there.
    pub thread_frame: u8,
    /// Or 0. It points to a frame that lies under all others, and runs nothing.
    pub thread_base_frame: u8,
    /// Or 0. Each call of the evaluator keeps a `cframe` on the C stack.
    pub thread_cframe: u8,
    pub cframe_frame: u8,
    pub cframe_previous: u8,
    pub frame_previous: u8,
    pub frame_code: u8,
    /// A pointer into the bytecode, or without `code_bytecode` an index.
    pub frame_instruction: u8,
    /// Or 0. The index in `code_copies` of the bytecode that it runs.
    pub frame_copy: u8,
    /// A byte that is at least `least_entry` in the frame with which the evaluator was called.
    pub frame_entry: u8,
    pub least_entry: u8,
    /// 1 if that frame runs no function, and is itself on the C stack.
    pub entry_is_shim: u8,
    pub code_name: u8,
    pub code_file: u8,
    pub code_lines: u8,
    pub code_first_line: u8,
    /// Or 0. No two code objects share one.
    pub code_version: u8,
    /// Or 0.
    pub code_bytecode: u8,
    /// Or 0. It points to a count, and then to each thread's own copy of the bytecode.
    pub code_copies: u8,
    /// The length of a `str` or a `bytes`. A string's hash and its state are the next two words.
    pub object_length: u8,
    pub bytes_data: u8,
    pub ascii_data: u8,
    pub unicode_data: u8,
    /// Where in a string's state the bits `kind` (three), `compact` and `ascii` start.
    pub string_kind_bit: u8,
}

/// The values of [`ChainHead::state`](super::interpreter::ChainHead::state): what the thread has to
/// do with its interpreter's global lock.
pub mod gil {
    /// There is none.
    pub const NONE: u32 = 0;
    /// It holds it.
    pub const HELD: u32 = 1;
    /// It waits for it.
    pub const WAITING: u32 = 2;
    /// Neither.
    pub const RELEASED: u32 = 3;
}

/// The variables of BPF's loops.
#[repr(C)]
pub struct Walk {
    /// The next interpreter whose threads are to be searched.
    pub interpreter: u64,
    /// The thread state in hand.
    pub thread: u64,
    /// A state of the task's thread that has no frames.
    pub idle_thread: u64,
    /// The frame at which the chain ends, besides 0.
    pub base_frame: u64,
    /// The next frame.
    pub frame: u64,
    /// The `cframe` of that frame.
    pub cframe: u64,
    /// The futex that the task waits on.
    pub futex: u64,
    /// The next of those that wait for the lock.
    pub waiter: u64,
    /// One of [`gil`].
    pub gil: u32,
}
