//! What to capture, and the rings that follow from it.

use stackpulse_common::ring::CLAIMED_RINGS;

use super::rings::Layout;
use super::targets::Scope;
use super::triggers::{Context, Needs, Trigger};

pub struct Settings {
    pub scope: Scope,
    /// `RawSample::trigger` is an index into these.
    pub triggers: Vec<Box<dyn Trigger>>,
    /// 0 leaves out user stacks, and the time in user mode.
    pub max_stack: u32,
    pub kernel_stacks: bool,
    /// Passes the BPF programs' messages to the `log` crate.
    pub verbose: bool,
}

impl Settings {
    fn needs(&self) -> impl Iterator<Item = Needs> {
        self.triggers.iter().map(|trigger| trigger.needs())
    }

    /// The shortest of the triggers' periods.
    pub(super) fn period_ns(&self) -> u64 {
        self.needs().map(|needs| needs.period_ns).min().unwrap_or(0).max(1)
    }

    /// A ring holds about 8 ms of the deepest stacks, and at least one and a half of them.
    pub(super) fn rings(&self, cpus: u32) -> Layout {
        let rate: u64 = self.needs().map(|needs| u64::from(needs.peak_rate)).sum();
        let deepest = u64::from(self.max_stack).max(256 << 10);
        let bytes = (deepest.saturating_mul(rate) / 125).clamp(deepest * 3 / 2, deepest * 8);
        let claims = self.needs().any(|needs| needs.context == Context::Any);
        Layout {
            first_cpu_ring: self.needs().any(|needs| needs.scans_threads).into(),
            cpus,
            rings_per_cpu: if claims { 1 + CLAIMED_RINGS } else { 1 },
            bytes: bytes.min(256 << 20).next_multiple_of(64 << 10) as u32,
        }
    }
}
