//! Keeps the table of processes true, from events and from scans.

use std::hash::BuildHasher;
use std::io;
use std::rc::Rc;

use rustc_hash::FxBuildHasher;

use super::host::{Host, LastRoot, Sighting, Snapshot};
use super::modules::{Content, Modules};
use super::runtimes;
use super::threads::Threads;
use crate::model::Region;
use crate::process::{self, Mapping, Mappings, Table};
use crate::runtime::{Mapper, Registry, Runtimes};

/// How often a process is scanned at most because it runs code that we do not know of.
const RESCAN_NS: u64 = 250_000_000;
/// Unmappings are not reported, so a long list may be mostly dead.
const MAX_MAPPINGS: usize = 100_000;

pub type Process = process::Process<Content, Program>;

/// What we keep about the program that a process runs.
#[derive(Default)]
pub struct Program {
    pub threads: Threads,
    root: LastRoot,
    pub runtimes: Runtimes,
    /// Events about it may have been lost.
    is_stale: bool,
    /// When it was last scanned to mend its mappings. Events from before then tell nothing new.
    mended_ns: u64,
    /// The hash of what the last scan found, unless an event has come since.
    scanned: Option<u64>,
}

pub struct Tracker<H> {
    pub host: H,
    pub registry: Registry,
    table: Table<Content, Program>,
    modules: Modules,
    has_lost_events: bool,
}

impl<H: Host> Tracker<H> {
    pub fn new(host: H) -> Self {
        Self {
            registry: Registry::new(host.is_live(), host.memo()),
            host,
            table: Table::default(),
            modules: Modules::default(),
            has_lost_events: false,
        }
    }

    /// Starts to follow a process that is already running.
    pub fn attach(&mut self, pid: u32) -> io::Result<()> {
        self.table.processes.insert(pid, Process::new(pid, ""));
        self.scan(pid, self.has_lost_events).inspect_err(|_| self.table.end(0, pid))
    }

    pub fn knows(&self, pid: u32) -> bool {
        self.table.processes.contains_key(&pid)
    }

    /// The process of a sample.
    pub fn sampled(&mut self, time_ns: u64, pid: u32) -> (&mut Process, &mut H) {
        let scanned = match self.table.processes.get(&pid) {
            None => self.attach(pid),
            Some(process) if process.state.is_stale => self.scan(pid, true),
            Some(_) => Ok(()),
        };
        if scanned.is_err() {
            self.table.end(time_ns, pid);
        }
        (self.table.processes.entry(pid).or_insert_with(|| Process::new(pid, "")), &mut self.host)
    }

    /// A sample had an address in no mapping, as after `mremap`, which the kernel does not report.
    pub fn doubt(&mut self, time_ns: u64, pid: u32) {
        let is_due =
            |process: &Process| time_ns > process.state.mended_ns.saturating_add(RESCAN_NS);
        if let Some(process) = self.table.processes.get_mut(&pid).filter(|process| is_due(process))
        {
            process.state.mended_ns = time_ns;
            let _ = self.scan(pid, true);
        }
    }

    /// Replaces the mappings with those that the process has now. When `mending`, older samples are
    /// still to come, and we do not know since when the new ones have been there.
    fn scan(&mut self, pid: u32, mending: bool) -> io::Result<()> {
        let Some(process) = self.table.processes.get_mut(&pid) else { return Ok(()) };
        let was_stale = std::mem::take(&mut process.state.is_stale);
        let snapshot = self.host.scan(pid).inspect_err(|_| {
            if was_stale {
                process.mappings = Rc::default();
            }
        })?;
        process.threads = snapshot.threads.iter().copied().collect();
        let hash = FxBuildHasher.hash_one(&snapshot.regions);
        if process.state.scanned.replace(hash) == Some(hash)
            || (snapshot.regions.is_empty() && mending && !was_stale)
        {
            return Ok(());
        }
        // The event that tells of an `exec` may be lost, or still to come.
        if !runs_same_program(process, &snapshot)
            && std::mem::take(&mut process.state.runtimes).probe().is_some()
        {
            self.host.set_runtime(pid, None);
        }
        (process.name, process.executable) =
            (snapshot.name.into(), snapshot.executable.map(Into::into));
        process.state.threads = Threads::default();
        let (mut mappings, now) = (Mappings::default(), snapshot.time_ns);
        for region in &snapshot.regions {
            let sighting = Sighting { region, tid: snapshot.living, time_ns: now };
            let content = self.modules.content(&mut self.host, sighting, &mut process.state.root);
            let old = process.mappings.find(region.start).filter(|old| old.content == content);
            let since_ns = old.map_or(if mending { now } else { 0 }, |old| old.since_ns);
            let (own, mapper) = (&mut process.state.runtimes, Mapper { pid, tid: snapshot.living });
            runtimes::show(
                &mut self.registry,
                &mut self.host,
                own,
                mapper,
                (region, &content),
                &mappings,
            );
            mappings.insert(Mapping { start: region.start, end: region.end, since_ns, content });
        }
        process.mappings = Rc::new(mappings);
        if mending {
            process.state.mended_ns = now;
        }
        Ok(())
    }

    pub fn map(&mut self, time_ns: u64, pid: u32, tid: u32, region: &Region) {
        let Some(process) = self.table.processes.get_mut(&pid) else { return };
        let sighting = Sighting { region, tid, time_ns };
        let content = self.modules.content(&mut self.host, sighting, &mut process.state.root);
        if time_ns < process.state.mended_ns {
            // A scan has come first. If it found this mapping, we now know since when that is there.
            if let Some(found) =
                process.mappings.find(region.start).filter(|it| it.content == content)
            {
                let (start, end) = (region.start, region.end.min(found.end));
                Rc::make_mut(&mut process.mappings).insert(Mapping {
                    start,
                    end,
                    since_ns: 0,
                    content,
                });
            }
            return;
        }
        // The kernel maps the program before its interpreter.
        if process.executable.is_none() && matches!(content, Content::File { .. }) {
            process.executable = Some(region.path.to_string_lossy().into());
            process.state.threads = Threads::default();
        }
        let (own, mapper) = (&mut process.state.runtimes, Mapper { pid, tid });
        runtimes::show(
            &mut self.registry,
            &mut self.host,
            own,
            mapper,
            (region, &content),
            &process.mappings,
        );
        Rc::make_mut(&mut process.mappings).insert(Mapping {
            start: region.start,
            end: region.end,
            since_ns: 0,
            content,
        });
        process.state.scanned = None;
        process.state.is_stale |= process.mappings.len() > MAX_MAPPINGS;
    }

    pub fn exec(&mut self, time_ns: u64, pid: u32, name: &str) {
        let is_known = self.table.processes.contains_key(&pid);
        let mut new = Process::new(pid, name);
        // A later scan has already told us of the new program.
        let process = self.table.processes.get_mut(&pid);
        if let Some(process) = process.filter(|process| time_ns >= process.state.mended_ns) {
            (new.state.root, new.state.is_stale) =
                (process.state.root.take(), process.state.is_stale);
            if std::mem::replace(process, new).state.runtimes.probe().is_some() {
                self.host.set_runtime(pid, None);
            }
        } else if !is_known && self.host.is_target(pid) {
            self.table.processes.insert(pid, new);
        }
    }

    pub fn rename(&mut self, pid: u32, tid: u32, name: &str) {
        if let Some(process) = self.table.processes.get_mut(&pid).filter(|_| pid == tid) {
            (process.name, process.state.threads) = (name.into(), Threads::default());
        }
    }

    pub fn fork(&mut self, time_ns: u64, parent: u32, pid: u32, tid: u32) {
        if pid != tid {
            if let Some(process) = self.table.processes.get_mut(&pid) {
                process.threads.insert(tid);
            }
            return;
        }
        let Some(parent) =
            self.table.processes.get(&parent).filter(|_| self.host.includes_children())
        else {
            self.table.processes.remove(&pid);
            return;
        };
        let mut child = parent.fork(pid);
        let Program { root, runtimes, is_stale, .. } = &parent.state;
        (child.state.root, child.state.runtimes, child.state.is_stale) =
            (root.clone(), self.registry.fork(runtimes, pid, time_ns), *is_stale);
        // BPF has done the same, unless the fork came before we had told it about the parent.
        if let Some(probe) = child.state.runtimes.probe() {
            self.host.set_runtime(pid, Some(&probe));
        }
        self.table.processes.insert(pid, child);
    }

    pub fn exit(&mut self, time_ns: u64, pid: u32, tid: u32) {
        self.table.exit(time_ns, pid, tid);
        if let Some(process) = self.table.processes.get_mut(&pid) {
            process.state.threads.exit(tid);
        }
    }

    /// After a loss of events, nothing is trusted until it has been scanned.
    pub fn distrust(&mut self, time_ns: u64) {
        self.has_lost_events = true;
        let pids: Vec<u32> = self.table.processes.keys().copied().collect();
        for pid in pids {
            self.table.processes.entry(pid).and_modify(|process| process.state.is_stale = true);
            if !self.host.exists(pid) {
                self.table.end(time_ns, pid);
            }
        }
    }

    /// Forgets dead processes and idle files.
    pub fn sweep(&mut self, now_ns: u64) {
        self.has_lost_events = false;
        self.table.sweep(now_ns, |pid, process| {
            if process.state.runtimes.probe().is_some() {
                self.host.set_runtime(pid, None);
            }
        });
        self.modules.sweep(now_ns);
    }
}

/// Whether the executable is the one that we knew, and in the same place.
fn runs_same_program(process: &Process, now: &Snapshot) -> bool {
    let is_main = |region: &&Region| region.path.to_str() == now.executable.as_deref();
    let is_known =
        |main: &Region| process.mappings.find(main.start).is_some_and(|it| it.start == main.start);
    process.executable.as_deref() == now.executable.as_deref()
        && now.regions.iter().find(is_main).is_none_or(is_known)
}
