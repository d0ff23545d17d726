//! Decides when reports about processes wake the reader.
//!
//! The kernel reports every process's mappings. A target's should be read at once, since its files may
//! not last, but a wake-up for any other's is a waste. So after many wasted ones we read only now and
//! then, until BPF or a reading shows that a target is starting something.

/// Wasted wake-ups come this far apart in the long run.
const GAP_NS: u64 = 100_000_000;
/// So many may come at once, as when we start our own workers.
const BURST: u64 = 20;
/// A target that has forked or mapped code is likely to go on within this time.
const HOLD_NS: u64 = 20_000_000;

#[derive(Default)]
pub struct Muting {
    /// When the wasted wake-ups would end, had they come [`GAP_NS`] apart.
    paid_ns: u64,
    held_ns: u64,
}

impl Muting {
    /// When it ends, if reports do not wake the reader now.
    pub fn until(&self, now_ns: u64) -> Option<u64> {
        let end_ns = self.paid_ns.saturating_sub(BURST * GAP_NS);
        (self.held_ns..end_ns).contains(&now_ns).then_some(end_ns)
    }

    /// A target has forked or mapped code, or is about to.
    pub fn hold(&mut self, now_ns: u64) {
        self.held_ns = now_ns + HOLD_NS;
    }

    /// There were reports, and none of them was urgent.
    pub fn waste(&mut self, now_ns: u64) {
        self.paid_ns = (self.paid_ns.max(now_ns) + GAP_NS).min(now_ns + (BURST + 1) * GAP_NS);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_wakes_ten_times_a_second_and_a_target_gets_through() {
        let (mut muting, mut wakeups) = (Muting::default(), 0);
        for now_ns in (1..=10_000).map(|milliseconds| milliseconds * 1_000_000) {
            if muting.until(now_ns).is_none() {
                muting.waste(now_ns);
                wakeups += 1;
            }
        }
        assert_eq!(wakeups, BURST + 100);
        let now_ns = 10_000_000_000;
        assert!(muting.until(now_ns).is_some());
        muting.hold(now_ns);
        assert_eq!(muting.until(now_ns + HOLD_NS - 1), None);
    }
}
