//! What the agent counts.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use crate::model::LossReason;
use crate::sys::clock;

/// The recording reports to the writer each second, so this much silence is a stall.
const STALL_NS: u64 = 10_000_000_000;
const LOSSES: [LossReason; 4] =
    [LossReason::RingFull, LossReason::Throttled, LossReason::Unwritten, LossReason::Backlog];

#[derive(Default)]
pub struct Number(AtomicU64);

impl Number {
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    pub fn set(&self, value: u64) {
        self.0.store(value, Ordering::Relaxed);
    }

    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Ordering::Relaxed);
    }

    pub fn billionths(&self) -> f64 {
        self.get() as f64 / 1e9
    }
}

#[derive(Default)]
pub struct Metrics {
    pub samples: Number,
    pub complete: Number,
    pub profiled_ns: Number,
    pub cost_ns: Number,
    pub sampling_ns: Number,
    pub overhead_ppb: Number,
    pub period_ns: Number,
    pub wait_stride: Number,
    pub renewals: Number,
    pub write_errors: Number,
    pub is_paused: AtomicBool,
    /// When the writer last heard that the recording had moved on, or 0.
    pub ticked_ns: Number,
    pub pushes: Vec<Pushes>,
    losses: [Number; LOSSES.len()],
}

/// Of one backend. The first four count requests, and the next two spools.
#[derive(Default)]
pub struct Pushes {
    pub backend: &'static str,
    pub accepted: Number,
    pub retried: Number,
    pub split: Number,
    pub rejected: Number,
    pub too_old: Number,
    pub unreadable: Number,
    /// The first of the failures in a row, or 0.
    pub stuck_since_ns: Number,
}

impl Pushes {
    pub fn stuck_for(&self) -> Duration {
        match self.stuck_since_ns.get() {
            0 => Duration::ZERO,
            since => Duration::from_nanos(clock::monotonic() - since),
        }
    }
}

impl Metrics {
    pub fn new(backends: impl Iterator<Item = &'static str>) -> Self {
        let pushes = backends.map(|backend| Pushes { backend, ..Pushes::default() }).collect();
        Self { pushes, ..Self::default() }
    }

    pub fn lose(&self, reason: LossReason, count: u64) {
        if let Some(index) = LOSSES.iter().position(|&known| known == reason) {
            self.losses[index].add(count);
        }
    }

    pub fn losses(&self) -> impl Iterator<Item = (LossReason, u64)> {
        LOSSES.into_iter().zip(self.losses.iter().map(Number::get))
    }

    /// Why samples are not reaching the folder. A backend's outage is no fault of the agent's.
    pub fn problem(&self) -> Option<&'static str> {
        match self.ticked_ns.get() {
            0 => Some("starting"),
            _ if self.is_paused.load(Ordering::Relaxed) => Some("cannot write to the folder"),
            then => (clock::monotonic() - then > STALL_NS).then_some("stalled"),
        }
    }
}
