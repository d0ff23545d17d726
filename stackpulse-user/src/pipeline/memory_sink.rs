//! A sink for callers that want the whole recording in memory.

use std::io;
use std::sync::{Arc, Mutex};

use super::sink::Sink;
use crate::model::Batch;
use crate::sys::sync::lock;

/// Joins the batches into one, on the writer's thread. No queue lies between it and its reader, so
/// the thread that polls the recording can also be the one that reads it. Clones share the batch.
#[derive(Clone, Default)]
pub struct MemorySink(Arc<Mutex<Batch>>);

impl MemorySink {
    /// All that has been written since the last call.
    pub fn take(&self) -> Batch {
        std::mem::take(&mut lock(&self.0))
    }
}

impl Sink for MemorySink {
    fn write(&mut self, batch: Batch) -> io::Result<()> {
        lock(&self.0).append(batch);
        Ok(())
    }
}
