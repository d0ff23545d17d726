//! The latest seconds of a running recording.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use crate::model::{Batch, Change, Header, Inventory, Loss, Sample, Stream, StreamId, Tables};
use crate::profile::{Detail, Facts, Filter, Measure, Merger, Profile, Tally, clip};
use crate::record::{Mark, Sink};
use crate::sys::budget;
use crate::sys::sync::lock;

/// A sink that keeps only the latest samples. The writer's thread adds each batch itself, so nothing
/// queues up while the terminal is stopped or slow. Clones share the window.
#[derive(Clone)]
pub struct SharedWindow {
    window: Arc<Mutex<Window>>,
    /// Outside the lock, since the thread that drains the rings must not wait for the view.
    is_full: Arc<AtomicBool>,
}

impl SharedWindow {
    /// For a recording that starts now.
    pub fn new(header: Header, length: Duration) -> Self {
        Self { window: Arc::new(Mutex::new(Window::new(header, length))), is_full: Arc::default() }
    }

    /// Whether the recording should go on in a new window, to bound its memory.
    pub fn is_full(&self) -> bool {
        self.is_full.load(Relaxed)
    }

    /// One for each stream.
    pub fn profiles(&self, filter: &Filter) -> Vec<Profile> {
        self.lock().profiles(filter)
    }

    fn lock(&self) -> MutexGuard<'_, Window> {
        lock(&self.window)
    }
}

impl Sink for SharedWindow {
    fn write(&mut self, batch: Batch) -> io::Result<()> {
        let mut window = self.lock();
        window.add(batch);
        self.is_full.store(window.is_full(), Relaxed);
        Ok(())
    }

    fn into_tables(self) -> Tables {
        let window = self.lock();
        let has_live = window.header.streams.iter().any(Stream::is_live);
        if has_live { window.tables.clone() } else { Tables::default() }
    }

    fn reach(&mut self, mark: Mark) {
        if let Mark::Time(time_ns) = mark {
            self.lock().end_ns = time_ns;
        }
    }
}

struct Window {
    header: Header,
    length: Duration,
    /// Until when the samples have come. The time since then would only lower the totals.
    end_ns: u64,
    tables: Tables,
    samples: VecDeque<Sample>,
    /// What the live streams held before those samples.
    earlier: Inventory,
    losses: VecDeque<Loss>,
    notes: Vec<String>,
}

impl Window {
    fn new(header: Header, length: Duration) -> Self {
        let (tables, samples, earlier, losses, notes) = Default::default();
        Self { header, length, end_ns: 0, tables, samples, earlier, losses, notes }
    }

    fn add(&mut self, mut batch: Batch) {
        self.tables.absorb(&mut batch);
        self.samples.extend(batch.samples);
        self.losses.extend(batch.losses);
        self.notes.extend(batch.notes);
        self.drop_old();
    }

    /// The tables only grow, although the samples that used most of their stacks are long gone.
    fn is_full(&self) -> bool {
        let Tables { stacks, threads, frames, .. } = &self.tables;
        let nodes = stacks.len() + 16 * threads.len();
        nodes > 2 << 20 || nodes * 32 + frames.len() * 256 > budget::share(8)
    }

    fn start_ns(&self) -> u64 {
        Duration::from_nanos(self.end_ns).saturating_sub(self.length).as_nanos() as u64
    }

    fn drop_old(&mut self) {
        let start = self.start_ns();
        while let Some(old) = self.samples.pop_front_if(|it| it.time_ns + it.duration_ns < start) {
            self.earlier.apply([&old]);
        }
        while self.losses.pop_front_if(|loss| loss.time_ns < start).is_some() {}
    }

    fn profiles(&mut self, filter: &Filter) -> Vec<Profile> {
        self.drop_old();
        let shown = self.start_ns()..self.end_ns;
        let profiles = (0..).map(StreamId).zip(&self.header.streams).map(|(id, stream)| {
            let all = self.earlier.samples(0, Change::Carried).chain(self.samples.iter().copied());
            let mut samples: Vec<_> = all.filter(|it| it.stream == id).collect();
            samples.retain_mut(|sample| sample.change.is_some() || clip(sample, &shown));
            let mut tally = Tally::of(stream, filter, Detail::Totals);
            tally.add(&filter.weigh(stream, &samples));
            let mut facts = Facts {
                duration_ns: shown.end - shown.start,
                recorded: vec![shown.clone()],
                samples: samples.len() as u64,
                labels: self.header.labels.clone(),
                notes: self.notes.clone(),
                ..Facts::default()
            };
            let losses = self.losses.iter().filter(|loss| loss.stream.is_none_or(|it| it == id));
            losses.for_each(|loss| facts.add_loss(loss));
            let mut merger = Merger::new(filter, Measure(stream.clone()), Detail::Totals);
            merger.add(&self.header, &self.tables, tally);
            merger.finish(facts)
        });
        profiles.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{
        Arch, Frame, FrameId, Mode, RecordingId, StackId, StackNode, Thread, ThreadId, Truncation,
    };

    #[test]
    fn a_thread_that_waits_throughout_fills_the_window() {
        const SECOND: u64 = 1_000_000_000;
        let (id, streams) = (RecordingId(1), vec![Stream::of_mode(Mode::Wall, 1)]);
        let header = Header { id, arch: Arch::HOST, start_unix_ns: 0, streams, labels: Vec::new() };
        let mut window = SharedWindow::new(header, Duration::from_secs(2));
        let instant = Sample::new(StreamId::FIRST, 0, ThreadId(0), StackId(0), 5 * SECOND);
        let batch = Batch {
            frames: vec![Frame::Truncated(Truncation::Unattributed)],
            stacks: vec![StackNode { caller: None, frame: FrameId(0) }],
            threads: vec![Thread::default()],
            samples: vec![Sample { duration_ns: 5 * SECOND, ..instant }],
            ..Batch::default()
        };
        window.write(batch).unwrap();
        window.reach(Mark::Time(5 * SECOND));
        let profile = &window.profiles(&Filter::default())[0];
        assert_eq!([profile.total().weight, profile.facts.duration_ns], [2 * SECOND; 2]);
    }
}
