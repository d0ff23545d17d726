//! Writing a spool.

use std::io::{self, Write};

use super::block::Packer;
use super::encode::Encoder;
use super::header;
use super::layout::{MAGIC, MAX_HEADER, VERSION};
use super::varint::Cursor;
use crate::model::{Batch, Header};

/// Appends batches. Nothing is buffered: the output is a whole spool after every call.
pub struct Writer<W> {
    output: W,
    encoder: Encoder,
    packer: Packer,
}

impl<W: Write> Writer<W> {
    pub fn new(mut output: W, header: &Header) -> io::Result<Self> {
        // A header that is beyond the format's limits would make the whole spool unreadable.
        let body = header::encode(header);
        if body.len() > MAX_HEADER || header::decode(Cursor(&body)).is_err() {
            return Err(io::Error::other("the recording has too many labels or streams"));
        }
        output.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
        let mut writer = Self { output, encoder: Encoder::new(body), packer: Packer::new()? };
        writer.write(&Batch::default())?;
        Ok(writer)
    }

    pub fn output(&self) -> &W {
        &self.output
    }

    pub fn write(&mut self, batch: &Batch) -> io::Result<()> {
        let mut bytes = Vec::new();
        for block in self.encoder.encode(batch) {
            self.packer.pack(&block, &mut bytes)?;
        }
        self.output.write_all(&bytes)?;
        self.output.flush()
    }
}
