//! Where a recording goes.

use std::io;

use crate::model::{Batch, Tables};
use crate::spool;

/// It is called on a thread of its own, and may block.
pub trait Sink: Send + 'static {
    /// An error ends the recording.
    fn write(&mut self, batch: Batch) -> io::Result<()>;

    /// Tells how far the recording has come, also while there is nothing to write.
    fn reach(&mut self, _mark: Mark) {}

    /// Its definitions, once it has everything. Only a sink that has them can be renewed without
    /// losing what the live streams hold.
    fn into_tables(self) -> Tables
    where
        Self: Sized,
    {
        Tables::default()
    }
}

/// What the batches so far are known to hold.
#[derive(Clone, Copy, Debug)]
pub enum Mark {
    /// The samples until this time. It comes about once a second.
    Time(u64),
    /// All the names that this many frames, from the first on, will get from files that answer.
    Named(usize),
}

/// What the writer's thread passes to its sink.
pub type Message = (Batch, Option<Mark>);

impl<W: io::Write + Send + 'static> Sink for spool::Writer<W> {
    fn write(&mut self, batch: Batch) -> io::Result<()> {
        Self::write(self, &batch)
    }
}
