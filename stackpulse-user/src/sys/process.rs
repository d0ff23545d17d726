//! Another process, told apart from any later one that gets its id.

use rustc_hash::{FxHashMap, FxHashSet};
use rustix::io::Errno;
use rustix::process::{
    Pid, PidfdFlags, Signal, getpriority_process, pidfd_open, pidfd_send_signal,
};

use super::{clock, procfs};

/// The older of two comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Process {
    /// Clock ticks since the boot.
    started: u64,
    pub pid: u32,
}

/// What `/proc/PID/stat` tells of a process that has not exited. See `proc_pid_stat(5)`.
#[derive(Clone, Copy, Debug)]
pub struct Stat {
    pub process: Process,
    pub parent: u32,
    /// Its main thread is on a CPU, or waits for one or for a disk.
    pub is_active: bool,
    /// It has taken a page fault, as a new process does at once.
    pub has_run: bool,
    ignored_signals: u64,
}

impl Stat {
    pub fn of(pid: u32) -> Option<Self> {
        let line = procfs::text(format!("/proc/{pid}/stat")).ok()?;
        // The second field is the name, in parentheses, and may hold anything.
        let fields: Vec<&str> = line.rsplit(')').next()?.split_whitespace().collect();
        let number = |place: usize| fields.get(place - 3)?.parse::<u64>().ok();
        let (state, threads) = (*fields.first()?, number(20)?);
        // A main thread can exit before the others.
        (!matches!(state, "Z" | "X") || threads > 1).then_some(Self {
            process: Process { started: number(22)?, pid },
            parent: number(4)? as u32,
            is_active: matches!(state, "R" | "D"),
            has_run: number(10)? > 0,
            ignored_signals: number(33)?,
        })
    }

    pub fn ignores(&self, signal: Signal) -> bool {
        self.ignored_signals >> (signal.as_raw() - 1) & 1 == 1
    }
}

impl Process {
    /// `None` once it has exited.
    pub fn stat(self) -> Option<Stat> {
        Stat::of(self.pid).filter(|stat| stat.process == self)
    }

    /// `time_ns` is on the monotonic clock.
    pub fn has_started_by(self, time_ns: u64) -> bool {
        let tick_ns = 1_000_000_000 / rustix::param::clock_ticks_per_second();
        self.started <= clock::boot_at(time_ns) / tick_ns
    }

    /// Sends `signal`, and wakes the process if it is stopped. Returns whether that was done.
    pub fn signal(self, signal: Signal) -> bool {
        let pidfd = Pid::from_raw(self.pid as i32)
            .and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
        // If the id is still this process's, it also was when the descriptor was opened.
        pidfd.filter(|_| self.stat().is_some()).is_some_and(|pidfd| {
            let is_sent = pidfd_send_signal(&pidfd, signal).is_ok();
            let _ = pidfd_send_signal(&pidfd, Signal::CONT);
            is_sent
        })
    }
}

/// It reads no file, and so cannot block.
pub fn exists(pid: u32) -> bool {
    Pid::from_raw(pid as i32).is_some_and(|pid| getpriority_process(Some(pid)) != Err(Errno::SRCH))
}

/// Adds those that descend from `found` through living parents. We are none, even if one started us.
pub fn with_descendants(mut found: Vec<Stat>) -> Vec<Stat> {
    if found.is_empty() {
        return found;
    }
    let known = found.iter().map(|stat| stat.process.pid);
    let known: FxHashSet<u32> = known.chain([std::process::id()]).collect();
    let mut children = FxHashMap::<u32, Vec<Stat>>::default();
    let others = procfs::processes().into_iter().filter(|pid| !known.contains(pid));
    others.filter_map(Stat::of).for_each(|it| children.entry(it.parent).or_default().push(it));
    let mut next = 0;
    while let Some(parent) = found.get(next).map(|stat| stat.process) {
        // Only while it lives is its id no stranger's.
        let own = children.remove(&parent.pid).filter(|_| parent.stat().is_some());
        found.extend(own.into_iter().flatten());
        next += 1;
    }
    found
}

/// The CPU time of a process and of the children that it has waited for. A zombie still has it.
pub fn cpu_time(pid: u32) -> std::time::Duration {
    duration_of_ticks((14..=17).filter_map(|field| procfs::stat(pid, field)).sum())
}

/// `/proc` counts time in these.
pub fn duration_of_ticks(ticks: u64) -> std::time::Duration {
    std::time::Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second())
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::Command;

    use stackpulse_tests::Running;

    use super::*;

    #[test]
    fn a_later_process_with_the_same_id_gets_no_signal() {
        let mut sleeper = Running::start(Command::new("sleep").arg("600"));
        let process = Stat::of(sleeper.pid()).unwrap().process;
        assert!(!Process { started: process.started - 1, ..process }.signal(Signal::KILL));
        assert!(process.signal(Signal::TERM));
        assert_eq!(sleeper.wait().signal(), Some(libc::SIGTERM));
    }
}
