//! Keeps the table of processes true, from events and from scans.
//!
//! A method that returns [`Pending`] has changed nothing that matters to its own repetition. Until it
//! has been repeated with success, the caller holds back all that follows for that process.

use std::io;
use std::rc::Rc;

use rustc_hash::FxHashSet;

use super::host::{Host, MappedRegion};
use super::mapper::Mapper;
use super::module::Content;
use super::program::{Process, Program, Scan, ScanCause};
use super::threads::Threads;
use crate::process::Table;
use crate::sys::worker::{Caller, Calls, Lane, Pending};

/// How often a process is scanned at most because it runs code that we do not know of.
const RESCAN_NS: u64 = 250_000_000;

pub struct Tracker<H> {
    pub mapper: Mapper<H>,
    /// The processes whose mappings we were not allowed to read, since the last sweep.
    pub hidden: Vec<u32>,
    table: Table<Content, Program>,
    /// Those whose scan waits for a worker.
    scanning: FxHashSet<u32>,
    target_checks: Calls<u32, bool>,
    has_lost_events: bool,
}

impl<H: Host> Tracker<H> {
    pub fn new(host: H, caller: &Caller) -> Self {
        let (hidden, table, scanning, has_lost_events) = Default::default();
        let (mapper, target_checks) = (Mapper::new(host, caller), Calls::new(caller.clone()));
        Self { mapper, hidden, table, scanning, target_checks, has_lost_events }
    }

    /// Starts to follow a process that is already running.
    pub fn attach(&mut self, time_ns: u64, pid: u32) {
        self.table.processes.insert(pid, Process::new(pid, ""));
        self.start_scan(time_ns, pid, ScanCause::Attach { after_loss: self.has_lost_events });
    }

    pub fn pids(&self) -> Vec<u32> {
        self.table.processes.keys().copied().collect()
    }

    pub fn knows(&self, pid: u32) -> bool {
        self.table.processes.contains_key(&pid)
    }

    /// The process of a sample.
    pub fn sampled(&mut self, time_ns: u64, pid: u32) -> Result<&mut Process, Pending> {
        match self.table.processes.get(&pid).map(|process| &process.state) {
            Some(Program { scan: None, is_stale: false, runtimes, .. }) => runtimes.catch_up()?,
            state => {
                match state {
                    None => self.attach(time_ns, pid),
                    Some(Program { scan: None, .. }) => {
                        self.start_scan(time_ns, pid, ScanCause::Stale)
                    }
                    Some(_) => {}
                }
                self.catch_up(pid)?;
            }
        }
        Ok(self.table.processes.entry(pid).or_insert_with(|| Process::new(pid, "")))
    }

    /// A stack has ended where a scan may help.
    pub fn rescan_if_due(&mut self, time_ns: u64, pid: u32) {
        if let Some(Process { state, .. }) = self.table.processes.get_mut(&pid)
            && time_ns > state.repaired_ns.saturating_add(RESCAN_NS)
        {
            state.repaired_ns = time_ns;
            self.start_scan(time_ns, pid, ScanCause::UnknownCode);
        }
    }

    fn start_scan(&mut self, time_ns: u64, pid: u32, cause: ScanCause) {
        if let Some(Process { state, .. }) = self.table.processes.get_mut(&pid) {
            (state.scan, state.is_stale) = (Some(Scan::new(cause, time_ns)), false);
        }
        if self.catch_up(pid).is_err() {
            self.scanning.insert(pid);
        }
    }

    /// Goes on with the scans that wait for a worker.
    pub fn resume_scans(&mut self) -> Result<(), Pending> {
        let mut scanning = std::mem::take(&mut self.scanning);
        scanning.retain(|&pid| self.catch_up(pid).is_err());
        self.scanning = scanning;
        if self.is_scanning() { Err(Pending) } else { Ok(()) }
    }

    pub fn is_scanning(&self) -> bool {
        !self.scanning.is_empty()
    }

    /// Ends the process's scan, and what its runtimes have to read.
    fn catch_up(&mut self, pid: u32) -> Result<(), Pending> {
        let Some(process) = self.table.processes.get_mut(&pid) else { return Ok(()) };
        let Some(mut scan) = process.state.scan.take() else {
            return process.state.runtimes.catch_up();
        };
        match self.mapper.scan((pid, process), &mut scan) {
            Err(Pending) => {
                process.state.scan = Some(scan);
                return Err(Pending);
            }
            Ok(Err(error)) if scan.cause != ScanCause::UnknownCode => {
                process.mappings = Rc::default();
                self.hidden
                    .extend((error.kind() == io::ErrorKind::PermissionDenied).then_some(pid));
                self.table.end(scan.time_ns, pid);
            }
            Ok(_) if scan.cause == ScanCause::Stale && process.state.is_unscanned => {
                (process.mappings, process.state.scanned) = (Rc::default(), None);
            }
            Ok(_) => {}
        }
        self.catch_up(pid)
    }

    pub fn map(&mut self, pid: u32, mapped: MappedRegion<'_>) -> Result<(), Pending> {
        self.catch_up(pid)?;
        if let Some(process) = self.table.processes.get_mut(&pid) {
            self.mapper.map((pid, process), mapped)?;
            // What a new runtime reads should be read while the process lives. Nothing waits for it yet.
            let _ = process.state.runtimes.catch_up();
        }
        Ok(())
    }

    /// For a mapping that waits its turn. `ancestor` is the process itself, or a target that it has
    /// come from.
    pub fn prefetch(&mut self, ancestor: u32, mapped: MappedRegion<'_>) {
        if let Some(process) = self.table.processes.get(&ancestor) {
            self.mapper.modules.prefetch(mapped, &process.state.root);
        }
    }

    pub fn exec(&mut self, time_ns: u64, pid: u32, name: &str) -> Result<(), Pending> {
        self.catch_up(pid)?;
        match self.table.processes.get_mut(&pid) {
            // A later scan has already told us of the new program.
            Some(process) if time_ns < process.state.repaired_ns => {}
            Some(process) => {
                self.mapper.forget_runtimes(pid, process);
                let old = std::mem::replace(process, Process::new(pid, name)).state;
                (process.state.root, process.state.is_stale) = (old.root, old.is_stale);
            }
            None => {
                if self.is_target(pid)? {
                    self.table.processes.insert(pid, Process::new(pid, name));
                }
            }
        }
        Ok(())
    }

    /// If the answer does not come, a target shows itself by its first sample.
    fn is_target(&mut self, pid: u32) -> Result<bool, Pending> {
        self.mapper.host.is_target(pid).map_or_else(
            || {
                let system = self.mapper.system.clone();
                let answer =
                    self.target_checks.get(pid, Lane::Cgroups, move || system.is_target(pid));
                answer.or_else(|unready| unready.give_up().map(|()| false))
            },
            Ok,
        )
    }

    pub fn rename(&mut self, pid: u32, tid: u32, name: &str) -> Result<(), Pending> {
        self.catch_up(pid)?;
        if let Some(process) = self.table.processes.get_mut(&pid).filter(|_| pid == tid) {
            (process.name, process.state.threads) = (name.into(), Threads::default());
        }
        Ok(())
    }

    pub fn fork(&mut self, time_ns: u64, parent: u32, pid: u32, tid: u32) -> Result<(), Pending> {
        if pid != tid {
            self.catch_up(pid)?;
            self.table.processes.entry(pid).and_modify(|process| _ = process.threads.insert(tid));
            return Ok(());
        }
        if !(self.mapper.host.includes_children() && self.knows(parent)) {
            self.table.processes.remove(&pid);
            return Ok(());
        }
        self.catch_up(parent)?;
        let parent = &self.table.processes[&parent];
        let mut child = parent.fork(pid);
        child.state = Program {
            root: parent.state.root.clone(),
            runtimes: self.mapper.registry.fork(&parent.state.runtimes, pid, time_ns),
            is_stale: parent.state.is_stale,
            is_unscanned: parent.state.is_unscanned,
            ..Program::default()
        };
        // BPF has done the same, unless the fork came before we had told it about the parent.
        if let Some(settings) = child.state.runtimes.bpf_settings() {
            self.mapper.host.set_runtime(pid, Some(&settings));
        }
        let _ = child.state.runtimes.catch_up();
        self.table.processes.insert(pid, child);
        Ok(())
    }

    pub fn exit(&mut self, time_ns: u64, pid: u32, tid: u32) -> Result<(), Pending> {
        self.catch_up(pid)?;
        self.table.exit(time_ns, pid, tid);
        self.table.processes.entry(pid).and_modify(|process| process.state.threads.exit(tid));
        Ok(())
    }

    /// The process is scanned before its next sample.
    pub fn mark_stale(&mut self, pid: u32) {
        self.table.processes.entry(pid).and_modify(|process| process.state.is_stale = true);
    }

    /// After a loss of events, nothing is trusted until it has been scanned.
    pub fn mark_all_stale(&mut self, time_ns: u64) {
        self.has_lost_events = true;
        for pid in self.pids() {
            self.mark_stale(pid);
            if !self.mapper.host.exists(pid) {
                self.table.end(time_ns, pid);
            }
        }
    }

    /// Forgets dead processes and idle files. No sample from before `now_ns` may be waiting.
    pub fn sweep(&mut self, now_ns: u64) {
        self.has_lost_events = false;
        self.hidden.clear();
        self.target_checks.sweep();
        self.table.sweep(now_ns, |pid, mut process| self.mapper.forget_runtimes(pid, &mut process));
        self.mapper.modules.sweep(now_ns);
    }
}
