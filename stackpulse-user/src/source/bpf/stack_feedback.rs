//! Hands samples to their consumer, and tells BPF which parts of their stacks unwinding has read.

use std::cell::RefCell;
use std::time::Duration;

use stackpulse_common::record::SampleFlags;

use super::parse::{SampleMeta, SampleRecord};
use super::probes::Traps;
use super::sparse_stacks::SparseStacks;
use super::stack_hints::StackHints;
use crate::model::{Consumer, Span, State};
use crate::sys::shared::Shared;

pub struct StackFeedback {
    hints: StackHints,
    sparse_stacks: SparseStacks,
    traps: Option<Traps>,
    /// Whether any recent sample was at risk of being cut short. `None` if there were none.
    is_risky: Option<bool>,
    /// These two are empty between samples, and only kept for their allocations.
    spans: Vec<Span<'static>>,
    reads: RefCell<Vec<[u64; 2]>>,
}

impl StackFeedback {
    pub fn new(hints: Shared, sparse_stacks: Shared, traps: Option<Traps>) -> Self {
        let (hints, sparse_stacks) = (StackHints::new(hints), SparseStacks::new(sparse_stacks));
        Self {
            hints,
            sparse_stacks,
            traps,
            is_risky: None,
            spans: Vec::new(),
            reads: RefCell::default(),
        }
    }

    pub fn deliver(
        &mut self,
        bytes: &[u8],
        trigger: usize,
        meta: SampleMeta<'_>,
        to: &mut dyn Consumer,
    ) {
        let Some(mut record) = SampleRecord::new(bytes, std::mem::take(&mut self.spans)) else {
            return;
        };
        self.traps.iter().for_each(|traps| record.undo_trap(traps, meta.state));
        let wants_reads = meta.state == State::Running
            && SparseStacks::wants_reads(&record.head, record.stack_bytes());
        let reads = wants_reads.then_some(&self.reads);
        let used = record.with_sample(trigger, meta, reads, |sample| to.sample(sample));
        // A sample that waits for a file may be cut too, and the next should be looked at soon.
        let mut is_learning = true;
        if let Some(used) = used {
            is_learning = self.hints.learn(&record.head, used) && used.missed.is_some();
            self.sparse_stacks.learn(&record.head, used, self.reads.get_mut());
        }
        *self.is_risky.get_or_insert(false) |=
            is_learning || record.head.flags.contains(SampleFlags::SPARSE);
        self.reads.get_mut().clear();
        self.spans = record.into_spare();
    }

    /// How long the next samples may wait in their rings, going by those since the last call. Until
    /// they are read, nobody notices that a hint or a sparse stack has cut them short.
    pub fn take_max_delay(&mut self, period_ns: u64) -> Duration {
        match self.is_risky.take() {
            None => Duration::MAX,
            Some(true) => Duration::from_millis(25),
            Some(false) => Duration::from_nanos(32 * period_ns).max(Duration::from_millis(100)),
        }
    }
}
