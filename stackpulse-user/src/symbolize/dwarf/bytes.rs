//! Lets gimli read a section that is not all in memory.

use std::borrow::Cow;
use std::fmt;

use gimli::{Error, LittleEndian, Reader, ReaderOffsetId, Result};

use super::pages::Contents;

/// The search for a text's end goes no further.
const MAX_TEXT: usize = 1 << 20;

/// A range of a section. The default is empty.
#[derive(Clone, Copy, Default)]
pub struct Bytes<'a> {
    contents: Option<&'a Contents>,
    /// Some of its first bytes, from which nearly every read is served.
    near: &'a [u8],
    /// Sections are smaller than 4 GiB, and gimli copies this value all the time.
    end: u32,
    /// How much of it lies beyond `near`.
    far: u32,
}

impl<'a> Bytes<'a> {
    pub fn new(contents: &'a Contents) -> Self {
        let len = contents.len() as u32;
        Self { contents: Some(contents), near: &[], end: len, far: len }
    }

    fn start(&self) -> usize {
        self.end as usize - self.len()
    }

    fn eof(&self) -> Error {
        Error::UnexpectedEof(self.offset_id())
    }

    /// Takes its first bytes, one at least and `most` at most.
    fn take(&mut self, most: usize) -> Result<&'a [u8]> {
        if self.near.is_empty() {
            let rest = self.contents.filter(|_| self.far > 0).and_then(|it| it.from(self.start()));
            let rest = rest.filter(|rest| !rest.is_empty()).ok_or_else(|| self.eof())?;
            self.near = &rest[..rest.len().min(self.far as usize)];
            self.far -= self.near.len() as u32;
        }
        let taken;
        (taken, self.near) = self.near.split_at(most.min(self.near.len()));
        Ok(taken)
    }

    #[cold]
    fn read_far(&mut self, mut buffer: &mut [u8]) -> Result<()> {
        if buffer.len() > self.len() {
            return Err(self.eof());
        }
        while !buffer.is_empty() {
            let taken = self.take(buffer.len())?;
            let (first, rest) = buffer.split_at_mut(taken.len());
            first.copy_from_slice(taken);
            buffer = rest;
        }
        Ok(())
    }
}

impl fmt::Debug for Bytes<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.start()..self.end as usize).fmt(out)
    }
}

impl Reader for Bytes<'_> {
    type Endian = LittleEndian;
    type Offset = usize;

    fn endian(&self) -> LittleEndian {
        LittleEndian
    }

    #[inline]
    fn len(&self) -> usize {
        self.near.len() + self.far as usize
    }

    fn empty(&mut self) {
        (self.near, self.far) = (&[], 0);
    }

    #[inline]
    fn truncate(&mut self, len: usize) -> Result<()> {
        self.end -= self.len().checked_sub(len).ok_or_else(|| self.eof())? as u32;
        self.near = &self.near[..len.min(self.near.len())];
        self.far = (len - self.near.len()) as u32;
        Ok(())
    }

    #[inline]
    fn offset_from(&self, base: &Self) -> usize {
        self.start() - base.start()
    }

    /// It serves only gimli's messages, which we do not show.
    fn offset_id(&self) -> ReaderOffsetId {
        ReaderOffsetId(self.start() as u64)
    }

    fn lookup_offset_id(&self, _: ReaderOffsetId) -> Option<usize> {
        None
    }

    fn find(&self, byte: u8) -> Result<usize> {
        let (mut rest, mut passed) = (*self, 0);
        while passed < MAX_TEXT {
            let piece = rest.take(MAX_TEXT)?;
            if let Some(at) = memchr::memchr(byte, piece) {
                return Ok(passed + at);
            }
            passed += piece.len();
        }
        Err(self.eof())
    }

    #[inline]
    fn skip(&mut self, len: usize) -> Result<()> {
        if let Some(rest) = self.near.get(len..) {
            self.near = rest;
        } else {
            self.far = self.len().checked_sub(len).ok_or_else(|| self.eof())? as u32;
            self.near = &[];
        }
        Ok(())
    }

    #[inline]
    fn split(&mut self, len: usize) -> Result<Self> {
        let mut first = *self;
        first.truncate(len)?;
        self.skip(len)?;
        Ok(first)
    }

    fn to_slice(&self) -> Result<Cow<'_, [u8]>> {
        if self.far == 0 {
            return Ok(self.near.into());
        }
        let (mut rest, mut all) = (*self, vec![0; self.len()]);
        rest.read_far(&mut all)?;
        Ok(all.into())
    }

    fn to_string(&self) -> Result<Cow<'_, str>> {
        String::from_utf8(self.to_slice()?.into()).map(Cow::from).map_err(|_| Error::BadUtf8)
    }

    fn to_string_lossy(&self) -> Result<Cow<'_, str>> {
        Ok(String::from_utf8_lossy(&self.to_slice()?).into_owned().into())
    }

    #[inline]
    fn read_slice(&mut self, buffer: &mut [u8]) -> Result<()> {
        let Some(taken) = self.near.split_off(..buffer.len()) else { return self.read_far(buffer) };
        buffer.copy_from_slice(taken);
        Ok(())
    }
}
