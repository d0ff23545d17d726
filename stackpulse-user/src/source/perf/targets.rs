//! The recorded processes, and the kernel's reports about them.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Mutex;

use rustc_hash::FxHashMap;

use super::threads::open_on_all;
use crate::model::{Event, LossReason};
use crate::source::records::{Layout, Record, Sideband, ThreadNames};
use crate::sys::clock;
use crate::sys::perf::task::{self, CpuRing, Subject};
use crate::sys::process::{self, Stat};
use crate::sys::sync::lock;

const LAYOUT: Layout = Layout::SIDEBAND;
/// Each takes a descriptor.
const MAX_PARENTS: usize = 256;

/// An event, with what it means for the threads' names.
pub(super) struct Report {
    pub time_ns: u64,
    pub event: Event,
    parent_tid: u32,
    name: Box<[u8]>,
}

impl Report {
    fn new(time_ns: u64, event: Event) -> Self {
        Self { time_ns, event, parent_tid: 0, name: Box::default() }
    }

    fn parse(record: &Record<'_>) -> Option<Self> {
        let (time_ns, sideband) = (LAYOUT.time_ns(record)?, Sideband::parse(record, &LAYOUT)?);
        let (parent_tid, name) = match sideband {
            Sideband::Lost(count) => return Some(Self::new(time_ns, lost(count))),
            Sideband::Fork { parent_tid, .. } => (parent_tid, Box::default()),
            Sideband::Comm { name, .. } => (0, name.into()),
            _ => Default::default(),
        };
        Some(Self { time_ns, event: sideband.into_event()?, parent_tid, name })
    }

    fn pid(&self) -> Option<u32> {
        match self.event {
            Event::Map { pid, .. }
            | Event::Exec { pid, .. }
            | Event::Rename { pid, .. }
            | Event::Fork { pid, .. }
            | Event::Exit { pid, .. } => Some(pid),
            _ => None,
        }
    }

    pub fn update(&self, names: &mut ThreadNames) {
        match self.event {
            Event::Exec { pid: tid, .. } | Event::Rename { tid, .. } => {
                names.rename(tid, &self.name)
            }
            Event::Fork { tid, .. } => names.fork(self.parent_tid, tid),
            Event::Exit { tid, .. } => names.exit(tid),
            _ => {}
        }
    }
}

fn lost(count: u64) -> Event {
    Event::Lost { reason: LossReason::Sideband, count }
}

/// It stays true after the recording, when a command's descendants are ended.
pub struct Targets {
    descendants: bool,
    rings: Mutex<Vec<CpuRing>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    events: Vec<OwnedFd>,
    /// By thread, for those that have started another. See [`task::keep_apart`].
    parents: FxHashMap<u32, Option<OwnedFd>>,
    /// When each was last known to live, which tells it from a later process with its id.
    alive_ns: FxHashMap<u32, u64>,
    /// How many there were after the dead ones were last removed.
    swept_len: usize,
    /// Those that the capture has yet to take. `None` once it has stopped.
    reports: Option<Vec<Report>>,
}

impl State {
    fn follow_parents(&mut self, report: &Report) {
        match report.event {
            Event::Fork { .. } if self.parents.len() < MAX_PARENTS => {
                let tid = report.parent_tid;
                self.parents.entry(tid).or_insert_with(|| task::keep_apart(tid).ok());
            }
            Event::Exit { tid, .. } => _ = self.parents.remove(&tid),
            Event::Lost { .. } => self.parents.clear(),
            _ => {}
        }
    }
}

impl Targets {
    pub(super) fn new(rings: Vec<CpuRing>, descendants: bool) -> Self {
        let state = State { reports: Some(Vec::new()), ..State::default() };
        Self { descendants, rings: rings.into(), state: state.into() }
    }

    pub fn includes_children(&self) -> bool {
        self.descendants
    }

    /// `pid` runs now, or is our child.
    pub fn add(&self, pid: u32) {
        lock(&self.state).alive_ns.insert(pid, clock::monotonic());
    }

    /// For a process that our events have reported. A child inherits them, wanted or not.
    pub(super) fn wants(&self, pid: u32) -> bool {
        self.descendants || lock(&self.state).alive_ns.contains_key(&pid)
    }

    /// Follows what this thread launches.
    pub(super) fn follow_launches(&self) -> io::Result<()> {
        let open = |ring: &CpuRing| ring.add_sideband(Subject::Launches);
        let events = lock(&self.rings).iter().map(open).collect::<io::Result<_>>()?;
        lock(&self.state).events = events;
        Ok(())
    }

    /// Follows `roots` and what descends from them. Returns the processes that we may not.
    pub(super) fn attach(&self, roots: &[u32]) -> io::Result<Vec<u32>> {
        roots.iter().for_each(|&pid| self.add(pid));
        let processes = || {
            let pids: Vec<u32> = self.known().iter().map(|stat| stat.process.pid).collect();
            pids.iter().for_each(|&pid| self.add(pid));
            pids
        };
        let opened = open_on_all(processes, CpuRing::add_sideband, &lock(&self.rings))?;
        let mut state = lock(&self.state);
        state.alive_ns.retain(|pid, _| !opened.denied.contains(pid));
        state.events = opened.events;
        Ok(opened.denied)
    }

    /// Those that run, by the reports that were read. `/proc` adds children whose reports are missing.
    fn known(&self) -> Vec<Stat> {
        let alive_ns = lock(&self.state).alive_ns.clone();
        let same = |(pid, time_ns)| Stat::of(pid).filter(|it| it.process.has_started_by(time_ns));
        let found = alive_ns.into_iter().filter_map(same).collect();
        if self.descendants { process::with_descendants(found) } else { found }
    }

    /// Those that run now.
    pub fn running(&self) -> Vec<Stat> {
        self.read();
        loop {
            let found = self.known();
            // One that has just exited may have forked first, as a daemon does.
            if !found.is_empty() || !self.read() {
                return found;
            }
        }
    }

    /// Empties the rings, and returns whether they held anything.
    fn read(&self) -> bool {
        let (mut bytes, mut new) = (Vec::new(), Vec::new());
        for CpuRing { ring, .. } in lock(&self.rings).iter_mut() {
            bytes.clear();
            let (was_full, mut rest) = (ring.read(&mut bytes), &bytes[..]);
            let records = std::iter::from_fn(|| Record::take(&mut rest));
            new.extend(records.filter_map(|record| Report::parse(&record)));
            let last_ns = new.last().filter(|_| was_full).map(|report| report.time_ns);
            new.extend(last_ns.map(|time_ns| Report::new(time_ns, lost(0))));
        }
        let (has_any, state) = (!new.is_empty(), &mut *lock(&self.state));
        if self.descendants {
            for (pid, time_ns) in new.iter().filter_map(|it| Some((it.pid()?, it.time_ns))) {
                let known_ns = state.alive_ns.entry(pid).or_default();
                *known_ns = time_ns.max(*known_ns);
            }
        } else {
            new.retain(|it| it.pid().is_none_or(|pid| state.alive_ns.contains_key(&pid)));
        }
        if state.alive_ns.len() > 2 * state.swept_len + 1000 {
            state.alive_ns.retain(|&pid, _| process::exists(pid));
            state.swept_len = state.alive_ns.len();
        }
        if state.reports.is_some() {
            new.sort_by_key(|report| report.time_ns);
            new.iter().for_each(|report| state.follow_parents(report));
        }
        state.reports.iter_mut().for_each(|reports| reports.append(&mut new));
        has_any
    }

    /// Adds the new reports to `out`.
    pub(super) fn take_reports(&self, out: &mut Vec<Report>) {
        self.read();
        lock(&self.state).reports.iter_mut().for_each(|reports| out.append(reports));
    }

    pub(super) fn stop_reports(&self) {
        lock(&self.state).reports = None;
    }
}
