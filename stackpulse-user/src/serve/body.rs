//! The body of a response.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::pin::Pin;
use std::task::{Context, Poll};

use hyper::body::{Bytes, Frame, SizeHint};

const CHUNK: u64 = 256 << 10;

pub struct Body {
    /// It never blocks.
    source: Box<dyn Read + Send>,
    left: u64,
}

impl Body {
    pub fn of_bytes(bytes: impl Into<Bytes>) -> Self {
        let bytes = bytes.into();
        Self { left: bytes.len() as u64, source: Box::new(io::Cursor::new(bytes)) }
    }

    /// All of a file in memory.
    pub fn of_file(mut file: File) -> io::Result<Self> {
        file.rewind()?;
        Ok(Self { left: file.metadata()?.len(), source: Box::new(file) })
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let mut chunk = vec![0; self.left.min(CHUNK) as usize];
        self.left -= chunk.len() as u64;
        let read = (!chunk.is_empty()).then(|| self.source.read_exact(&mut chunk));
        Poll::Ready(read.map(|read| read.map(|()| Frame::data(chunk.into()))))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.left)
    }
}
