//! What to capture, and the rings that follow from it.

use std::path::PathBuf;

use stackpulse_common::ring::CLAIMED_RINGS;

use super::rings::Layout;
use super::targets::Scope;
use super::triggers::{Context, Needs, Trigger};
use crate::sys::budget;

/// The most samples a second that CPUs bring to a group of rings that they share. A sample is lost if all
/// of them are claimed: one in a million, if each is held for the 50 µs of a deep stack.
const SHARED_RATE: u64 = 300;

pub struct Settings {
    pub scope: Scope,
    /// `RawSample::trigger` is an index into these.
    pub triggers: Vec<Box<dyn Trigger>>,
    /// 0 leaves out user stacks, and the time in user mode.
    pub max_stack: u32,
    pub kernel_stacks: bool,
    /// The types of a kernel that has none built in.
    pub btf: Option<PathBuf>,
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

    fn peak_rate(&self) -> u64 {
        self.needs().map(|needs| u64::from(needs.peak_rate)).sum()
    }

    /// A ring holds about 8 ms of the deepest stacks, and at least one and a half of them.
    pub(super) fn rings(&self, cpus: u32) -> Layout {
        let rate = self.peak_rate();
        let deepest = u64::from(self.max_stack).max(256 << 10);
        let bytes = (deepest.saturating_mul(rate) / 125).clamp(deepest * 3 / 2, deepest * 8);
        let claimed = self.needs().map(|needs| match needs.context {
            Context::InterruptsOff => 0,
            Context::PreemptionOff => 1,
            Context::Any => CLAIMED_RINGS,
        });
        let rings_per_group = 1 + claimed.max().unwrap_or(0);
        // With many CPUs, four large rings for each would take gigabytes.
        let share =
            budget::share(4).min(256 << 20) as u64 / u64::from(cpus.max(1) * rings_per_group);
        let most = if rings_per_group > CLAIMED_RINGS { share.max(deepest * 3 / 2) } else { bytes };
        Layout {
            first_cpu_ring: self.needs().any(|needs| needs.scans_threads).into(),
            cpus,
            shared_groups: 0,
            rings_per_group,
            bytes: bytes.min(most).min(256 << 20).next_multiple_of(64 << 10) as u32,
        }
    }

    /// Has the CPUs share `rings`, if they are for a slow timer alone.
    pub(super) fn shared(&self, rings: Layout) -> Layout {
        let is_plain = rings.rings_per_group == 1 && rings.first_cpu_ring == 0 && rings.cpus > 0;
        let cpus_per_group = (SHARED_RATE / self.peak_rate().max(1)) as u32;
        if !is_plain || cpus_per_group <= CLAIMED_RINGS {
            return rings;
        }
        let shared_groups = rings.cpus.div_ceil(cpus_per_group);
        Layout { shared_groups, rings_per_group: CLAIMED_RINGS.min(rings.cpus), ..rings }
    }
}
