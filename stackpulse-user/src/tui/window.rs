//! The latest seconds of a running recording.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::model::{Batch, Header, Loss, Sample, StreamId, Tables};
use crate::profile::{Detail, Facts, Filter, Measure, Merger, Profile, Tally, clip};
use crate::record::Sink;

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

    /// The recorder's warnings so far.
    pub fn notes(&self) -> Vec<String> {
        self.lock().notes.clone()
    }

    pub fn stream_names(&self) -> Vec<String> {
        self.lock().header.streams.iter().map(|stream| stream.name.clone()).collect()
    }

    /// One for each stream.
    pub fn profiles(&self, filter: &Filter) -> Vec<Profile> {
        self.lock().profiles(filter)
    }

    fn lock(&self) -> MutexGuard<'_, Window> {
        self.window.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Sink for SharedWindow {
    fn write(&mut self, batch: Batch) -> io::Result<()> {
        let mut window = self.lock();
        window.add(batch);
        self.is_full.store(window.is_full(), Relaxed);
        Ok(())
    }
}

struct Window {
    header: Header,
    length: Duration,
    opened: Instant,
    tables: Tables,
    samples: VecDeque<Sample>,
    losses: VecDeque<Loss>,
    notes: Vec<String>,
}

impl Window {
    fn new(header: Header, length: Duration) -> Self {
        let (samples, losses, notes) = Default::default();
        Self {
            header,
            length,
            opened: Instant::now(),
            tables: Tables::default(),
            samples,
            losses,
            notes,
        }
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
        self.tables.stacks.len() + 16 * self.tables.threads.len() > 2 << 20
    }

    fn start_ns(&self) -> u64 {
        self.opened.elapsed().saturating_sub(self.length).as_nanos() as u64
    }

    fn drop_old(&mut self) {
        let start = self.start_ns();
        while self.samples.pop_front_if(|it| it.time_ns + it.duration_ns < start).is_some() {}
        while self.losses.pop_front_if(|loss| loss.time_ns < start).is_some() {}
    }

    fn profiles(&mut self, filter: &Filter) -> Vec<Profile> {
        self.drop_old();
        let shown = self.start_ns()..u64::MAX;
        let profiles = (0..).map(StreamId).zip(&self.header.streams).map(|(id, stream)| {
            let mut samples: Vec<_> =
                self.samples.iter().filter(|it| it.stream == id).copied().collect();
            samples.retain_mut(|sample| clip(sample, &shown));
            let mut tally = Tally::new(Detail::Totals);
            tally.add(&samples);
            let mut facts = Facts {
                duration_ns: self.opened.elapsed().min(self.length).as_nanos() as u64,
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
