//! Clocks, in nanoseconds.

use rustix::time::{ClockId, clock_gettime};

fn read(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The clock of BPF and of the sideband.
pub fn monotonic() -> u64 {
    read(ClockId::Monotonic)
}

/// What the wall clock showed when [`monotonic`] was `time_ns`, if it has not been set since.
pub fn unix_at(time_ns: u64) -> u64 {
    read(ClockId::Realtime).wrapping_sub(monotonic()).wrapping_add(time_ns)
}

/// The same for the clock that goes on while the machine sleeps. It is never later than now.
pub fn boot_at(time_ns: u64) -> u64 {
    let age_ns = monotonic().saturating_sub(time_ns);
    read(ClockId::Boottime).saturating_sub(age_ns)
}

pub fn process_cpu() -> u64 {
    read(ClockId::ProcessCPUTime)
}

pub fn thread_cpu() -> u64 {
    read(ClockId::ThreadCPUTime)
}

/// The CPU time of a process, which other processes can read.
#[derive(Clone, Copy)]
pub struct CpuClock(libc::clockid_t);

impl CpuClock {
    pub fn of_this_process() -> Self {
        Self::of(std::process::id())
    }

    pub fn of(pid: u32) -> Self {
        // No clock has this id, which stays if the process is gone.
        let mut id = libc::clockid_t::MAX;
        // SAFETY: the pointer is to a local.
        unsafe { libc::clock_getcpuclockid(pid as libc::pid_t, &raw mut id) };
        Self(id)
    }

    /// `None` once the process is gone.
    pub fn read(self) -> Option<u64> {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the pointer is to a local.
        let result = unsafe { libc::clock_gettime(self.0, &raw mut time) };
        (result == 0).then(|| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
    }
}
