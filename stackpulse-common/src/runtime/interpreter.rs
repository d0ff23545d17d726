//! The frames of an interpreter that keeps them off the native stack, as CPython, PHP and Ruby do.
//! BPF follows them at the instant of a sample.
//!
//! A [`chunk::INTERPRETED`](crate::record::chunk::INTERPRETED) holds a [`ChainHead`], and a [`Link`]
//! for each frame, the innermost first. A function may be freed long before its sample is read, so
//! BPF also copies its [`Text`]s, until user space has entered its key in the runtime's memo: a
//! direct-mapped table of words.

use bytemuck::{Pod, Zeroable};

use super::Kinds;

/// The size of a memo.
pub const MEMO_SLOTS: u32 = 1 << 15;

/// The place of `key` in a memo.
#[must_use]
pub fn memo_slot(key: u64) -> u32 {
    (key >> (64 - MEMO_SLOTS.ilog2())) as u32
}

/// Starts a chain.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct ChainHead {
    /// Whose chain it is. A process can have several interpreters.
    pub runtime: Kinds,
    /// What the thread was doing, in that runtime's own terms.
    pub state: u32,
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
        /// [`Text`]s follow, as many as its runtime always sends.
        const DESCRIBED = 1 << 2;
        /// It is no frame: the chain has ended as it should.
        const END = 1 << 3;
        /// It is no frame: the next one could not be read.
        const BROKEN = 1 << 4;
        /// Its function is in C, at the address that [`Link::anchor`] then holds.
        const BUILTIN = 1 << 5;
        /// With `BROKEN`: the runtime has yet to link the next frame.
        const IN_TRANSITION = 1 << 7;
        /// It is in a run of links that come in the reverse order, the outermost first.
        const OUTER_FIRST = 1 << 8;
        /// With `END`: the frames since the last entry have no call of the evaluator on this stack,
        /// and stand with that entry's group.
        const EXTENDS_GROUP = 1 << 9;
        /// With `ENTRY`: a call of the evaluator may run it after its own frames have returned.
        const DESTRUCTOR = 1 << 10;
    }
}

/// A frame.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Link {
    /// A hash of the function, which differs for a later one at the same address.
    pub key: u64,
    /// An address in the native frame of a call of the evaluator, or 0.
    pub anchor: u64,
    /// The place in the function: an index in its bytecode, or a line.
    pub instruction: i32,
    /// The line on which the function starts.
    pub first_line: u32,
    /// What it stands for.
    pub flags: LinkFlags,
    /// For the runtime's own use.
    pub detail: u32,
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

/// What BPF keeps while it writes a chain.
#[repr(C)]
pub struct Writer {
    /// The start of each key.
    pub seed: u64,
    /// The last key that was described.
    pub described: u64,
}

/// The way from the thread pointer to a thread-local variable. The dynamic linker leaves a part of
/// it in the module's global offset table: <https://www.akkadia.org/drepper/tls.pdf>.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct ThreadLocal {
    /// The address of an entry of that table, unless the access is [`access::LOCAL_EXEC`].
    pub entry: u64,
    /// The variable's distance from where that entry leads, or else from the thread pointer.
    pub offset: i32,
    /// One of [`access`].
    pub access: u16,
    /// 1 for musl, whose vector of each thread's blocks differs from glibc's.
    pub is_musl: u16,
}

/// The values of [`ThreadLocal::access`].
pub mod access {
    /// The variable is the program's own, at a fixed distance from the thread pointer.
    pub const LOCAL_EXEC: u16 = 0;
    /// The entry holds a distance from the thread pointer.
    pub const INITIAL_EXEC: u16 = 1;
    /// The entry holds the module's index in the vector.
    pub const DYNAMIC: u16 = 2;
    /// The entry is a function and its argument, which stands for either of the two above.
    pub const DESCRIPTOR: u16 = 3;
}
