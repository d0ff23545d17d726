//! The two threads that keep slow work away from the rings: one writes, one names.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{
    Receiver, RecvTimeoutError, Sender, SyncSender, TrySendError, channel, sync_channel,
};
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

use super::interner::Requests;
use crate::model::{Batch, Loss, LossReason, Summary};
use crate::spool;
use crate::symbolize::{DebugFiles, Namer, Settings};
use crate::sys::clock;

/// How many batches may wait for the sink, and how many samples after those.
const QUEUE: usize = 8;
const MAX_HELD_SAMPLES: usize = 1 << 20;

/// Where a recording goes. It is called on a thread of its own, and may block.
pub trait Sink: Send + 'static {
    /// An error ends the recording.
    fn write(&mut self, batch: Batch) -> io::Result<()>;
}

impl<W: io::Write + Send + 'static> Sink for spool::Writer<W> {
    fn write(&mut self, batch: Batch) -> io::Result<()> {
        Self::write(self, &batch)
    }
}

impl Sink for Sender<Batch> {
    fn write(&mut self, batch: Batch) -> io::Result<()> {
        self.send(batch).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

pub struct Outlet {
    to_writer: SyncSender<Batch>,
    to_namer: Sender<Requests>,
    writer: JoinHandle<io::Result<()>>,
    namer: JoinHandle<()>,
    /// What found the queue full. No name may overtake its frame, so the requests wait too.
    held: (Batch, Vec<Requests>),
}

impl Outlet {
    pub fn start(
        mut sink: impl Sink,
        settings: &Settings,
        debug_files: Arc<DebugFiles>,
    ) -> io::Result<Self> {
        let ((to_writer, batches), (to_namer, requests)) =
            (sync_channel::<Batch>(QUEUE), channel());
        let writer = Builder::new()
            .name("writer".into())
            .spawn(move || batches.into_iter().try_for_each(|batch| sink.write(batch)))?;
        let (settings, output) = (settings.clone(), to_writer.clone());
        // Demanglers recurse.
        let builder = Builder::new().name("namer".into()).stack_size(16 << 20);
        let namer = builder
            .spawn(move || name_all(Namer::new(&settings, debug_files), &requests, &output))?;
        Ok(Self { to_writer, to_namer, writer, namer, held: Default::default() })
    }

    /// Whether the sink has failed. [`Self::finish`] tells why.
    pub fn has_failed(&self) -> bool {
        self.writer.is_finished()
    }

    /// Never blocks.
    pub fn send(&mut self, batch: Batch, requests: Requests) {
        self.hold(batch, requests);
        if self.held.0.is_empty() {
            return;
        }
        match self.to_writer.try_send(std::mem::take(&mut self.held.0)) {
            Err(TrySendError::Full(batch)) => self.held.0 = batch,
            _ => self.release_requests(),
        }
    }

    /// Blocks while the sink is behind.
    pub fn send_waiting(&mut self, batch: Batch, requests: Requests) {
        self.hold(batch, requests);
        let _ = self.to_writer.send(std::mem::take(&mut self.held.0));
        self.release_requests();
    }

    fn hold(&mut self, mut batch: Batch, requests: Requests) {
        let held = &mut self.held.0;
        if let Some(first) = batch.samples.first().filter(|_| held.samples.len() > MAX_HELD_SAMPLES)
        {
            held.losses.push(Loss {
                time_ns: first.time_ns,
                reason: LossReason::Unwritten,
                count: batch.samples.len() as u64,
            });
            batch.samples.clear();
        }
        if held.is_empty() {
            *held = batch
        } else {
            held.append(batch)
        }
        self.held.1.extend((!requests.is_empty()).then_some(requests));
    }

    fn release_requests(&mut self) {
        for requests in self.held.1.drain(..) {
            // The namer ends early only after the sink has failed, which `finish` reports.
            let _ = self.to_namer.send(requests);
        }
    }

    /// Writes the last batch, waits for all names, and closes the recording.
    pub fn finish(mut self, batch: Batch, requests: Requests, duration_ns: u64) -> io::Result<()> {
        self.send_waiting(batch, requests);
        drop(self.to_namer);
        let _ = self.namer.join();
        let summary = Some(Summary { duration_ns, profiler_cpu_ns: clock::process_cpu() });
        let _ = self.to_writer.send(Batch { summary, ..Batch::default() });
        drop(self.to_writer);
        self.writer.join().unwrap_or_else(|_| Err(io::Error::other("the writer has failed")))
    }
}

fn name_all(mut namer: Namer, requests: &Receiver<Requests>, output: &SyncSender<Batch>) {
    /// Names go out at least this often, so that a large file does not hold up those of small ones.
    const PROMPT_NS: u64 = 100_000_000;
    let send = |batch: &mut Batch| {
        batch.notes.iter().for_each(|note| log::warn!("{note}"));
        batch.is_empty() || output.send(std::mem::take(batch)).is_ok()
    };
    let mut batch = Batch::default();
    loop {
        let patience = if namer.is_downloading() {
            Duration::from_millis(200)
        } else {
            Duration::from_mins(1)
        };
        match requests.recv_timeout(patience) {
            Ok(requests) => {
                let mut sent_ns = clock::monotonic();
                for (subject, queries) in requests.values() {
                    namer.name(subject, queries, &mut batch);
                    if clock::monotonic() - sent_ns > PROMPT_NS && send(&mut batch) {
                        sent_ns = clock::monotonic();
                    }
                }
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) if namer.is_downloading() => {
                namer.collect_downloads(true, &mut batch)
            }
            Err(RecvTimeoutError::Disconnected) => return,
        }
        namer.collect_downloads(false, &mut batch);
        namer.trim();
        if !send(&mut batch) {
            return;
        }
    }
}
