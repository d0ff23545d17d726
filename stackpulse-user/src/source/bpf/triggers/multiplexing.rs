//! Makes up for the time in which a counter had no place in the PMU.
//!
//! With more events than counters, the kernel has them take turns of a few milliseconds. As `perf stat`
//! does, we scale by the time enabled over the time running:
//! <https://perfwiki.github.io/main/tutorial/#multiplexing-and-scaling-events>.

use crate::sys::perf::event::Times;

/// Each reading interrupts the counter's CPU, and a ratio needs many turns.
const WINDOW_NS: u64 = 250_000_000;

/// Of one counter on one CPU.
#[derive(Default)]
pub struct Multiplexing {
    /// The last reading, and when the next is due.
    times: Times,
    due_ns: u64,
    /// Between the last two.
    window: Times,
}

impl Multiplexing {
    pub fn scale(&mut self, weight: u64, now_ns: u64, read: impl FnOnce() -> Option<Times>) -> u64 {
        if now_ns >= self.due_ns
            && let Some(times) = read().filter(|it| it.running_ns > self.times.running_ns)
        {
            self.window = Times {
                enabled_ns: times.enabled_ns.saturating_sub(self.times.enabled_ns),
                running_ns: times.running_ns - self.times.running_ns,
            };
            // The first readings come sooner, since they cover few turns.
            (self.times, self.due_ns) = (times, now_ns + times.enabled_ns.min(WINDOW_NS));
        }
        let Times { enabled_ns, running_ns } = self.window;
        let scaled = (u128::from(weight) * u128::from(enabled_ns)).checked_div(running_ns.into());
        scaled.map_or(weight, |scaled| scaled.try_into().unwrap_or(u64::MAX))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn totals_stay_true_when_another_tool_takes_counters() {
        const MS: u64 = 1_000_000;
        let (mut multiplexing, mut times, mut total) =
            (Multiplexing::default(), Times::default(), 0);
        // A thousand events a millisecond. After 10 s the counter gets one turn of 4 ms in three.
        for now in 0..30_000 {
            times.enabled_ns += MS;
            if now < 10_000 || now / 4 % 3 == 0 {
                times.running_ns += MS;
                total += multiplexing.scale(1000, now * MS, || Some(times));
            }
            assert!(now != 9_999 || total == 10_000_000, "{total}");
        }
        assert!(total.abs_diff(30_000_000) < 450_000, "{total}");
    }
}
