//! The numbers and limits on which writers and readers agree.

pub const MAGIC: [u8; 8] = *b"STKPULSE";
pub const VERSION: u32 = 2;

/// The longest header section.
pub const MAX_HEADER: usize = 2 << 20;
/// The most functions, real and inlined, that one frame has.
pub const MAX_SYMBOLS: usize = 256;
/// The most labels of a sample or a recording, and the most attributes of a stream.
pub const MAX_LABELS: usize = 256;

/// In place of a frame's kind: the frame marks a truncated stack.
pub const TRUNCATED: u64 = 63;

/// The tags of a block's sections.
pub mod tag {
    pub const HEADER_V1: u64 = 1;
    pub const STRINGS: u64 = 2;
    pub const IMAGES: u64 = 3;
    pub const FRAMES: u64 = 4;
    pub const STACKS: u64 = 5;
    pub const THREADS: u64 = 6;
    pub const NAMINGS_V1: u64 = 7;
    pub const SAMPLES: u64 = 8;
    pub const LOSS: u64 = 9;
    pub const NOTE: u64 = 10;
    pub const SUMMARY: u64 = 11;
    pub const HEADER: u64 = 12;
    pub const HEADER_CHECKSUM: u64 = 13;
    pub const FUNCTIONS: u64 = 14;
    pub const NAMINGS: u64 = 15;
    pub const LABEL_SETS: u64 = 16;
    pub const LINKS: u64 = 17;
    pub const PERIOD: u64 = 18;
    pub const LAUNCHES: u64 = 19;
    pub const THREAD_LABELS: u64 = 20;
}

/// Whether a file that starts with `head` is a spool, of any version.
pub fn is_spool(head: &[u8]) -> bool {
    head.starts_with(&MAGIC)
}
