//! What to record.

use std::ffi::OsString;
use std::path::PathBuf;

use super::heap::HeapState;
use super::{CaptureMethod, CommandIo, Error, User};
use crate::model::{Arch, Header, Mode, RecordingId};
use crate::pipeline::Selection;
use crate::probe::heap::Preload;
use crate::runtime::watcher::Subject;
use crate::source::bpf::Scope;
use crate::source::events::Event;
use crate::symbolize;
use crate::sys::cgroup::{self, Hierarchy};
use crate::sys::{clock, shortage};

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

/// A command that runs beside the target, unrecorded. The recording ends with it.
#[derive(Clone, Debug)]
pub struct Companion {
    pub words: Vec<OsString>,
    pub user: Option<User>,
}

#[derive(Clone, Debug)]
pub struct Options {
    pub target: Target,
    pub selection: Selection,
    pub companion: Option<Companion>,
    /// Each gives a stream, in this order. None comes twice.
    pub modes: Vec<Mode>,
    /// Each gives a further stream. See [`Self::add_events`].
    pub events: Vec<Event>,
    /// How long a timed call takes to be slow.
    pub slow_call_us: Option<u32>,
    /// `None` takes BPF where that works, and else perf events.
    pub capture: Option<CaptureMethod>,
    /// The types of a kernel that has none built in.
    pub btf: Option<PathBuf>,
    pub children: bool,
    pub command_io: CommandIo,
    /// Gives a command the options that make Node and the JVM say more of their code.
    pub jit_flags: bool,
    /// Samples a second, on each CPU.
    pub frequency: u32,
    /// 0 leaves out user stacks, and the time in user mode.
    pub max_stack: u32,
    pub kernel_stacks: bool,
    pub symbols: symbolize::Settings,
    /// Bounds the memory of our whole process from now on.
    pub max_memory: Option<usize>,
    /// The share of one CPU that the sampling of allocations may cost, if one was chosen.
    pub max_overhead: Option<f64>,
    pub heap: HeapState,
}

impl Options {
    pub const FREQUENCY: u32 = 99;
    pub const MAX_STACK: u32 = 1 << 20;
    pub const MAX_MEMORY: usize = 1 << 30;

    pub fn new(target: Target) -> Self {
        let (frequency, max_stack) = (Self::FREQUENCY, Self::MAX_STACK);
        Self {
            target,
            selection: Selection::default(),
            companion: None,
            modes: vec![Mode::Cpu],
            events: Vec::new(),
            slow_call_us: None,
            capture: None,
            btf: None,
            children: true,
            command_io: CommandIo::default(),
            jit_flags: false,
            frequency,
            max_stack,
            kernel_stacks: true,
            symbols: symbolize::Settings::default(),
            max_memory: None,
            max_overhead: None,
            heap: HeapState::default(),
        }
    }

    /// What is launched, as the target or beside it, and as whom.
    pub fn command(&self) -> Option<(&[OsString], Option<User>)> {
        match (&self.target, &self.companion) {
            (Target::Command { words, user }, _) | (_, Some(Companion { words, user })) => {
                Some((words, *user))
            }
            _ => None,
        }
    }

    /// What the command gets beyond our own environment.
    pub(super) fn environment(&self) -> Vec<(&'static str, OsString)> {
        let for_names = self.jit_flags.then(crate::runtime::naming_environment);
        let for_heap = self.preload().map(Preload::environment);
        for_names.into_iter().chain(for_heap).flatten().collect()
    }

    pub(super) fn period_ns(&self) -> u64 {
        1_000_000_000 / u64::from(self.frequency.max(1))
    }

    /// What is read of the targets at intervals.
    pub(super) fn subjects(&self) -> Vec<Subject> {
        let Self { modes, selection, max_stack, .. } = self;
        let has_waits = modes.contains(&Mode::Wall) || modes.contains(&Mode::OffCpu);
        // A task that is parked is on no thread and no CPU, and nothing times its wait.
        let has_tasks = has_waits
            && *max_stack != 0
            && selection.tids.is_empty()
            && selection.cpus.is_empty()
            && selection.min_wait.is_none();
        let tasks = has_tasks.then_some(Subject::Tasks { max_stack: *max_stack });
        // Nor does Go's profile of its heap know threads.
        let has_heap = modes.contains(&Mode::Heap) && selection.is_everything();
        tasks.into_iter().chain(has_heap.then_some(Subject::Heap)).collect()
    }

    /// `start_ns` is on the monotonic clock.
    pub(super) fn header(&self, start_ns: u64, method: CaptureMethod) -> Header {
        let system = rustix::system::uname();
        let labels = [
            ("target", self.target.to_string()),
            ("host", system.nodename().to_string_lossy().into()),
            ("kernel", system.release().to_string_lossy().into()),
            ("version", env!("CARGO_PKG_VERSION").into()),
        ];
        let only = [("threads", &self.selection.tids), ("cpus", &self.selection.cpus)];
        let only = only.into_iter().filter(|(_, ids)| !ids.is_empty());
        let labels = labels.into_iter().chain(only.map(|(key, ids)| (key, with_commas(ids))));
        let labels = labels
            .chain((method == CaptureMethod::Perf).then(|| ("capture", method.name().into())));
        Header {
            id: RecordingId::random(),
            arch: Arch::HOST,
            start_unix_ns: clock::unix_at(start_ns),
            streams: self.streams(),
            labels: labels.map(|(key, value)| (key.into(), value)).collect(),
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
        let hierarchy = Hierarchy::find().map_err(|cause| {
            error(format!("{cause}; {}", shortage::cure_or(&cause, "mount it, or use --pid")))
        })?;
        match <[PathBuf; 1]>::try_from(hierarchy.resolve(name)) {
            Ok([folder]) => {
                let id = cgroup::id_of(&folder).map_err(|cause| error(cause.to_string()))?;
                Ok(Scope::Cgroup { folder, id })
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

fn with_commas(ids: &[u32]) -> String {
    ids.iter().map(u32::to_string).collect::<Vec<_>>().join(",")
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
            Self::Processes(pids) => write!(f, "pid {}", with_commas(pids)),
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
