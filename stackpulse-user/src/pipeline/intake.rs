//! Takes a source's events and samples: at once, or behind what their process has in the backlog.

use super::backlog::Item;
use super::host::{Host, MappedRegion};
use super::parked_sample::ParkedSample;
use super::processor::Processor;
use super::{Pipeline, RETRY};
use crate::model::{Consumer, Event, LossReason, RawSample, StackUse};

impl<H: Host> Consumer for Pipeline<H> {
    fn event(&mut self, time_ns: u64, event: Event) {
        // The process or thread that it must be in order with, and the one that depends on it.
        let (subject, dependent) = match event {
            Event::Fork { parent, pid, tid }
                if pid == tid && self.processor.tracker.mapper.host.includes_children() =>
            {
                (Some(parent), pid)
            }
            Event::Map { pid, .. }
            | Event::Exec { pid, .. }
            | Event::Rename { pid, .. }
            | Event::Fork { pid, .. }
            | Event::Release { pid, .. }
            | Event::Move { pid, .. }
            | Event::Shrunk { pid }
            | Event::OutOfMemory { pid }
            | Event::Exit { pid, .. } => (Some(pid), pid),
            Event::Call(ref call) => {
                return self.slow_calls.iter_mut().for_each(|it| it.event(call));
            }
            Event::Times(ref times) if !self.processor.selection.has_thread(times.tid) => return,
            Event::Times(ref times) if self.launching == Some(times.pid) => return,
            Event::Times(ref times) => (Some(times.pid), times.tid),
            _ => (None, 0),
        };
        self.launching.take_if(|launching| match event {
            Event::Exec { pid, .. } => pid == *launching,
            Event::Lost { reason, .. } => reason == LossReason::Sideband,
            _ => false,
        });
        let waiting =
            subject.and_then(|id| self.backlog.queue_of(id).or(self.backlog.queue_of(dependent)));
        if waiting.is_none() && self.processor.event(time_ns, &event).is_ok() {
            return;
        }
        let queue = waiting.or(subject).unwrap_or(dependent);
        if !self.backlog.takes_event(queue) {
            // A thread's next report has its totals again.
            if !matches!(event, Event::Times(_)) {
                self.processor.lose(time_ns, LossReason::Sideband, 1);
                self.processor.tracker.mark_stale(dependent);
            }
            return;
        }
        if let Event::Map { tid, ref region, .. } = event {
            self.processor.tracker.prefetch(queue, MappedRegion { region, tid, time_ns });
        }
        self.backlog.push(queue, dependent, Item::Event(time_ns, event));
    }

    fn is_crowded(&self) -> bool {
        self.backlog.is_crowded()
    }

    fn catch_up(&mut self) {
        if self.resume().is_err() && self.caller.has_allowance() {
            std::thread::sleep(RETRY);
        }
    }

    fn sample(&mut self, sample: &RawSample<'_>) -> Option<StackUse> {
        let Processor { selection, streams, .. } = &self.processor;
        let (wake, is_ours) = (sample.detail.wake, self.launching == Some(sample.pid));
        // A release also concerns the threads that it does not wake.
        let is_needed = (selection.has_thread(wake.map_or(sample.tid, |wake| wake.woken))
            || wake.is_some_and(|wake| wake.release.is_some()))
            && (selection.has_cpu(sample.cpu) || streams.is_accounted(sample.trigger));
        match wake {
            _ if !is_needed => return None,
            Some(_) if self.is_discarding => return None,
            Some(wake) => self.processor.begin_waker(sample, wake, is_ours).then_some(())?,
            None if is_ours => return None,
            None if self.is_discarding => {
                self.processor.lose(sample.time_ns, LossReason::Unwritten, 1);
                return None;
            }
            None => self.processor.kernel_frames(sample),
        }
        self.slow_calls.iter_mut().for_each(|calls| calls.observe(sample));
        let waiting = self.backlog.queue_of(sample.pid);
        if waiting.is_none()
            && let Ok(used) = self.processor.sample(sample)
        {
            return Some(used);
        }
        let queue = waiting.unwrap_or(sample.pid);
        match self.backlog.room(queue) {
            Some(room) => {
                wake.inspect(|wake| self.processor.streams.wakes().expect(wake));
                let parked = ParkedSample::new(sample, &self.processor.frames, room);
                self.backlog.push(queue, sample.tid, Item::Sample(parked));
            }
            None => self.processor.lose(sample.time_ns, LossReason::Backlog, 1),
        }
        None
    }
}
