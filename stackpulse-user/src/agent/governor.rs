//! Chooses the rates that keep the cost of samples within the limit: the timer's, and that at which
//! the stacks of waits and events are copied. Each may take half of the limit, and what the other leaves.
//!
//! The rest of the overhead, such as following a target's forks, is the same at any rate.

const WINDOW_NS: u64 = 2_000_000_000;
/// A burst, as when a large program is first named, is over by itself and says nothing of the rate.
const WINDOWS_TO_SLOW_DOWN: u32 = 2;
const WINDOWS_TO_SPEED_UP: u32 = 3;
/// The part of the limit that a change of rate aims at.
const AIM: f64 = 0.8;
const MAX_WAIT_STRIDE: u32 = 1024;

/// Totals since the start.
#[derive(Clone, Copy, Default)]
#[expect(clippy::struct_field_names, reason = "names carry their unit")]
pub struct Usage {
    pub now_ns: u64,
    pub cost_ns: u64,
    /// The parts of that which fall with the two rates.
    pub timer_ns: u64,
    pub waits_ns: u64,
    pub profiled_ns: u64,
}

/// What is to change.
#[derive(Default)]
pub struct Changes {
    pub period_ns: Option<u64>,
    pub wait_stride: Option<u32>,
}

pub struct Governor {
    limit: f64,
    frequency: u32,
    timer: Rate,
    waits: Rate,
    last: Option<Usage>,
    overhead: f64,
}

impl Governor {
    /// The timer's rate stays at 1 Hz or more.
    pub fn new(limit: f64, frequency: u32) -> Self {
        let (timer, waits) = (Rate::new(frequency), Rate::new(MAX_WAIT_STRIDE));
        Self { limit, frequency, timer, waits, last: None, overhead: 0.0 }
    }

    pub fn period_ns(&self) -> u64 {
        1_000_000_000 / u64::from(self.frequency) * u64::from(self.timer.stride)
    }

    pub fn wait_stride(&self) -> u32 {
        self.waits.stride
    }

    /// All of it, in the last window.
    pub fn overhead(&self) -> f64 {
        self.overhead
    }

    pub fn review(&mut self, usage: Usage) -> Changes {
        let last = *self.last.get_or_insert(usage);
        if usage.now_ns < last.now_ns + WINDOW_NS {
            return Changes::default();
        }
        self.last = Some(usage);
        let base = (usage.profiled_ns - last.profiled_ns).max(usage.now_ns - last.now_ns);
        let share = |cost_ns: u64| cost_ns as f64 / base as f64;
        self.overhead = share(usage.cost_ns - last.cost_ns);
        let timer = share(usage.timer_ns - last.timer_ns);
        let waits = share(usage.waits_ns - last.waits_ns);
        let [for_timer, for_waits] =
            [waits, timer].map(|other| self.limit - other.min(self.limit / 2.0));

        let period_ns = self.timer.review(timer, for_timer).map(|stride| {
            let (percent, rate) = (timer * 100.0, f64::from(self.frequency) / f64::from(stride));
            log::info!(
                "The overhead of sampling is {percent:.2}%, so the rate is now {rate:.1} Hz"
            );
            self.period_ns()
        });
        let wait_stride = self.waits.review(waits, for_waits).inspect(|stride| {
            let percent = waits * 100.0;
            log::info!(
                "The overhead of waits and events is {percent:.2}%, so their stacks are now taken \
                 at 1/{stride} of the usual rate"
            );
        });
        Changes { period_ns, wait_stride }
    }
}

struct Rate {
    /// The period as a multiple of the one asked for, so that weights stay whole samples.
    stride: u32,
    max_stride: u32,
    last_overhead: f64,
    /// How many windows in a row have called for a longer period, and for a shorter one.
    over: u32,
    under: u32,
}

impl Rate {
    fn new(max_stride: u32) -> Self {
        Self { stride: 1, max_stride, last_overhead: 0.0, over: 0, under: 0 }
    }

    /// Takes a window's overhead, and returns the stride if it is to change.
    fn review(&mut self, overhead: f64, limit: f64) -> Option<u32> {
        let lesser = overhead.min(std::mem::replace(&mut self.last_overhead, overhead));
        let fitting = |overhead: f64| {
            let stride = f64::from(self.stride) * overhead / (limit * AIM);
            (stride.ceil() as u32).clamp(1, self.max_stride)
        };
        self.over = if overhead > limit { self.over + 1 } else { 0 };
        self.under = if fitting(overhead) < self.stride { self.under + 1 } else { 0 };
        let stride = if self.over >= WINDOWS_TO_SLOW_DOWN {
            fitting(lesser)
        } else if self.under >= WINDOWS_TO_SPEED_UP {
            fitting(overhead)
        } else {
            return None;
        };
        (self.over, self.under) = (0, 0);
        (std::mem::replace(&mut self.stride, stride) != stride).then_some(stride)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rate after each window, given its busy CPUs and its cost in microseconds for a sample.
    fn rates(windows: &[(u64, u64)]) -> Vec<u64> {
        let mut governor = Governor::new(0.01, 1000);
        let mut usage = Usage::default();
        governor.review(usage);
        let rate = |&(cpus, micros): &(u64, u64)| {
            usage.now_ns += WINDOW_NS;
            usage.profiled_ns += cpus * WINDOW_NS;
            usage.timer_ns += cpus * WINDOW_NS / governor.period_ns() * micros * 1000;
            // A tenth of a CPU goes to other work, whatever the rate.
            usage.cost_ns = usage.timer_ns + usage.now_ns / 10;
            governor.review(usage);
            1_000_000_000 / governor.period_ns()
        };
        windows.iter().map(rate).collect()
    }

    #[test]
    fn the_rate_falls_to_what_fits_stays_there_and_comes_back() {
        let windows = [[(8, 39); 6], [(8, 5); 6]].concat();
        assert_eq!(
            rates(&windows),
            [1000, 200, 200, 200, 200, 200, 200, 200, 1000, 1000, 1000, 1000]
        );
    }

    #[test]
    fn a_burst_or_an_idle_target_changes_nothing() {
        assert_eq!(rates(&[(1, 5), (1, 900), (1, 5), (0, 0), (0, 0), (0, 0)]), [1000; 6]);
    }

    #[test]
    fn the_timer_and_the_waits_fit_the_limit_together_and_neither_starves_the_other() {
        // What each costs at its full rate, in thousandths of a CPU, and the strides that follow.
        for ([timer, waits], strides) in
            [([3, 6], [1, 1]), ([3, 100], [1, 18]), ([100, 3], [18, 1]), ([99, 199], [25, 50])]
        {
            let (mut governor, mut usage) = (Governor::new(0.01, 1000), Usage::default());
            for _ in 0..5 {
                governor.review(usage);
                usage.now_ns += WINDOW_NS;
                usage.timer_ns += WINDOW_NS / 1000 * timer / u64::from(governor.timer.stride);
                usage.waits_ns += WINDOW_NS / 1000 * waits / u64::from(governor.waits.stride);
                usage.cost_ns = usage.timer_ns + usage.waits_ns;
            }
            assert_eq!([governor.timer.stride, governor.waits.stride], strides);
            assert!(governor.overhead() < 0.01, "{}", governor.overhead());
        }
    }

    #[test]
    fn the_rate_has_a_floor() {
        assert_eq!(rates(&[(1, 1_000_000); 6]), [1000, 1, 1, 1, 1, 1]);
    }
}
