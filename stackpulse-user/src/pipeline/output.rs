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

    /// Tells how far the recording has come, also while there is nothing to write.
    fn reach(&mut self, _mark: Mark) {}
}

/// What the batches so far are known to hold.
#[derive(Clone, Copy, Debug)]
pub enum Mark {
    /// The samples until this time. It comes about once a second.
    Time(u64),
    /// All the names that this many frames, from the first on, will get from the namer.
    Named(usize),
}

type Message = (Batch, Option<Mark>);
/// Frames to name, and how many frames there were by then.
type Order = (Requests, usize);

impl<W: io::Write + Send + 'static> Sink for spool::Writer<W> {
    fn write(&mut self, batch: Batch) -> io::Result<()> {
        Self::write(self, &batch)
    }
}

pub struct Output {
    to_writer: SyncSender<Message>,
    to_namer: Sender<Order>,
    writer: JoinHandle<io::Result<()>>,
    namer: JoinHandle<()>,
    /// What found the queue full. No name may overtake its frame, so the requests wait too.
    held: (Batch, Vec<Order>),
    frame_count: usize,
}

impl Output {
    pub fn start(
        sink: impl Sink,
        settings: &Settings,
        debug_files: Arc<DebugFiles>,
    ) -> io::Result<Self> {
        let ((to_writer, messages), (to_namer, requests)) = (sync_channel(QUEUE), channel());
        let writer =
            Builder::new().name("writer".into()).spawn(move || write_all(sink, messages))?;
        let (settings, output) = (settings.clone(), to_writer.clone());
        // Demanglers recurse.
        let builder = Builder::new().name("namer".into()).stack_size(16 << 20);
        let namer = builder
            .spawn(move || name_all(Namer::new(&settings, debug_files), &requests, &output))?;
        Ok(Self { to_writer, to_namer, writer, namer, held: Default::default(), frame_count: 0 })
    }

    /// Whether the sink has failed. [`Self::finish`] tells why.
    pub fn has_failed(&self) -> bool {
        self.writer.is_finished()
    }

    /// Never blocks.
    pub fn send(&mut self, batch: Batch, requests: Requests, time_ns: u64) {
        self.hold(batch, requests);
        let message = (std::mem::take(&mut self.held.0), Some(Mark::Time(time_ns)));
        match self.to_writer.try_send(message) {
            Err(TrySendError::Full((batch, _))) => self.held.0 = batch,
            _ => self.release_requests(),
        }
    }

    /// Blocks while the sink is behind.
    pub fn send_waiting(&mut self, batch: Batch, requests: Requests) {
        self.hold(batch, requests);
        let _ = self.to_writer.send((std::mem::take(&mut self.held.0), None));
        self.release_requests();
    }

    fn hold(&mut self, mut batch: Batch, requests: Requests) {
        self.frame_count += batch.frames.len();
        if !(batch.frames.is_empty() && requests.is_empty()) {
            self.held.1.push((requests, self.frame_count));
        }
        let held = &mut self.held.0;
        if let Some(first) = batch.samples.first().filter(|_| held.samples.len() > MAX_HELD_SAMPLES)
        {
            held.losses.push(Loss {
                time_ns: first.time_ns,
                stream: None,
                reason: LossReason::Unwritten,
                count: batch.samples.len() as u64,
            });
            batch.samples.clear();
        }
        if held.is_empty() {
            *held = batch;
        } else {
            held.append(batch);
        }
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
        let _ = self.to_writer.send((Batch { summary, ..Batch::default() }, None));
        drop(self.to_writer);
        self.writer.join().unwrap_or_else(|_| Err(io::Error::other("the writer has failed")))
    }
}

fn write_all(mut sink: impl Sink, messages: Receiver<Message>) -> io::Result<()> {
    for (batch, mark) in messages {
        if !batch.is_empty() {
            sink.write(batch)?;
        }
        if let Some(mark) = mark {
            sink.reach(mark);
        }
    }
    Ok(())
}

fn name_all(mut namer: Namer, requests: &Receiver<Order>, output: &SyncSender<Message>) {
    /// Names go out at least this often, so that a large file does not hold up those of small ones.
    const PROMPT_NS: u64 = 100_000_000;
    /// A file stays open for this long at most after everyone else is done with it.
    const TRIM: Duration = Duration::from_secs(5);
    let send = |batch: &mut Batch, mark: Option<Mark>| {
        batch.notes.iter().for_each(|note| log::warn!("{note}"));
        (batch.is_empty() && mark.is_none()) || output.send((std::mem::take(batch), mark)).is_ok()
    };
    let (mut batch, mut mark) = (Batch::default(), None);
    loop {
        let patience = if namer.is_downloading() { Duration::from_millis(200) } else { TRIM };
        match requests.recv_timeout(patience) {
            Ok((requests, frame_count)) => {
                mark = Some(Mark::Named(frame_count));
                let mut sent_ns = clock::monotonic();
                for (subject, queries) in requests.values() {
                    namer.name(subject, queries, &mut batch);
                    if clock::monotonic() - sent_ns > PROMPT_NS && send(&mut batch, None) {
                        sent_ns = clock::monotonic();
                    }
                }
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) if namer.is_downloading() => {
                namer.collect_downloads(true, &mut batch);
            }
            Err(RecvTimeoutError::Disconnected) => return,
        }
        namer.collect_downloads(false, &mut batch);
        namer.trim();
        if !send(&mut batch, mark.take_if(|_| !namer.is_downloading())) {
            return;
        }
    }
}
