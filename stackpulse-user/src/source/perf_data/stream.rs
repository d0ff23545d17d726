//! Cuts the data into records, in the file's order, and unpacks those of `perf record -z`.

use std::fs::File;
use std::io::{self, Read, Take};

use linux_perf_data::UserRecordType;
use linux_perf_data::linux_perf_event_reader::RecordType;
use stackpulse_common::FromBytes;
use zstd::stream::raw::{Decoder, Operation};

use super::error::Error;
use crate::source::records::Record;

/// Holds the longest record several times, and stays in the processor's cache.
const WINDOW: usize = 256 << 10;

/// Bytes that have been read, and not yet handed out.
struct Window {
    bytes: Box<[u8]>,
    start: usize,
    end: usize,
    /// Where the last record that was handed out starts.
    last: usize,
}

impl Window {
    fn new() -> Self {
        Self { bytes: vec![0; WINDOW].into(), start: 0, end: 0, last: 0 }
    }

    /// Steps over the next record, if all of it is here. One shorter than its header never is.
    fn advance(&mut self) -> bool {
        let mut rest = &self.bytes[self.start..self.end];
        let is_whole = Record::take(&mut rest).is_some();
        if is_whole {
            (self.last, self.start) = (self.start, self.end - rest.len());
        }
        is_whole
    }

    /// The one that was last stepped over.
    fn record(&self) -> Option<Record<'_>> {
        Record::take(&mut &self.bytes[self.last..self.start])
    }

    /// Has `read` add bytes, and returns whether it did.
    fn fill(&mut self, read: impl FnOnce(&mut [u8]) -> io::Result<usize>) -> io::Result<bool> {
        self.bytes.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        let added = if self.end < WINDOW { read(&mut self.bytes[self.end..])? } else { 0 };
        self.end += added;
        Ok(added > 0)
    }
}

/// One zstd stream runs through all compressed records, and a record inside may span two of them.
struct Unpacker {
    decoder: Decoder<'static>,
    packed: Vec<u8>,
    taken: usize,
    window: Window,
}

impl Unpacker {
    fn advance(&mut self) -> io::Result<bool> {
        while !self.window.advance() {
            let taken = self.taken;
            let has_grown = self.window.fill(|room| {
                let status = self.decoder.run_on_buffers(&self.packed[taken..], room)?;
                self.taken += status.bytes_read;
                Ok(status.bytes_written)
            })?;
            if !has_grown && self.taken == taken {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

#[expect(clippy::struct_excessive_bools, reason = "they are independent")]
pub struct Records {
    input: Take<File>,
    has_length: bool,
    window: Window,
    unpacker: Option<Unpacker>,
    is_unpacked: bool,
    repeats: bool,
    has_ended: bool,
    /// After the end: whether that came too early, or at bytes that make no record.
    pub is_cut: bool,
}

impl Records {
    /// Reads `len` bytes, or else all that come.
    pub fn new(input: File, len: Option<u64>) -> Self {
        Self {
            input: input.take(len.unwrap_or(u64::MAX)),
            has_length: len.is_some(),
            window: Window::new(),
            unpacker: None,
            is_unpacked: false,
            repeats: false,
            has_ended: false,
            is_cut: false,
        }
    }

    pub fn next(&mut self) -> Result<Option<Record<'_>>, Error> {
        self.has_ended =
            self.has_ended || !(std::mem::take(&mut self.repeats) || self.advance()?);
        let unpacker = self.unpacker.as_ref().filter(|_| self.is_unpacked);
        let window = unpacker.map_or(&self.window, |unpacker| &unpacker.window);
        Ok(if self.has_ended { None } else { window.record() })
    }

    /// Makes [`Self::next`] give the last record again.
    pub fn put_back(&mut self) {
        self.repeats = true;
    }

    fn advance(&mut self) -> Result<bool, Error> {
        loop {
            let Ok(is_unpacked) = self.unpacker.as_mut().map_or(Ok(false), Unpacker::advance)
            else {
                self.is_cut = true;
                return Ok(false);
            };
            self.is_unpacked = is_unpacked;
            if is_unpacked {
                return Ok(true);
            }
            if !self.advance_in_input()? {
                return Ok(false);
            }
            let Some(Record { kind, mut body, .. }) = self.window.record() else {
                return Ok(false);
            };
            let packed = match UserRecordType::try_from(RecordType(kind)) {
                Some(UserRecordType::PERF_COMPRESSED) => body,
                Some(UserRecordType::PERF_COMPRESSED2) => {
                    u64::take(&mut body).and_then(|len| body.get(..len as usize)).unwrap_or(body)
                }
                Some(UserRecordType::PERF_AUXTRACE_INFO | UserRecordType::PERF_AUXTRACE) => {
                    return Err(Error::HardwareTrace);
                }
                // The tracepoints' formats follow this record, outside of its length.
                Some(UserRecordType::PERF_HEADER_TRACING_DATA) => {
                    let len = u32::take(&mut body).unwrap_or(0) as usize;
                    let here = len.min(self.window.end - self.window.start);
                    self.window.start += here;
                    io::copy(&mut self.input.by_ref().take((len - here) as u64), &mut io::sink())?;
                    continue;
                }
                _ => return Ok(true),
            };
            let unpacker = match &mut self.unpacker {
                Some(unpacker) => unpacker,
                none => none.insert(Unpacker {
                    decoder: Decoder::new()?,
                    packed: Vec::new(),
                    taken: 0,
                    window: Window::new(),
                }),
            };
            packed.clone_into(&mut unpacker.packed);
            unpacker.taken = 0;
        }
    }

    fn advance_in_input(&mut self) -> io::Result<bool> {
        while !self.window.advance() {
            match self.window.fill(|room| self.input.read(room)) {
                Ok(true) => {}
                Ok(false) => {
                    let unpacked = self.unpacker.as_ref().map(|unpacker| &unpacker.window);
                    self.is_cut = (self.has_length && self.input.limit() > 0)
                        || unpacked.into_iter().chain([&self.window]).any(|it| it.start < it.end);
                    return Ok(false);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }
}
