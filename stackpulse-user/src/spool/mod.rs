//! The spool: a recording on disk. `docs/spool-format.md` specifies it.

mod block;
mod decode;
mod encode;
mod id_map;
mod reader;
mod rotated;
#[cfg(test)]
mod tests;
mod varint;
mod writer;

pub use reader::{Damage, Reader};
pub use rotated::Rotated;
pub use writer::Writer;

const MAGIC: [u8; 8] = *b"STKPULSE";
pub const VERSION: u32 = 1;

/// Longer texts are cut when they are written.
const MAX_TEXT: usize = 16 << 10;
/// The most functions, real and inlined, that one frame has.
const MAX_SYMBOLS: usize = 256;

/// Whether a file that starts with `head` is a spool, of any version.
pub fn is_spool(head: &[u8]) -> bool {
    head.starts_with(&MAGIC)
}

/// The tags of a block's sections.
mod tag {
    pub const HEADER: u64 = 1;
    pub const STRINGS: u64 = 2;
    pub const IMAGES: u64 = 3;
    pub const FRAMES: u64 = 4;
    pub const STACKS: u64 = 5;
    pub const THREADS: u64 = 6;
    pub const NAMINGS: u64 = 7;
    pub const SAMPLES: u64 = 8;
    pub const LOSSES: u64 = 9;
    pub const NOTES: u64 = 10;
    pub const SUMMARY: u64 = 11;
}

/// In place of a frame's kind: the frame marks a truncated stack.
const TRUNCATED: u64 = 63;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("this is {0}, not a stackpulse spool")]
    Foreign(&'static str),
    #[error(
        "this spool has format version {0}, and version {VERSION} is the newest known; upgrade stackpulse"
    )]
    Newer(u32),
    #[error("this spool is cut or damaged, and no block of it is intact")]
    NothingIntact,
    #[error("this spool would take far more memory than a recording of its size can; it is forged")]
    Bloated,
}

/// A block whose checksum is right but whose contents make no sense.
#[derive(Debug)]
struct Malformed;
