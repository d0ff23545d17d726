//! Whether a recording goes on after its command has exited and left processes behind.
//!
//! `nginx` only starts the daemon that the user wants to see. A build may leave an idle one, and its
//! user gave `--duration` as a bound and does not want to wait for it. We tell them apart by whether
//! the command has done any work.

use std::time::{Duration, Instant};

use super::descendants::Descendants;
use crate::sys::process::cpu_time;

/// A command that has used less CPU time than this has only started something.
const WORK: Duration = Duration::from_millis(500);
/// Processes are idle if together they have used less than `IDLE_CPU` during `IDLE_TIME`.
const IDLE_TIME: Duration = Duration::from_secs(1);
const IDLE_CPU: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FollowDaemons {
    Never,
    /// Until they exit or, if the command has worked, until they are idle.
    UnlessLeftOver,
    Always,
}

/// What a command has left.
pub struct Daemons {
    is_followed: bool,
    /// When they were last found busy, and their CPU time by then. `None` if they may be idle.
    busy: Option<(Instant, Duration)>,
}

impl Daemons {
    /// `command_cpu` is that of the command and the children that it has waited for.
    pub fn new(follow: FollowDaemons, command_cpu: Duration, all: &mut Descendants) -> Self {
        let found = if follow == FollowDaemons::Never { Vec::new() } else { all.scan() };
        let cpu: Duration = found.iter().map(|stat| cpu_time(stat.process.pid)).sum();
        let is_left_over = follow == FollowDaemons::UnlessLeftOver && command_cpu + cpu >= WORK;
        if !found.is_empty() {
            let end = if is_left_over { "are busy" } else { "run" };
            log::info!("The command has exited. Its descendants are recorded while they {end}.");
        }
        Self { is_followed: !found.is_empty(), busy: is_left_over.then(|| (Instant::now(), cpu)) }
    }

    pub fn are_followed(&mut self, all: &mut Descendants) -> bool {
        self.is_followed = self.is_followed && !all.are_gone() && !self.are_idle(all);
        self.is_followed
    }

    fn are_idle(&mut self, all: &mut Descendants) -> bool {
        let Some((_, before)) = self.busy.filter(|(since, _)| since.elapsed() >= IDLE_TIME) else {
            return false;
        };
        let found = all.scan();
        let cpu: Duration = found.iter().map(|stat| cpu_time(stat.process.pid)).sum();
        self.busy = Some((Instant::now(), cpu));
        // The sum falls when one exits.
        cpu.abs_diff(before) < IDLE_CPU && !found.iter().any(|stat| stat.is_active)
    }
}
