//! Ruby's control frames, which BPF sends as [a chain](super::interpreter).
//!
//! Each link that is described has five texts: the label, the class's path, the file, the entries of
//! the table of lines, and their index. A method in C has only the first two.

use bytemuck::{Pod, Zeroable};

use super::interpreter::ThreadLocal;

/// The [`Link::instruction`](super::interpreter::Link::instruction) of a frame whose place is unknown.
pub const NO_INSTRUCTION: i32 = -1;
/// The [`Link::detail`](super::interpreter::Link::detail) of a described method of a class itself.
pub const SINGLETON: u32 = 1;

/// The parts of [`ChainHead::state`](super::interpreter::ChainHead::state).
pub mod state {
    /// YJIT's registers point to the innermost control frame.
    pub const IN_REGISTERS: u32 = 1 << 31;
    /// The bytes from the stack pointer to the context's innermost tag, which is a variable on the C
    /// stack of its fiber. All ones stand for any other place, and 0 for no tag.
    pub const TAG_DISTANCE: u32 = !IN_REGISTERS;
}

/// An interpreter in a process.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Ruby {
    /// `ruby_current_ec`, the execution context of the fiber that a thread runs.
    pub context: ThreadLocal,
    /// The address of `ruby_global_symbols`.
    pub symbols: u64,
    /// In 3.2, the address of `ruby_current_vm_ptr`.
    pub machine: u64,
    /// In 3.2, the offset of `shape_list` in what that points to.
    pub machine_shapes: u64,
    /// Tells its keys from those of earlier programs with the same process id.
    pub seed: u64,
    /// That of its version.
    pub layout: Layout,
}

/// Byte offsets in Ruby's structures, each named `structure_member`. Where a comment says so, 0
/// stands for a member that the version lacks.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[expect(missing_docs, reason = "the names say which members they are")]
pub struct Layout {
    pub context_stack: u8,
    pub context_stack_words: u8,
    pub context_frame: u8,
    pub context_tag: u8,
    pub frame_size: u8,
    pub frame_pc: u8,
    pub frame_iseq: u8,
    pub frame_environment: u8,
    pub frame_jit_return: u8,
    pub iseq_body: u8,
    pub body_size: u8,
    pub body_bytecode: u8,
    pub body_path: u8,
    pub body_label: u8,
    pub body_first_line: u8,
    /// 1 if that is a Ruby integer, whose lowest bit marks it as one.
    pub first_line_shift: u8,
    pub body_lines: u8,
    pub body_line_count: u8,
    pub body_line_index: u8,
    pub line_size: u8,
    pub method_class: u8,
    pub method_definition: u8,
    /// The `iseq` or the C function.
    pub definition_code: u8,
    pub definition_name: u8,
    pub definition_serial: u8,
    /// The highest ID that is its own serial number.
    pub last_operator: u8,
    /// Where the bytes of a short string are. From 24 on, the flags no longer hold its length.
    pub string_embedded: u8,
    /// The bit of a singleton class's flags that marks it.
    pub singleton_bit: u8,
    /// Or 0, if it is the hidden instance variable `__classpath__`.
    pub class_path: u8,
    /// Or 0, if it is `__attached__`.
    pub class_attached: u8,
    /// Or 0. From 3.1's class to the part of it that has `class_variables`.
    pub class_extension: u8,
    /// Or 0. A hash table in 3.1, and in 3.2 an array that the class's shape describes.
    pub class_variables: u8,
}

/// The variables of BPF's loops.
#[repr(C)]
pub struct Walk {
    /// The next control frame.
    pub frame: u64,
    /// The bounds of the VM's stack, or zeros.
    pub stack: [u64; 2],
    /// See [`state`].
    pub state: u32,
    /// The environment in hand, on the way from a block's to its method's.
    pub environment: u64,
    /// What is known of the frame in hand.
    pub function: Function,
    /// The search among a class's instance variables.
    pub search: Search,
}

/// Where the texts of a function are. What it lacks is 0.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Function {
    /// Its `rb_iseq_constant_body`.
    pub body: u64,
    /// The class or module that has its method.
    pub class: u64,
    /// The ID of that method.
    pub name: u64,
    /// That method's [`Layout::definition_code`].
    pub code: u64,
}

/// A search for one of a class's hidden instance variables.
#[repr(C)]
pub struct Search {
    /// The first 8 bytes of its name.
    pub name: u64,
    /// The length of its name.
    pub len: u64,
    /// The next entry of a hash table, or the next shape.
    pub next: u64,
    /// The end of those entries, or the start of all shapes.
    pub bound: u64,
    /// The array that the shapes describe.
    pub values: u64,
    /// Its value, or 0.
    pub found: u64,
}
