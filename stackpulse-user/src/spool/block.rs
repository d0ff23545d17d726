//! Framing: each block is compressed and checksummed alone, and can be found after damage.

use std::io::{self, Read};

const MARKER: [u8; 4] = *b"\xf5BLK";
/// The marker, the compressed length, the plain length, and the checksums of the data and the head.
const HEAD: usize = 20;
/// Bounds a block, compressed or plain, and so a reader's buffers.
pub const MAX_LEN: usize = 8 << 20;

/// What is at least this long is compressed apart from its neighbours.
const OWN_FRAME_LEN: usize = 1 << 10;

/// The contents of a block.
#[derive(Default)]
pub struct Block {
    pub plain: Vec<u8>,
    /// Where one zstd frame ends and the next begins.
    cuts: Vec<usize>,
}

impl Block {
    /// Each column has its own statistics, and a frame of its own gives it its own Huffman code.
    pub fn push(&mut self, bytes: &[u8]) {
        let start = self.plain.len();
        self.plain.extend_from_slice(bytes);
        if bytes.len() >= OWN_FRAME_LEN {
            // What is left between two long columns is too short for a frame.
            let gap = start - self.cuts.last().unwrap_or(&0);
            self.cuts.extend((gap >= OWN_FRAME_LEN / 8).then_some(start));
            self.cuts.push(self.plain.len());
        }
    }
}

pub struct Packer(zstd::bulk::Compressor<'static>);

impl Packer {
    pub fn new() -> io::Result<Self> {
        zstd::bulk::Compressor::new(1).map(Self)
    }

    pub fn pack(&mut self, Block { plain, cuts }: &Block, out: &mut Vec<u8>) -> io::Result<()> {
        let (mut data, mut packed) = (Vec::new(), 0);
        for end in cuts.iter().copied().filter(|&cut| cut < plain.len()).chain([plain.len()]) {
            // With room for any result, zstd can only fail to allocate.
            let frame = self.0.compress(&plain[packed..end]).or(Err(io::ErrorKind::OutOfMemory));
            data.extend(frame?);
            packed = end;
        }
        let start = out.len();
        out.extend(MARKER);
        for field in [data.len() as u32, plain.len() as u32, crc32fast::hash(&data)] {
            out.extend(field.to_le_bytes());
        }
        out.extend(crc32fast::hash(&out[start..]).to_le_bytes());
        out.extend(data);
        Ok(())
    }
}

pub struct Unpacker<R> {
    input: R,
    decompressor: zstd::bulk::Decompressor<'static>,
    buffer: Vec<u8>,
    consumed: usize,
    plain: Vec<u8>,
    /// Bytes that were in intact blocks, and in none.
    pub intact: u64,
    pub skipped: u64,
}

impl<R: Read> Unpacker<R> {
    pub fn new(input: R) -> io::Result<Self> {
        let decompressor = zstd::bulk::Decompressor::new()?;
        let (buffer, plain) = (Vec::new(), Vec::new());
        Ok(Self { input, decompressor, buffer, consumed: 0, plain, intact: 0, skipped: 0 })
    }

    /// The contents of the next intact block.
    pub fn next(&mut self) -> io::Result<Option<&[u8]>> {
        // Forged heads could each make us checksum the same megabytes. After a few, we trust their
        // lengths, which keeps the work linear.
        let mut false_heads = 0;
        while self.fill(HEAD)? {
            let mut skip = 1;
            if let Some([len, plain_len, checksum]) = head(&self.buffer[self.consumed..]) {
                let len = HEAD + len as usize;
                if self.fill(len)? {
                    if self.unpack(len, plain_len as usize, checksum) {
                        self.consumed += len;
                        self.intact += len as u64;
                        return Ok(Some(&self.plain));
                    }
                    false_heads += 1;
                    skip = if false_heads > 4 { len } else { HEAD };
                }
            }
            self.consumed += skip;
            self.skipped += skip as u64;
        }
        self.skipped += (self.buffer.len() - self.consumed) as u64;
        self.consumed = self.buffer.len();
        Ok(None)
    }

    fn unpack(&mut self, len: usize, plain_len: usize, checksum: u32) -> bool {
        let data = &self.buffer[self.consumed..][HEAD..len];
        crc32fast::hash(data) == checksum && {
            self.plain.clear();
            self.plain.reserve_exact(plain_len);
            let unpacked = self.decompressor.decompress_to_buffer(data, &mut self.plain);
            unpacked.is_ok_and(|len| len == plain_len)
        }
    }

    /// Whether `len` unconsumed bytes could be buffered.
    fn fill(&mut self, len: usize) -> io::Result<bool> {
        if self.buffer.len() - self.consumed < len {
            if self.consumed >= self.buffer.len() / 2 {
                self.buffer.drain(..self.consumed);
                self.consumed = 0;
            }
            let wanted = len.max(64 << 10) as u64;
            self.input.by_ref().take(wanted).read_to_end(&mut self.buffer)?;
        }
        Ok(self.buffer.len() - self.consumed >= len)
    }
}

/// The lengths and the data's checksum, if an intact head starts `bytes`.
fn head(bytes: &[u8]) -> Option<[u32; 3]> {
    let &[marker, len, plain_len, checksum, own] = bytes[..HEAD].as_chunks().0 else { return None };
    if marker != MARKER || crc32fast::hash(&bytes[..HEAD - 4]) != u32::from_le_bytes(own) {
        return None;
    }
    let fields = [len, plain_len, checksum].map(u32::from_le_bytes);
    (fields[0].max(fields[1]) as usize <= MAX_LEN).then_some(fields)
}
