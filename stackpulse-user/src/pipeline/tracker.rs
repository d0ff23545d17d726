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
use crate::process::{Mapping, Table};
use crate::runtime::interface::ThreadIds;
use crate::sys::worker::{Caller, Pending};

/// How often a process is scanned at most because it runs code that we do not know of.
const RESCAN_NS: u64 = 250_000_000;

pub struct Tracker<H> {
    pub mapper: Mapper<H>,
    /// The processes whose mappings we were not allowed to read, since the last sweep.
    pub hidden: Vec<u32>,
    table: Table<Content, Program>,
    /// Those whose scan waits for a worker.
    scanning: FxHashSet<u32>,
    has_lost_events: bool,
}

impl<H: Host> Tracker<H> {
    pub fn new(host: H, caller: &Caller) -> Self {
        let (hidden, table, scanning, has_lost_events) = Default::default();
        Self { mapper: Mapper::new(host, caller), hidden, table, scanning, has_lost_events }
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

    pub fn get_mut(&mut self, pid: u32) -> Option<&mut Process> {
        self.table.processes.get_mut(&pid)
    }

    /// Those that have not ended.
    pub fn living(&mut self) -> impl Iterator<Item = (u32, &mut Process)> {
        let all = self.table.processes.iter_mut().map(|(&pid, process)| (pid, process));
        all.filter(|(_, process)| !process.has_ended())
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
        let process = self.table.processes.entry(pid).or_insert_with(|| Process::new(pid, ""));
        if !process.state.moved_code.is_settled() {
            self.mapper.find_moved_code(pid, process)?;
        }
        Ok(process)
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
        self.make_room(mapped.time_ns);
        if let Some(process) = self.table.processes.get_mut(&pid) {
            self.mapper.map((pid, process), mapped)?;
            // What a new runtime reads should be read while the process lives. Nothing waits for it yet.
            let _ = process.state.runtimes.catch_up();
        }
        Ok(())
    }

    /// Opens a file at which a sample's stack has stopped. Returns whether there was one.
    pub fn open_wanted(&mut self, time_ns: u64, by: ThreadIds) -> Result<bool, Pending> {
        self.make_room(time_ns);
        let process = self.table.processes.get_mut(&by.pid);
        process.map_or(Ok(false), |process| self.mapper.open_wanted(process, by, time_ns))
    }

    fn make_room(&mut self, now_ns: u64) {
        if self.mapper.modules.choose_to_close(now_ns) {
            self.close_chosen();
        }
    }

    pub fn empty_caches(&mut self) {
        self.mapper.registry.empty_caches();
        self.mapper.modules.choose_all_to_close();
        self.close_chosen();
    }

    fn close_chosen(&mut self) {
        let closed = |mapping: &Mapping<Content>| {
            let Content::File { module, bias } = &mapping.content else { return None };
            let content = Content::File { module: module.successor.get()?.clone(), bias: *bias };
            Some(Mapping { content, ..*mapping })
        };
        for Process { mappings, .. } in self.table.processes.values_mut() {
            for mapping in mappings.iter().filter_map(closed).collect::<Vec<_>>() {
                Rc::make_mut(mappings).insert(mapping);
            }
        }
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
                process.state.ancestors = old.ancestors;
            }
            None if self.mapper.host.is_target(pid) => {
                self.table.processes.insert(pid, Process::new(pid, name));
            }
            None => {}
        }
        self.table.processes.entry(pid).and_modify(|process| process.state.saw_exec = true);
        Ok(())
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
        let (parent_id, parent) = (parent, &self.table.processes[&parent]);
        let [second, third, fourth, _] = parent.state.ancestors;
        let mut child = parent.fork(pid);
        child.state = Program {
            root: parent.state.root.clone(),
            ancestors: [parent_id, second, third, fourth],
            command: parent.state.command.clone(),
            runtimes: self.mapper.registry.fork(&parent.state.runtimes, pid, time_ns),
            moved_code: parent.state.moved_code.fork(pid),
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

    /// The processes that have not ended, each with one of its threads.
    pub fn living_threads(&self) -> Vec<(u32, u32)> {
        let living = self.table.processes.iter().filter(|(_, process)| !process.has_ended());
        living.filter_map(|(&pid, process)| Some((pid, *process.threads.iter().next()?))).collect()
    }

    pub fn has_ended(&self, pid: u32) -> bool {
        self.table.processes.get(&pid).is_none_or(Process::has_ended)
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
        self.table.sweep(now_ns, |pid, mut process| self.mapper.forget_runtimes(pid, &mut process));
        self.mapper.modules.sweep(now_ns);
    }
}
