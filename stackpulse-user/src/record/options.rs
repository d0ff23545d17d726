//! What to record.

use std::ffi::OsString;
use std::path::PathBuf;

use super::{Error, User};
use crate::model::{Arch, Header, Mode, RecordingId, Stream};
use crate::pipeline::{Route, Streams};
use crate::source::bpf::Scope;
use crate::source::bpf::triggers::{Scheduler, Timer, Trigger};
use crate::symbolize;
use crate::sys::cgroup::{self, Hierarchy};
use crate::sys::clock;

#[derive(Clone, Debug)]
pub enum Target {
    /// Ids of processes, or of threads, which stand for their processes.
    Processes(Vec<u32>),
    /// A program and its arguments, run as `user` or else as ourselves.
    Command {
        words: Vec<OsString>,
        user: Option<User>,
    },
    /// A folder, a path in the hierarchy or a systemd unit.
    Cgroup(PathBuf),
    All,
}

#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "they are flags")]
pub struct Options {
    pub target: Target,
    /// Each gives a stream, in this order. None comes twice.
    pub modes: Vec<Mode>,
    pub children: bool,
    /// Gives a command no stdin, stdout or stderr, because the terminal is in use.
    pub silences_command: bool,
    /// Gives a command the options that make Node and the JVM show their frames.
    pub jit_flags: bool,
    /// Samples a second, on each CPU.
    pub frequency: u32,
    /// 0 leaves out user stacks, and the time in user mode.
    pub max_stack: u32,
    pub kernel_stacks: bool,
    pub symbols: symbolize::Settings,
}

impl Options {
    pub const FREQUENCY: u32 = 99;
    pub const MAX_STACK: u32 = 1 << 20;

    pub fn new(target: Target) -> Self {
        let (frequency, max_stack) = (Self::FREQUENCY, Self::MAX_STACK);
        Self {
            target,
            modes: vec![Mode::Cpu],
            children: true,
            silences_command: false,
            jit_flags: false,
            frequency,
            max_stack,
            kernel_stacks: true,
            symbols: symbolize::Settings::default(),
        }
    }

    pub(super) fn period_ns(&self) -> u64 {
        1_000_000_000 / u64::from(self.frequency.max(1))
    }

    /// What fires the samples of the modes, and where each one's samples go. The timer comes first.
    pub(super) fn triggers(&self) -> (Vec<Box<dyn Trigger>>, Streams) {
        let (frequency, has) = (self.frequency, |mode| self.modes.contains(&mode));
        let mut triggers = Vec::<(Box<dyn Trigger>, Route)>::new();
        if has(Mode::Cpu) || has(Mode::Wall) {
            let stream = Streams::id_of(&self.modes, Mode::Cpu);
            let route = Route { stream, is_accounted: has(Mode::Wall) };
            triggers.push((Box::new(Timer { frequency }), route));
        }
        if has(Mode::OffCpu) || has(Mode::Wall) {
            let route = Route { stream: None, is_accounted: true };
            triggers.push((Box::new(Scheduler { frequency }), route));
        }
        let (triggers, routes) = triggers.into_iter().unzip();
        (triggers, Streams::new(routes, &self.modes, self.period_ns()))
    }

    /// `start_ns` is on the monotonic clock.
    pub(super) fn header(&self, start_ns: u64) -> Header {
        let system = rustix::system::uname();
        let labels = [
            ("target", self.target.to_string()),
            ("host", system.nodename().to_string_lossy().into()),
            ("kernel", system.release().to_string_lossy().into()),
            ("version", env!("CARGO_PKG_VERSION").into()),
        ];
        Header {
            id: RecordingId::random(),
            arch: Arch::HOST,
            start_unix_ns: clock::unix_at(start_ns),
            streams: self
                .modes
                .iter()
                .map(|&mode| Stream::of_mode(mode, self.period_ns()))
                .collect(),
            labels: labels.into_iter().map(|(key, value)| (key.into(), value)).collect(),
        }
    }

    pub(super) fn scope(&self) -> Result<Scope, Error> {
        let name = match &self.target {
            Target::Processes(_) | Target::Command { .. } => {
                return Ok(Scope::Processes { descendants: self.children });
            }
            Target::All => return Ok(Scope::All),
            Target::Cgroup(name) => name,
        };
        let error = |problem: String| Error::Cgroup { name: name.display().to_string(), problem };
        let hierarchy =
            Hierarchy::find().map_err(|cause| error(format!("{cause}; mount it, or use --pid")))?;
        match <[PathBuf; 1]>::try_from(hierarchy.resolve(name)) {
            Ok([folder]) => {
                let id = cgroup::id_of(&folder).map_err(|cause| error(cause.to_string()))?;
                Ok(Scope::Cgroup { hierarchy, folder, id })
            }
            Err(folders) if folders.is_empty() => Err(error(
                "no v2 cgroup or running unit has that name; /proc/PID/cgroup shows a process's"
                    .into(),
            )),
            Err(folders) => {
                let paths: Vec<_> = folders.iter().map(|folder| folder.to_string_lossy()).collect();
                Err(error(format!("several have that name; choose one of {}", paths.join(", "))))
            }
        }
    }
}

impl Target {
    /// The runtime that a command is seen to have before it runs.
    pub(super) fn expected_runtimes(&self) -> stackpulse_common::runtime::Kinds {
        let program = if let Self::Command { words, .. } = self { words.first() } else { None };
        program.map(|it| super::expected_runtimes::of_command(it)).unwrap_or_default()
    }
}

impl std::fmt::Display for Target {
    /// A command's arguments are left out, since they may hold secrets.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Processes(pids) => write!(
                f,
                "pid {}",
                pids.iter().map(u32::to_string).collect::<Vec<String>>().join(",")
            ),
            Self::Command { words, .. } => write!(
                f,
                "{}",
                words.first().map(|word| word.to_string_lossy()).unwrap_or_default()
            ),
            Self::Cgroup(name) => write!(f, "cgroup {}", name.display()),
            Self::All => write!(f, "all processes"),
        }
    }
}
