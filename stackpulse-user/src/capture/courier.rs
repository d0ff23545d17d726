//! Hands samples to their consumer, and tells BPF what unwinding has made of them.

use std::cell::RefCell;

use super::hints::Hints;
use super::parse::{Circumstances, Record};
use super::skeletons::Skeletons;
use crate::model::{Consumer, Span, State};
use crate::sys::shared::Shared;

pub struct Courier {
    hints: Hints,
    skeletons: Skeletons,
    /// These two are empty between samples, and only kept for their allocations.
    spans: Vec<Span<'static>>,
    reads: RefCell<Vec<[u64; 2]>>,
}

impl Courier {
    pub fn new(hints: Shared, skeletons: Shared) -> Self {
        let (hints, skeletons) = (Hints::new(hints), Skeletons::new(skeletons));
        Self { hints, skeletons, spans: Vec::new(), reads: RefCell::default() }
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
        self.hints.learn(&record.head, used);
        self.skeletons.learn(&record.head, used, self.reads.get_mut());
        self.reads.get_mut().clear();
        self.spans = record.into_spare();
    }

    /// Whether a sample has relied on a skeleton since the last call.
    pub fn take_reliance(&mut self) -> bool {
        std::mem::take(&mut self.skeletons.is_in_use)
    }
}
