//! Describes a thread when it is first sampled, and when it has changed.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use rustc_hash::FxHashMap;

use super::cgroups::Cgroups;
use super::containers::Containers;
use super::host::{Host, System};
use super::interner::Interner;
use super::program::Process;
use super::resources::Resources;
use super::threads::Threads;
use crate::model::{RawSample, Thread, ThreadId, Truncation, UserStack, until_nul};
use crate::runtime::interface::ThreadIds;
use crate::sys::cgroup::container_id;
use crate::sys::worker::{Caller, Calls, Lane, Pending};

/// Beyond this many we start afresh.
const MAX_CACHED: usize = 10_000;

pub struct ThreadDescriber {
    system: Arc<dyn System>,
    cgroups: Cgroups,
    containers: Containers,
    resources: Resources,
    /// By executable and process name. Empty if there is none.
    links: FxHashMap<[Arc<str>; 2], Arc<str>>,
    link_checks: Calls<[Arc<str>; 2], Option<Arc<str>>>,
    pub keeps_commands: bool,
    command_reads: Calls<u32, Option<Arc<str>>>,
    /// The ids given since labels last came late. Earlier descriptions may lack them.
    current: Range<u32>,
}

impl ThreadDescriber {
    pub fn new(host: &impl Host, caller: &Caller) -> Self {
        Self {
            system: host.system(),
            cgroups: Cgroups::new(host, caller),
            containers: Containers::new(host.system(), caller.clone()),
            resources: Resources::new(host, caller),
            links: FxHashMap::default(),
            link_checks: Calls::new(caller.clone()),
            keeps_commands: false,
            command_reads: Calls::new(caller.clone()),
            current: 0..0,
        }
    }

    /// Whether a description still holds.
    #[inline]
    pub fn is_current(&self, id: ThreadId) -> bool {
        id.0 >= self.current.start
    }

    /// Forgets the abandoned calls, and looks for labels that are late.
    pub fn sweep(&mut self) {
        if self.containers.sweep(Instant::now()) {
            self.current.start = self.current.end;
        }
        self.cgroups.sweep();
        self.resources.sweep();
        self.link_checks.sweep();
        self.command_reads.sweep();
    }

    /// Reads the command line, if that is wanted and still unknown. It is tried at each of a new
    /// program's mappings, because a compiler may be gone by the time its samples are drained.
    pub fn read_command(&mut self, pid: u32, process: &mut Process) -> Result<(), Pending> {
        if !self.keeps_commands || process.state.command.is_some() {
            return Ok(());
        }
        let (system, name) = (self.system.clone(), process.name.clone());
        let read = move || system.command_line(pid, &name);
        match self.command_reads.get(pid, Lane::Process(pid), read) {
            Ok(None) => {}
            Ok(command) => {
                (process.state.command, process.state.threads) = (command, Threads::default())
            }
            Err(unready) => unready.give_up()?,
        }
        Ok(())
    }

    fn link(&mut self, pid: u32, key: [Arc<str>; 2]) -> Result<Arc<str>, Pending> {
        // `python3.12` tells more than `python3`.
        let [executable, name] = key.clone();
        if executable.is_empty()
            || executable.rsplit('/').next().is_some_and(|it| it.contains(&*name))
        {
            return Ok(Arc::default());
        }
        if let Some(link) = self.links.get(&key) {
            return Ok(link.clone());
        }
        let system = self.system.clone();
        let check = move || system.link(pid, &name, &executable);
        let link = self.link_checks.get(key.clone(), Lane::Process(pid), check);
        let link = link.or_else(|unready| unready.give_up().map(|()| None))?;
        if self.links.len() >= MAX_CACHED {
            self.links.clear();
        }
        Ok(self.links.entry(key).or_insert(link.unwrap_or_default()).clone())
    }

    #[cold]
    pub fn describe(
        &mut self,
        sample: &RawSample<'_>,
        process: &mut Process,
        interner: &mut Interner,
    ) -> Result<ThreadId, Pending> {
        self.resources.refresh(sample.pid, sample.time_ns, &mut process.state)?;
        let by = ThreadIds { pid: sample.pid, tid: sample.tid };
        let mut runtime_name = process.state.runtimes.thread_name(by, sample.time_ns)?;
        let known = process.state.threads.renew(sample, &mut runtime_name);
        if let Some(id) = known.filter(|&id| self.is_current(id)) {
            return Ok(id);
        }
        let name: Arc<str> = String::from_utf8_lossy(until_nul(&sample.comm)).into();
        if matches!(sample.user, UserStack::Missing(Truncation::Unsupported)) {
            interner.note(format!("{name} has no user frames: 32-bit Arm code cannot be unwound"));
        }
        let is_main = sample.tid == sample.pid || process.name.is_empty();
        let program = if is_main { name.clone() } else { process.name.clone() };
        process.state.cgroup_id = Some(sample.cgroup);
        let shared = self.nameless(sample.pid, program, process)?;
        let name = runtime_name.clone().unwrap_or(name);
        let id = self.add(Thread { tid: sample.tid, name, ..shared }, interner);
        process.state.threads.insert(sample, runtime_name, id);
        Ok(id)
    }

    /// The thread that stands for the process's tasks of that `name`.
    pub fn for_tasks(
        &mut self,
        pid: u32,
        name: &Arc<str>,
        process: &mut Process,
        interner: &mut Interner,
    ) -> Result<ThreadId, Pending> {
        if let Some(&id) =
            process.state.threads.for_tasks.get(name).filter(|&&id| self.is_current(id))
        {
            return Ok(id);
        }
        let shared = self.nameless(pid, process.name.clone(), process)?;
        let id = self.add(Thread { name: name.clone(), ..shared }, interner);
        process.state.threads.for_tasks.insert(name.clone(), id);
        Ok(id)
    }

    /// What all threads of a process have in common.
    fn nameless(
        &mut self,
        pid: u32,
        program: Arc<str>,
        process: &mut Process,
    ) -> Result<Thread, Pending> {
        let cgroup_id = process.state.cgroup_id.unwrap_or(0);
        let cgroup = self.cgroups.path(cgroup_id, pid, &mut process.state)?;
        let container: Arc<str> = container_id(&cgroup).map(Into::into).unwrap_or_default();
        let mut labels = self.containers.labels(&container, &cgroup, Instant::now())?;
        // What a process says of itself does not replace what we know of its container.
        if let own @ [_, ..] = process.state.resource.labels.pairs() {
            labels = own.iter().chain(labels.pairs()).cloned().collect();
        }
        let executable = process.executable.clone().unwrap_or_default();
        let link = self.link(pid, [executable.clone(), program.clone()])?;
        self.read_command(pid, process)?;
        let command = process.state.command.clone().unwrap_or_default();
        let (tid, name) = Default::default();
        Ok(Thread {
            pid,
            tid,
            name,
            process: program,
            executable,
            cgroup,
            container,
            labels,
            link,
            command,
        })
    }

    fn add(&mut self, thread: Thread, interner: &mut Interner) -> ThreadId {
        let id = interner.thread(thread);
        self.current.end = id.0 + 1;
        id
    }
}
