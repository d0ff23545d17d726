//! What to capture, and the sizes that follow from it.

use super::Scope;
use super::triggers::Trigger;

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
    pub(super) fn frequency(&self) -> u32 {
        self.triggers.first().map_or(1, |trigger| trigger.frequency())
    }

    pub(super) fn find(&self, times_waits: bool) -> Option<usize> {
        self.triggers.iter().position(|trigger| trigger.times_waits() == times_waits)
    }

    pub(super) fn period_ns(&self) -> u64 {
        1_000_000_000 / u64::from(self.frequency().max(1))
    }

    /// Each CPU may copy the stacks of ten waits in a period, but not over 5,000 a second.
    pub(super) fn wait_gap_ns(&self) -> Option<u32> {
        self.find(true).map(|_| (self.period_ns() / 10).max(200_000) as u32)
    }

    /// A ring holds about 8 ms of the deepest stacks, and at least one and a half of them.
    pub(super) fn ring_bytes(&self) -> u32 {
        let rate = self.frequency() + self.wait_gap_ns().map_or(0, |gap| 1_000_000_000 / gap);
        let deepest = u64::from(self.max_stack).max(256 << 10);
        let bytes = (deepest * u64::from(rate) / 125).clamp(deepest * 3 / 2, deepest * 8);
        bytes.min(256 << 20).next_multiple_of(64 << 10) as u32
    }
}
