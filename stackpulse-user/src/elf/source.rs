//! Bounded reading and decompression.

use std::fs::File;
use std::io::{BufRead, Read};
use std::ops::{Deref, Range};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustix::fs::{AtFlags, Statx, StatxFlags, statx};

use crate::sys::budget::{self, Use};
use crate::sys::nowait;
use crate::sys::worker::{ClosedByWorker, Lane};

use super::error::{Error, Result};

/// The most that is read or decompressed in one piece.
pub const MAX_LEN: u64 = 2 << 30;
/// Data may always grow to this size from what is stored, by decompression or as a sparse file,
const FREE_LEN: u64 = 64 << 20;
/// and beyond it by this factor.
const MAX_GROWTH: u64 = 100;

fn most_from(stored: u64) -> u64 {
    stored.saturating_mul(MAX_GROWTH).clamp(FREE_LEN, MAX_LEN)
}

/// Fails unless there is memory for a table of `len` bytes. Small ones count among the caches.
pub fn check_budget(len: u64) -> Result<()> {
    let fits = len < 1 << 20 || budget::grants(Use::Tables, len as usize);
    fits.then_some(()).ok_or(Error::OverBudget)
}

static OPEN_FILES: AtomicUsize = AtomicUsize::new(0);

/// How many descriptors all sources hold.
pub fn open_files() -> usize {
    OPEN_FILES.load(Relaxed)
}

/// One of the [`open_files`].
pub struct Counted(File);

impl Counted {
    fn new(file: File) -> Self {
        OPEN_FILES.fetch_add(1, Relaxed);
        Self(file)
    }
}

impl Deref for Counted {
    type Target = File;

    fn deref(&self) -> &File {
        &self.0
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        OPEN_FILES.fetch_sub(1, Relaxed);
    }
}

pub enum Source {
    File { file: ClosedByWorker<Counted>, opened: Stamp, stored: u64, part: Range<u64> },
    Bytes(Vec<u8>),
}

/// A file's length and time of change.
#[derive(PartialEq, Eq)]
pub struct Stamp(u64, i64, u32);

impl Stamp {
    fn of(status: &Statx) -> Self {
        Self(status.stx_size, status.stx_mtime.tv_sec, status.stx_mtime.tv_nsec)
    }
}

/// What the kernel has cached of a file's status. To ask a file server could block.
fn status(file: &File) -> std::io::Result<Statx> {
    let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC;
    Ok(statx(file, "", flags, StatxFlags::BASIC_STATS)?)
}

impl Source {
    pub fn file(file: File) -> Result<Self> {
        Self::part(file, 0..u64::MAX)
    }

    /// Those bytes of the file, as far as it has them.
    pub fn part(file: File, part: Range<u64>) -> Result<Self> {
        let status = status(&file)?;
        let part = part.start..part.end.min(status.stx_size);
        let stored = status.stx_blocks.saturating_mul(512);
        Ok(Self::File { file: Counted::new(file).into(), opened: Stamp::of(&status), stored, part })
    }

    /// Where it starts in its file.
    pub fn start(&self) -> u64 {
        if let Self::File { part, .. } = self { part.start } else { 0 }
    }

    /// For the jobs that read it.
    pub fn lane(&self) -> Lane {
        let status = if let Self::File { file, .. } = self { status(file).ok() } else { None };
        status.map_or(Lane::Device(0, 0), |it| Lane::Device(it.stx_dev_major, it.stx_dev_minor))
    }

    pub fn len(&self) -> u64 {
        match self {
            Self::File { part, .. } => part.end.saturating_sub(part.start),
            Self::Bytes(bytes) => bytes.len() as u64,
        }
    }

    pub fn has_changed(&self) -> bool {
        match self {
            Self::File { file, opened, .. } => {
                !status(file).is_ok_and(|now| Stamp::of(&now) == *opened)
            }
            Self::Bytes(_) => false,
        }
    }

    pub fn is_deleted(&self) -> bool {
        let Self::File { file, .. } = self else { return false };
        status(file).is_ok_and(|status| status.stx_nlink == 0)
    }

    /// No user can set the time at which an inode has changed.
    pub fn identity(&self) -> Option<String> {
        let Self::File { file, part, .. } = self else { return None };
        let it = status(file).ok().filter(|_| !self.has_changed())?;
        let (device, time) = ((it.stx_dev_major, it.stx_dev_minor), it.stx_ctime);
        let place = format!("{:x}.{:x}.{:x}.{:x}", device.0, device.1, it.stx_ino, part.start);
        Some(format!("{place}.{:x}.{:x}", time.tv_sec, time.tv_nsec))
    }

    /// Fails unless it really has that many bytes there.
    pub fn check_range(&self, offset: u64, len: u64) -> Result<()> {
        match self {
            _ if offset.saturating_add(len) > self.len() => Err(Error::Corrupt("layout")),
            Self::File { stored, .. } if len > most_from(*stored) => Err(Error::TooLarge),
            _ => Ok(()),
        }
    }

    pub fn read(&self, offset: u64, len: u64) -> Result<Vec<u8>> {
        self.check_range(offset, len)?;
        match self {
            Self::Bytes(bytes) => Ok(bytes[offset as usize..][..len as usize].into()),
            Self::File { file, .. } => {
                check_budget(len)?;
                let mut bytes = vec![0; len as usize];
                let result = nowait::read_exact_at(file, &mut bytes, self.start() + offset);
                if self.has_changed() { Err(Error::Changed) } else { Ok(result.map(|()| bytes)?) }
            }
        }
    }

    pub fn crc32(&self) -> Result<u32> {
        const STEP: u64 = 256 << 10;
        if matches!(self, Self::File { stored, .. } if self.len() > most_from(*stored)) {
            return Err(Error::TooLarge);
        }
        let mut hasher = crc32fast::Hasher::new();
        for offset in (0..self.len()).step_by(STEP as usize) {
            hasher.update(&self.read(offset, STEP.min(self.len() - offset))?);
        }
        Ok(hasher.finalize())
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Compression {
    /// Its plain length must be known.
    Zlib,
    Gzip,
    Zstd,
    Xz,
}

/// Fails if `packed_len` bytes claim a plain length that they are not allowed.
pub fn decoder<'a>(
    compression: Compression,
    packed: impl BufRead + 'a,
    packed_len: u64,
    len: Option<u64>,
) -> Result<Box<dyn Read + 'a>> {
    Ok(match compression {
        _ if len.is_some_and(|len| len > most_from(packed_len)) => return Err(Error::TooLarge),
        Compression::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(packed)),
        Compression::Gzip => Box::new(flate2::bufread::GzDecoder::new(packed)),
        Compression::Zstd => Box::new(zstd::Decoder::with_buffer(packed)?),
        Compression::Xz => Box::new(lzma_rust2::XzReader::new_mem_limit(packed, false, 128 << 10)),
    })
}

/// Decompresses in memory. If the plain length is known, it must be right.
pub fn inflate(compression: Compression, packed: &[u8], len: Option<u64>) -> Result<Vec<u8>> {
    let most = most_from(packed.len() as u64);
    let mut decoder = decoder(compression, packed, packed.len() as u64, len)?.take(most + 1);
    check_budget(len.unwrap_or(0))?;
    let mut plain = vec![0; len.unwrap_or(0) as usize];
    if let Compression::Zlib = compression {
        // Much of a short recording's time can go here. libdeflate is faster, but cannot stream.
        let written = libdeflater::Decompressor::new().zlib_decompress(packed, &mut plain);
        let is_right = written == Ok(plain.len());
        return is_right.then_some(plain).ok_or(Error::Corrupt("compressed data"));
    }
    decoder.read_exact(&mut plain)?;
    if len.is_none() {
        decoder.read_to_end(&mut plain)?;
    }
    if plain.len() as u64 > most { Err(Error::TooLarge) } else { Ok(plain) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bomb_is_refused() {
        let bomb = zstd::encode_all(std::io::repeat(0).take(FREE_LEN + 1), 1).unwrap();
        for len in [None, Some(FREE_LEN + 1), Some(u64::MAX)] {
            assert!(matches!(inflate(Compression::Zstd, &bomb, len), Err(Error::TooLarge)));
        }
    }

    #[test]
    fn a_sparse_or_shrinking_file_gives_errors() {
        let file = tempfile::tempfile().unwrap();
        file.set_len(1 << 40).unwrap();
        let source = Source::file(file.try_clone().unwrap()).unwrap();
        assert_eq!(source.read(1 << 30, 2).unwrap(), [0, 0]);
        assert!(matches!(source.read(0, 1 << 30), Err(Error::TooLarge)));
        file.set_len(10).unwrap();
        assert!(matches!(source.read(0, 2), Err(Error::Changed)));
    }
}
