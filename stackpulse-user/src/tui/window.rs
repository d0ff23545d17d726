//! The latest seconds of a running recording.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::model::{Batch, Header, Loss, Sample, Tables};
use crate::profile::{Detail, Facts, Filter, Measure, Merger, Profile, Tally};

pub struct Window {
    header: Header,
    length: Duration,
    opened: Instant,
    tables: Tables,
    samples: VecDeque<Sample>,
    losses: VecDeque<Loss>,
    notes: Vec<String>,
}

impl Window {
    /// For a recording that starts now.
    pub fn new(header: Header, length: Duration) -> Self {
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

    pub fn add(&mut self, mut batch: Batch) {
        self.tables.absorb(&mut batch);
        self.samples.extend(batch.samples);
        self.losses.extend(batch.losses);
        self.notes.extend(batch.notes);
        self.forget();
    }

    /// Whether it knows so many stacks, most of them long past, that it should start afresh.
    pub fn is_full(&self) -> bool {
        self.tables.stacks.len() + 16 * self.tables.threads.len() > 2 << 20
    }

    /// The recorder's warnings so far.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    fn forget(&mut self) {
        let start = self.opened.elapsed().saturating_sub(self.length).as_nanos() as u64;
        while self.samples.pop_front_if(|sample| sample.time_ns < start).is_some() {}
        while self.losses.pop_front_if(|loss| loss.time_ns < start).is_some() {}
    }

    pub fn profile(&mut self, filter: &Filter) -> Profile {
        self.forget();
        let mut tally = Tally::new(Detail::Totals);
        tally.add(self.samples.make_contiguous());
        let mut facts = Facts {
            duration_ns: self.opened.elapsed().min(self.length).as_nanos() as u64,
            samples: self.samples.len() as u64,
            labels: self.header.labels.clone(),
            notes: self.notes.clone(),
            ..Facts::default()
        };
        self.losses.iter().for_each(|loss| facts.add_loss(loss));
        let mut merger = Merger::new(filter, Measure::of(&self.header), Detail::Totals);
        merger.add(&self.tables, tally);
        merger.finish(facts)
    }
}
