//! Go, whose threads move between a goroutine's stack and their own system stack.

use bytemuck::{Pod, Zeroable};

/// A Go program in a process.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Go {
    /// The offset from the thread pointer to the pointer to the running `g`.
    pub tls_offset: i32,
    /// The offset of `labels` in a `g`, or 0 if the program sets none.
    pub labels: u32,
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

/// So many of a goroutine's labels are read.
pub const MAX_LABELS: u64 = 16;
/// A key or a value is cut to this many bytes.
pub const MAX_TEXT: u64 = 128;

/// A [`chunk::GO_LABELS`](crate::record::chunk::GO_LABELS) has two for each label: its key and its value.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Text {
    /// Where the bytes are in the process.
    pub address: u64,
    /// [`MAX_TEXT`] at most.
    pub len: u32,
    /// 0 if their page is absent, as that of a constant which the program has never looked at is.
    pub is_read: u32,
    /// The first `len` are the text.
    pub bytes: [u8; MAX_TEXT as usize],
}

/// From Go 1.24 on, `g.labels` points to a slice of pairs of strings. Before, it points to a
/// `map[string]string`: <https://github.com/golang/go/blob/go1.23.0/src/runtime/map.go>.
///
/// Both start with a pointer. That of a map leads to its count, and that of a slice to an address.
pub mod map {
    /// No address is lower, and no count of labels as high.
    pub const MAX_COUNT: u64 = 4096;
    /// The offset in the header of the logarithm of the number of buckets, which is a byte.
    pub const LOG_BUCKETS: u64 = 9;
    /// The offset in the header of the pointer to the first bucket.
    pub const BUCKETS: u64 = 16;
    /// A bucket starts with a byte for each of its eight slots. An empty one's is less than this.
    pub const LEAST_USED: u8 = 5;
    /// The offset in a bucket of its keys.
    pub const KEYS: u64 = 8;
    /// The offset in a bucket of its values.
    pub const VALUES: u64 = KEYS + 8 * 16;
    /// The offset in a bucket of the pointer to one with what did not fit.
    pub const OVERFLOW: u64 = VALUES + 8 * 16;
    /// The size of a bucket.
    pub const BUCKET: u64 = OVERFLOW + 8;
    /// Enough for [`MAX_LABELS`](super::MAX_LABELS).
    pub const MAX_BUCKETS: u64 = 7;
}

/// The variables of BPF's loop over the labels.
#[repr(C)]
pub struct LabelWalk {
    /// The thread's `g`, or 0.
    pub goroutine: u64,
    /// A slice's first pair, or the bucket of a map's array that is in hand.
    pub first: u64,
    /// That bucket, or one of its overflows. 0 for a slice.
    pub bucket: u64,
    /// The end of the array.
    pub end: u64,
    /// How many labels are still to be copied.
    pub left: u64,
}
