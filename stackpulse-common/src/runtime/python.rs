//! CPython's frames, which BPF follows at the instant of a sample.
//!
//! A [`chunk::INTERPRETED`](crate::record::chunk::INTERPRETED) holds a [`Link`] for each frame, the
//! innermost first. A code object may be freed long before its sample is read, so BPF also copies
//! its texts, until user space has entered its key in the memo: a direct-mapped table of words.

use bytemuck::{Pod, Zeroable};

/// The size of the memo.
pub const MEMO_SLOTS: u32 = 1 << 15;

/// The place of `key` in the memo.
#[must_use]
pub fn memo_slot(key: u64) -> u32 {
    (key >> (64 - MEMO_SLOTS.ilog2())) as u32
}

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
    pub interpreter_next: u16,
    pub interpreter_threads: u16,
    pub thread_next: u8,
    pub thread_interpreter: u8,
    pub thread_id: u8,
    /// Or 0, if `cframe_frame` leads there.
    pub thread_frame: u8,
    /// Or 0. Each call of the evaluator keeps a `cframe` on the C stack.
    pub thread_cframe: u8,
    pub cframe_frame: u8,
    pub cframe_previous: u8,
    pub frame_previous: u8,
    pub frame_code: u8,
    /// A pointer into the bytecode, or without `code_bytecode` an index.
    pub frame_instruction: u8,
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
    /// The length of a `str` or a `bytes`. A string's hash and its state are the next two words.
    pub object_length: u8,
    pub bytes_data: u8,
    pub ascii_data: u8,
    pub unicode_data: u8,
    pub reserved: [u8; 3],
}

/// What a [`Link`] stands for.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct LinkFlags(u32);

bitflags::bitflags! {
    impl LinkFlags: u32 {
        /// It runs a function.
        const FUNCTION = 1;
        /// It is the outermost frame of one call of the evaluator.
        const ENTRY = 1 << 1;
        /// Three [`Text`]s follow: the name, the file and the table of lines.
        const DESCRIBED = 1 << 2;
        /// It is no frame: the chain has ended as it should.
        const END = 1 << 3;
        /// It is no frame: the next one could not be read.
        const BROKEN = 1 << 4;
    }
}

/// A frame.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Link {
    /// A hash that differs for a later code object at the same address.
    pub key: u64,
    /// An address in the native frame of a call of the evaluator, or 0.
    pub anchor: u64,
    /// The index in the bytecode.
    pub instruction: i32,
    /// The line on which the function starts.
    pub first_line: u32,
    /// What it stands for.
    pub flags: LinkFlags,
    /// Unused.
    pub reserved: u32,
}

/// Is followed by its bytes, and padding to a multiple of 8.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Text {
    /// In bytes.
    pub len: u32,
    /// The size of a character; 0 if the text could not be read.
    pub unit: u32,
}

/// The variables of BPF's loops.
#[repr(C)]
pub struct Walk {
    /// The next interpreter whose threads are to be searched.
    pub interpreter: u64,
    /// The thread state in hand.
    pub thread: u64,
    /// The next frame.
    pub frame: u64,
    /// The `cframe` of that frame.
    pub cframe: u64,
    /// The start of each key.
    pub seed: u64,
    /// The last key that was described.
    pub described: u64,
}
