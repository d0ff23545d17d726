//! The namer's thread.

use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender};
use std::time::Duration;

use super::interner::Requests;
use super::sink::{Mark, Message};
use crate::model::Batch;
use crate::symbolize::Namer;
use crate::sys::clock;

/// Names go out at least this often, so that a large file does not hold up those of small ones.
const PROMPT_NS: u64 = 100_000_000;
/// A file stays open for this long at most after everyone else is done with it.
const TRIM: Duration = Duration::from_secs(5);
const WHILE_DOWNLOADING: Duration = Duration::from_millis(200);
/// How long a sink is kept waiting for names that a download may bring.
const DOWNLOAD_PATIENCE_NS: u64 = 10_000_000_000;

/// Frames to name.
#[derive(Default)]
pub struct Order {
    pub requests: Requests,
    /// How many frames there were by then.
    pub frame_count: usize,
}

/// Returns when the orders or the output have ended.
pub fn name_all(mut namer: Namer, orders: &Receiver<Order>, output: &SyncSender<Message>) {
    let send = |batch: &mut Batch, mark: Option<Mark>| {
        batch.notes.iter().for_each(|note| log::warn!("{note}"));
        (batch.is_empty() && mark.is_none()) || output.send((std::mem::take(batch), mark)).is_ok()
    };
    let (mut batch, mut mark) = (Batch::default(), None);
    let mut marked_ns = clock::monotonic();
    loop {
        match orders.recv_timeout(if namer.is_downloading() { WHILE_DOWNLOADING } else { TRIM }) {
            Ok(Order { requests, frame_count }) => {
                mark = Some(Mark::Named(frame_count));
                // A file that was closed and opened again needs the memory of its old names.
                namer.trim();
                let mut sent_ns = clock::monotonic();
                for (image, queries) in requests.values() {
                    namer.name(image, queries, &mut batch);
                    if clock::monotonic() - sent_ns > PROMPT_NS && send(&mut batch, None) {
                        sent_ns = clock::monotonic();
                    }
                }
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => {
                namer.finish_downloads(&mut batch);
                namer.collect_slow(true, &mut batch);
                send(&mut batch, None);
                return;
            }
        }
        namer.collect_downloads(Duration::ZERO, &mut batch);
        namer.collect_slow(false, &mut batch);
        namer.trim();
        let now_ns = clock::monotonic();
        let is_due = !namer.is_downloading() || now_ns - marked_ns > DOWNLOAD_PATIENCE_NS;
        if is_due {
            marked_ns = now_ns;
        }
        if !send(&mut batch, mark.take_if(|_| is_due)) {
            return;
        }
    }
}
