//! The CPU time and the page faults of the processes that allocate.

use rustc_hash::FxHashMap;

use crate::sys::clock::CpuClock;
use crate::sys::procfs;

/// Each reading takes a system call for each. Beyond these, the others are taken to be alike.
const MAX_PROCESSES: usize = 64;
/// `minflt` in `proc_pid_stat(5)`.
const MINOR_FAULTS: usize = 10;

/// With its last readings.
struct Process {
    clock: CpuClock,
    cpu_ns: u64,
    faults: Option<u64>,
}

#[derive(Default)]
pub struct Usage {
    by_pid: FxHashMap<u32, Process>,
    cpu_ns: u64,
    faults: u64,
}

impl Usage {
    pub fn include(&mut self, pid: u32) {
        if self.by_pid.len() < MAX_PROCESSES && !self.by_pid.contains_key(&pid) {
            let clock = CpuClock::of(pid);
            let process = clock.read().map(|cpu_ns| Process { clock, cpu_ns, faults: None });
            self.by_pid.extend(process.map(|process| (pid, process)));
        }
    }

    /// The sum, each from when it was included.
    pub fn cpu_ns(&mut self) -> u64 {
        self.by_pid.retain(|_, process| {
            let Some(cpu_ns) = process.clock.read() else { return false };
            self.cpu_ns += cpu_ns.saturating_sub(std::mem::replace(&mut process.cpu_ns, cpu_ns));
            true
        });
        self.cpu_ns
    }

    /// The sum, each from its first reading. It reads a file for each.
    pub fn faults(&mut self) -> u64 {
        for (&pid, process) in &mut self.by_pid {
            if let Some(faults) = procfs::stat(pid, MINOR_FAULTS) {
                self.faults +=
                    faults.saturating_sub(process.faults.replace(faults).unwrap_or(faults));
            }
        }
        self.faults
    }
}
