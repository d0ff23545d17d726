//! Hands samples to their consumer, and tells BPF what unwinding has made of them.

use std::cell::RefCell;
use std::time::Duration;

use stackpulse_common::record::flag;

use super::hints::Hints;
use super::parse::{Circumstances, Record};
use super::skeletons::Skeletons;
use crate::model::{Consumer, Span, State};
use crate::sys::shared::Shared;

pub struct Courier {
    hints: Hints,
    skeletons: Skeletons,
    /// Whether any recent sample was at risk of being cut short. `None` if there were none.
    is_risky: Option<bool>,
    /// These two are empty between samples, and only kept for their allocations.
    spans: Vec<Span<'static>>,
    reads: RefCell<Vec<[u64; 2]>>,
}

impl Courier {
    pub fn new(hints: Shared, skeletons: Shared) -> Self {
        let (hints, skeletons) = (Hints::new(hints), Skeletons::new(skeletons));
        Self { hints, skeletons, is_risky: None, spans: Vec::new(), reads: RefCell::default() }
    }

    pub fn deliver(
        &mut self,
        bytes: &[u8],
        circumstances: Circumstances<'_>,
        to: &mut impl Consumer,
    ) {
        let Some(record) = Record::new(bytes, std::mem::take(&mut self.spans)) else { return };
        let wants_reads = circumstances.state == State::Running
            && Skeletons::wants_reads(&record.head, record.stack_bytes());
        let reads = wants_reads.then_some(&self.reads);
        let used = record.with_sample(circumstances, reads, |sample| to.sample(sample));
        let is_learning = self.hints.learn(&record.head, used) && used.missed.is_some();
        *self.is_risky.get_or_insert(false) |=
            is_learning || record.head.flags & flag::SKELETON != 0;
        self.skeletons.learn(&record.head, used, self.reads.get_mut());
        self.reads.get_mut().clear();
        self.spans = record.into_spare();
    }

    /// How long the next samples may wait in their rings, going by those since the last call. Until
    /// they are read, nobody notices that what BPF was told has cut them short.
    pub fn take_patience(&mut self, period_ns: u64) -> Duration {
        match self.is_risky.take() {
            None => Duration::MAX,
            Some(true) => Duration::from_millis(25),
            Some(false) => Duration::from_nanos(32 * period_ns).max(Duration::from_millis(100)),
        }
    }
}
