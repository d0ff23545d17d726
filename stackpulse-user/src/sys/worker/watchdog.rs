//! Tells a worker that is blocked from one that is merely slow.

use std::time::{Duration, Instant};

use crate::sys::clock::CpuClock;
use crate::sys::procfs;

/// A job that has slept for this long is stalled. One that computes, or waits for a CPU, never is.
pub const DEADLINE: Duration = Duration::from_secs(1);
/// The most that one look at a job counts towards that, since all of us may have been suspended.
const LONGEST_LOOK: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Watchdog {
    pid: u32,
    clock: CpuClock,
    /// When we last looked, and what the clock showed.
    seen: Option<(Instant, Option<u64>)>,
    idle_for: Duration,
}

impl Watchdog {
    pub fn of_this_process() -> Self {
        let (pid, clock) = (std::process::id(), CpuClock::of_this_process());
        Self { pid, clock, seen: None, idle_for: Duration::ZERO }
    }

    /// Whether it has slept for `time`, which is [`DEADLINE`] at most.
    pub fn has_slept(&mut self, time: Duration) -> bool {
        let (now, cpu_ns, had_slept) = (Instant::now(), self.clock.read(), self.idle_for >= time);
        self.idle_for = match self.seen.replace((now, cpu_ns)) {
            Some((then, before)) if before == cpu_ns => {
                self.idle_for + (now - then).min(LONGEST_LOOK)
            }
            _ => Duration::ZERO,
        };
        if self.idle_for >= time && !had_slept && self.is_runnable() {
            self.idle_for = Duration::ZERO;
        }
        self.idle_for >= time
    }

    fn is_runnable(&self) -> bool {
        procfs::text(format!("/proc/{}/status", self.pid))
            .is_ok_and(|it| it.contains("\nState:\tR"))
    }
}
