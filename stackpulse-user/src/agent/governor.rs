//! Chooses the sampling period that keeps the agent's cost within its limit.

const WINDOW_NS: u64 = 2_000_000_000;
/// A burst, as when a large program is first named, is over by itself and says nothing of the rate.
const WINDOWS_TO_SLOW_DOWN: u32 = 2;
const WINDOWS_TO_SPEED_UP: u32 = 3;
/// The part of the limit that a change of rate aims at.
const AIM: f64 = 0.8;

/// Totals since the start.
#[derive(Clone, Copy)]
#[expect(clippy::struct_field_names, reason = "names carry their unit")]
pub struct Usage {
    pub now_ns: u64,
    pub cost_ns: u64,
    pub profiled_ns: u64,
}

pub struct Governor {
    limit: f64,
    frequency: u32,
    /// The period as a multiple of the one asked for, so that weights stay whole samples.
    stride: u32,
    last: Option<Usage>,
    overhead: f64,
    /// How many windows in a row have called for a longer period, and for a shorter one.
    over: u32,
    under: u32,
}

impl Governor {
    pub fn new(limit: f64, frequency: u32) -> Self {
        Self { limit, frequency, stride: 1, last: None, overhead: 0.0, over: 0, under: 0 }
    }

    pub fn period_ns(&self) -> u64 {
        1_000_000_000 / u64::from(self.frequency) * u64::from(self.stride)
    }

    /// That of the last window.
    pub fn overhead(&self) -> f64 {
        self.overhead
    }

    /// Returns the period if it is to change. The rate stays at 1 Hz or more.
    pub fn review(&mut self, usage: Usage) -> Option<u64> {
        let last = *self.last.get_or_insert(usage);
        if usage.now_ns < last.now_ns + WINDOW_NS {
            return None;
        }
        self.last = Some(usage);
        let base = (usage.profiled_ns - last.profiled_ns).max(usage.now_ns - last.now_ns);
        let overhead = (usage.cost_ns - last.cost_ns) as f64 / base as f64;
        let lesser = overhead.min(std::mem::replace(&mut self.overhead, overhead));
        let fitting = |overhead: f64| {
            let stride = f64::from(self.stride) * overhead / (self.limit * AIM);
            (stride.ceil() as u32).clamp(1, self.frequency)
        };
        self.over = if overhead > self.limit { self.over + 1 } else { 0 };
        self.under = if fitting(overhead) < self.stride { self.under + 1 } else { 0 };
        let stride = if self.over >= WINDOWS_TO_SLOW_DOWN {
            fitting(lesser)
        } else if self.under >= WINDOWS_TO_SPEED_UP {
            fitting(overhead)
        } else {
            return None;
        };
        (self.over, self.under) = (0, 0);
        (std::mem::replace(&mut self.stride, stride) != stride).then(|| {
            let (percent, rate) = (overhead * 100.0, f64::from(self.frequency) / f64::from(stride));
            log::info!("The overhead is {percent:.2}%, so the rate is now {rate:.1} Hz");
            self.period_ns()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rate after each window, given its busy CPUs and its cost in microseconds for a sample.
    fn rates(windows: &[(u64, u64)]) -> Vec<u64> {
        let mut governor = Governor::new(0.01, 1000);
        let mut usage = Usage { now_ns: 0, cost_ns: 0, profiled_ns: 0 };
        governor.review(usage);
        let rate = |&(cpus, micros): &(u64, u64)| {
            usage.now_ns += WINDOW_NS;
            usage.profiled_ns += cpus * WINDOW_NS;
            usage.cost_ns += cpus * WINDOW_NS / governor.period_ns() * micros * 1000;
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
    fn the_rate_has_a_floor() {
        assert_eq!(rates(&[(1, 1_000_000); 6]), [1000, 1, 1, 1, 1, 1]);
    }
}
