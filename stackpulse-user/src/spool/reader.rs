//! Reading a spool, a block at a time.

use std::io::Read;

use super::block::Unpacker;
use super::decode::Decoder;
use super::kernel_addresses::{hide_in_event_names, hide_in_frames};
use super::layout::{MAGIC, VERSION, is_spool};
use crate::model::{Batch, Header, PageNumbers};

/// Keeps a reader's memory in proportion to the file. No recording comes near these.
const FREE_BURDEN: u64 = 64 << 20;
const BURDEN_PER_BYTE: u64 = 2000;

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
    #[error("this spool is cut or damaged, and no block with its header is intact")]
    NothingIntact,
    #[error("this spool would take far more memory than a recording of its size can; it is forged")]
    Bloated,
}

/// What a reader had to leave out so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Damage {
    /// Bytes in no intact block, those of a cut last block included.
    pub bytes: u64,
    /// Blocks with a right checksum that made no sense, or came before any intact header.
    pub blocks: u64,
}

pub struct Reader<R> {
    blocks: Unpacker<R>,
    decoder: Decoder,
    header: Header,
    malformed: u64,
    /// For the kernel's addresses in format 1. Spools that are merged must share it.
    pub kernel_pages: PageNumbers,
}

impl<R: Read> Reader<R> {
    pub fn new(mut input: R) -> Result<Self, Error> {
        let mut head = Vec::new();
        input.by_ref().take(MAGIC.len() as u64 + 4).read_to_end(&mut head)?;
        if !is_spool(&head) {
            return Err(Error::Foreign(describe(&head)));
        }
        let version = head[MAGIC.len()..].try_into().map_err(|_| Error::NothingIntact)?;
        let version = u32::from_le_bytes(version);
        if version > VERSION {
            return Err(Error::Newer(version));
        }
        let (mut blocks, mut decoder, mut malformed) =
            (Unpacker::new(input)?, Decoder::default(), 0);
        loop {
            let block = blocks.next()?.ok_or(Error::NothingIntact)?;
            malformed += u64::from(decoder.decode(block).is_err());
            if let Some(mut header) = decoder.header.clone() {
                hide_in_event_names(&mut header);
                let kernel_pages = PageNumbers::default();
                return Ok(Self { blocks, decoder, header, malformed, kernel_pages });
            }
        }
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    /// The next batch, or `None` at the end. Its ids are valid, however damaged the file is.
    pub fn next_batch(&mut self) -> Result<Option<Batch>, Error> {
        while self.decoder.definitions.batch.is_empty() {
            if self.decoder.definitions.burden > FREE_BURDEN + self.blocks.intact * BURDEN_PER_BYTE
            {
                return Err(Error::Bloated);
            }
            let Some(block) = self.blocks.next()? else { return Ok(None) };
            self.malformed += u64::from(self.decoder.decode(block).is_err());
        }
        let mut batch = std::mem::take(&mut self.decoder.definitions.batch);
        hide_in_frames(&mut batch.frames, &mut self.kernel_pages);
        Ok(Some(batch))
    }

    pub fn damage(&self) -> Damage {
        Damage { bytes: self.blocks.skipped, blocks: self.malformed }
    }
}

/// What a file is, going by its first bytes.
fn describe(head: &[u8]) -> &'static str {
    match head {
        [] => "an empty file",
        [b'P', b'E', b'R', b'F', ..] => "a perf.data file",
        [0x7f, b'E', b'L', b'F', ..] => "an ELF file",
        [0x1f, 0x8b, ..] => "a gzip file",
        [0x28, 0xb5, 0x2f, 0xfd, ..] => "a zstd file",
        _ if head.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace()) => {
            "text"
        }
        _ => "a file of an unknown kind",
    }
}
