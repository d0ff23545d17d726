//! Starting a command, and ending it.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::process::{Gid, Pid, Signal, Uid, kill_process};
use rustix::thread::{set_thread_gid, set_thread_groups, set_thread_uid};

use super::daemons::{Daemons, FollowDaemons};
use super::descendants::Descendants;
use super::targets::Targets;
use crate::sys::limits::FileLimit;
use crate::sys::process::cpu_time;
use crate::sys::user::User;

/// Where a command's standard streams lead.
#[derive(Clone, Debug, Default)]
pub enum CommandIo {
    #[default]
    Inherited,
    /// The recording goes to our stdout, so the command's goes to stderr, as with perf.
    StdoutToStderr,
    /// The terminal is in use, so it gets no input, and what it would print there goes to a file.
    Logged(Arc<File>),
}

/// A command that we started. If it has had no signal yet, it gets SIGTERM with the end of this value.
pub struct Launched {
    child: Child,
    descendants: Descendants,
    daemons: Option<Daemons>,
    /// The last that we have sent.
    signal: Option<Signal>,
}

impl Launched {
    /// `targets` has no process but `child` and its descendants.
    pub fn new(child: Child, targets: Option<Targets>) -> Self {
        let descendants = Descendants::of(child.id(), targets);
        Self { child, descendants, daemons: None, signal: None }
    }

    /// With `targets`, the child is one before it runs the command's first instruction.
    pub fn spawn(
        words: &[OsString],
        user: Option<User>,
        environment: Vec<(&str, OsString)>,
        streams: &CommandIo,
        files: FileLimit,
        targets: Option<Targets>,
    ) -> io::Result<Self> {
        let (program, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let mut command = Command::new(program);
        // The agent's credentials are not for its target.
        for backend in ["OTLP", "PYROSCOPE"] {
            command.env_remove(format!("STACKPULSE_{backend}_HEADERS"));
        }
        command.envs(environment);
        match streams {
            CommandIo::Inherited => {}
            CommandIo::StdoutToStderr => _ = command.stdout(io::stderr()),
            CommandIo::Logged(file) => {
                command.stdin(Stdio::null()).stdout(file.try_clone()?);
                if io::stderr().is_terminal() {
                    command.stderr(file.try_clone()?);
                }
            }
        }
        let mut groups = Vec::new();
        if let Some((name, home, own)) = user.and_then(User::account) {
            command.env("USER", &name).env("LOGNAME", &name).env("HOME", home);
            groups.extend(own.into_iter().map(Gid::from_raw));
        }
        let followed = targets.clone();
        let prepare = move || {
            files.restore()?;
            if let Some(user) = user {
                set_thread_groups(&groups)?;
                set_thread_gid(Gid::from_raw(user.gid))?;
                set_thread_uid(Uid::from_raw(user.uid))?;
            }
            targets.iter().for_each(Targets::add_before_exec);
            Ok(())
        };
        // SAFETY: `prepare` makes only plain system calls; it neither allocates nor locks.
        let child = unsafe { command.args(arguments).pre_exec(prepare) }.spawn()?;
        followed.iter().for_each(|targets| targets.add_after_exec(child.id()));
        Ok(Self::new(child, followed))
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// `None` while it runs.
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    /// Whether the command has exited with success, and left processes that are still to be recorded.
    /// It is asked each time that the recording would otherwise end.
    pub fn goes_on(&mut self, follow: FollowDaemons) -> bool {
        if self.daemons.is_none() {
            // It is gone from /proc once we have its status.
            let cpu = cpu_time(self.pid());
            let Some(status) = self.status() else { return false };
            let is_wanted = status.success() && self.descendants.are_recorded();
            let follow = if is_wanted { follow } else { FollowDaemons::Never };
            self.daemons = Some(Daemons::new(follow, cpu, &mut self.descendants));
        }
        self.daemons.as_mut().is_some_and(|daemons| daemons.are_followed(&mut self.descendants))
    }

    /// Whether [`Self::goes_on`] has seen it exit.
    pub fn has_ended_by_itself(&self) -> bool {
        self.daemons.is_some()
    }

    /// The ids of the command and its descendants, as far as they still run.
    pub fn running(&mut self) -> Vec<u32> {
        let command = self.status().is_none().then(|| self.pid());
        command.into_iter().chain(self.descendants.scan().iter().map(|it| it.process.pid)).collect()
    }

    /// Its status, if it exits within `limit` and before `should_stop`.
    pub fn wait(&mut self, limit: Duration, should_stop: impl Fn() -> bool) -> Option<ExitStatus> {
        wait_until(limit, || self.status().is_some() || should_stop());
        self.status()
    }

    /// The same, but its descendants must exit too.
    pub fn wait_for_all(
        &mut self,
        limit: Duration,
        should_stop: impl Fn() -> bool,
    ) -> Option<ExitStatus> {
        let mut status = None;
        wait_until(limit, || {
            let own = self.status();
            let has_descendants = match self.signal {
                Some(signal) => self.descendants.signal_orphans(signal),
                None => !self.descendants.scan().is_empty(),
            };
            status = own.filter(|_| !has_descendants);
            status.is_some() || should_stop()
        });
        status
    }

    /// Sends `signal` to the command, unless it has exited, and to its descendants.
    pub fn signal(&mut self, signal: Signal) -> io::Result<()> {
        self.signal = Some(signal);
        // They are found while they have their parents. Those get the signal first, or a shell would
        // go on to its next command.
        let found = self.descendants.scan();
        if self.child.try_wait()?.is_none() {
            kill_process(Pid::from_child(&self.child), signal)?;
            // A stopped process would not act on it.
            kill_process(Pid::from_child(&self.child), Signal::CONT)?;
        }
        self.descendants.signal(&found, signal);
        Ok(())
    }
}

impl Drop for Launched {
    fn drop(&mut self) {
        if self.signal.is_none() && self.status().is_none() && self.signal(Signal::TERM).is_ok() {
            log::warn!("the recording has failed, so process {} gets SIGTERM", self.pid());
            self.wait_for_all(Duration::from_secs(1), || false);
        }
    }
}

fn wait_until(limit: Duration, mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() && start.elapsed() < limit {
        let pause = start.elapsed() / 8;
        std::thread::sleep(pause.clamp(Duration::from_millis(2), Duration::from_millis(100)));
    }
}
