//! The two threads that keep slow work away from the rings: one writes, one names.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, TrySendError, sync_channel};
use std::thread::{Builder, JoinHandle};

use super::interner::Requests;
use super::naming::{Order, name_all};
use super::sink::{Mark, Message, Sink};
use crate::model::{Batch, Loss, LossReason, Summary, Tables};
use crate::symbolize::{DebugFiles, Namer, Settings};
use crate::sys::budget;
use crate::sys::worker::{self, Workers};

/// How many batches may wait for each thread.
const QUEUE: usize = 8;
/// How many samples and stack nodes may wait behind those, and how many frames for their names.
fn max_held() -> usize {
    (budget::share(16) / 64).min(1 << 20)
}

pub struct Output {
    /// For [`Summary::is_stopped`].
    pub is_stopped: bool,
    to_writer: SyncSender<Message>,
    to_namer: SyncSender<Order>,
    writer: JoinHandle<io::Result<Tables>>,
    namer: JoinHandle<()>,
    /// What found its queue full. No name may overtake its frame, so an order also waits for the batch.
    held: Batch,
    held_order: Option<Order>,
    frame_count: usize,
    /// The frames that found no room in `held_order`.
    unnamed: usize,
}

impl Output {
    /// `workers` read the files that give names.
    pub fn start(
        sink: impl Sink,
        settings: &Settings,
        debug_files: Arc<DebugFiles>,
        workers: Workers,
    ) -> io::Result<Self> {
        let ((to_writer, messages), (to_namer, orders)) =
            (sync_channel(QUEUE), sync_channel(QUEUE));
        let writer =
            Builder::new().name("writer".into()).spawn(move || write_all(sink, messages))?;
        let (settings, output) = (settings.clone(), to_writer.clone());
        // Demanglers recurse.
        let namer = Builder::new().name("namer".into()).stack_size(16 << 20).spawn(move || {
            name_all(Namer::on_workers(&settings, debug_files, workers.clone()), &orders, &output);
            workers.finish();
        })?;
        let (is_stopped, held, held_order, frame_count, unnamed) = Default::default();
        Ok(Self {
            is_stopped,
            to_writer,
            to_namer,
            writer,
            namer,
            held,
            held_order,
            frame_count,
            unnamed,
        })
    }

    /// Whether the sink has failed. [`Self::finish`] tells why.
    pub fn has_failed(&self) -> bool {
        self.writer.is_finished()
    }

    /// Whether the sink is so far behind that new samples are lost.
    pub fn is_full(&self) -> bool {
        self.held.samples.len() + self.held.stacks.len() > max_held()
    }

    /// Never blocks. `time_ns` is that until which there will be no more samples.
    pub fn send(&mut self, (batch, requests): (Batch, Requests), time_ns: u64) {
        self.hold(batch, requests);
        let message = (std::mem::take(&mut self.held), Some(Mark::Time(time_ns)));
        if let Err(TrySendError::Full((batch, _))) = self.to_writer.try_send(message) {
            self.held = batch;
        } else if let Some(order) = self.held_order.take()
            && let Err(TrySendError::Full(order)) = self.to_namer.try_send(order)
        {
            self.held_order = Some(order);
        }
    }

    /// Blocks while either thread is behind.
    pub fn send_waiting(&mut self, (batch, requests): (Batch, Requests)) {
        self.hold(batch, requests);
        // Either ends early only after the sink has failed, which `finish` reports.
        let _ = self.to_writer.send((std::mem::take(&mut self.held), None));
        let _ = self.held_order.take().map(|order| self.to_namer.send(order));
    }

    fn hold(&mut self, mut batch: Batch, requests: Requests) {
        self.frame_count += batch.frames.len();
        if !(batch.frames.is_empty() && requests.is_empty()) {
            self.hold_requests(requests);
        }
        if let Some(&first) = batch.samples.first().filter(|_| self.is_full()) {
            // A lost release would be a leak for good. While we are full, nothing more is acquired.
            let all = batch.samples.len();
            batch.samples.retain(|sample| sample.change.is_some());
            let (reason, count) = (LossReason::Unwritten, (all - batch.samples.len()) as u64);
            batch.losses.push(Loss { time_ns: first.time_ns, stream: None, reason, count });
        }
        if self.held.is_empty() {
            self.held = batch;
        } else {
            self.held.append(batch);
        }
    }

    fn hold_requests(&mut self, requests: Requests) {
        let order = self.held_order.get_or_insert_default();
        order.frame_count = self.frame_count;
        let is_full =
            order.requests.values().map(|(_, held)| held.len()).sum::<usize>() > max_held();
        for (key, (image, mut queries)) in requests {
            if is_full {
                self.unnamed += queries.len();
            } else {
                order.requests.entry(key).or_insert((image, Vec::new())).1.append(&mut queries);
            }
        }
    }

    /// Writes the last batch, waits for all names, and closes the recording. Returns [`Sink::into_tables`].
    pub fn finish(mut self, mut last: (Batch, Requests), duration_ns: u64) -> io::Result<Tables> {
        if let count @ 1.. = self.unnamed {
            let note =
                format!("naming fell behind, so {count} frames have no names; run `symbolize`");
            log::warn!("{note}");
            last.0.notes.push(note);
        }
        self.send_waiting(last);
        drop(self.to_namer);
        let _ = self.namer.join();
        let (profiler_cpu_ns, is_stopped) = (worker::cpu_ns(), self.is_stopped);
        let summary = Some(Summary { duration_ns, profiler_cpu_ns, is_stopped });
        let _ = self.to_writer.send((Batch { summary, ..Batch::default() }, None));
        drop(self.to_writer);
        self.writer.join().unwrap_or_else(|_| Err(io::Error::other("the writer has failed")))
    }
}

fn write_all(mut sink: impl Sink, messages: Receiver<Message>) -> io::Result<Tables> {
    for (batch, mark) in messages {
        if !batch.is_empty() {
            sink.write(batch)?;
        }
        if let Some(mark) = mark {
            sink.reach(mark);
        }
    }
    Ok(sink.into_tables())
}
