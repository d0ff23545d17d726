//! Keeps the probes of all triggers in all targets, as files and processes come and go.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use rustc_hash::FxHashSet;

use super::breakpoints::{Breakpoints, EVERYONE, Numbered};
use super::catalog::{Additions, Catalog};
use super::file::{Identity, TargetFile};
use super::interface::{Found, Message, Outbox, Request, Site};
use super::traps::Traps;
use crate::model::FileOffset;
use crate::source::bpf::targets::Targets;
use crate::sys::uprobe::{Definitions, Uprobe};
use crate::sys::worker::Lane;
use crate::sys::{process, procfs, shortage};

const MAX_PROBES: usize = 1024;
const MAX_NOTES: usize = 100;
/// The kernel's own `ENOTSUPP`.
const UNSUPPORTED: i32 = 524;

struct Probe {
    uprobe: Uprobe,
    site: Site,
    request: usize,
    /// Its file was overwritten.
    is_void: bool,
}

/// The fields are dropped in this order, so the breakpoints go first.
pub struct Planter {
    breakpoints: Breakpoints,
    probes: Vec<Probe>,
    /// With the request and the handler.
    sites: FxHashSet<(Identity, FileOffset, usize, usize)>,
    catalog: Catalog,
    definitions: Arc<Definitions>,
    requests: Arc<[Request]>,
    targets: Arc<Targets>,
    outbox: Outbox,
    traps: Traps,
    notes: FxHashSet<String>,
}

impl Planter {
    pub fn new(
        requests: Vec<Request>,
        targets: Arc<Targets>,
        outbox: Outbox,
        traps: Traps,
    ) -> Result<Self, String> {
        let definitions = Definitions::open().map_err(|error| {
            let cure = match error.kind() {
                io::ErrorKind::NotFound => "they need a kernel built with CONFIG_UPROBE_EVENTS",
                _ => shortage::cure_or(&error, "they need root, so run with sudo"),
            };
            format!("cannot define probes in tracefs: {error}; {cure}")
        })?;
        Ok(Self {
            breakpoints: Breakpoints::new(targets.includes_children()),
            probes: Vec::new(),
            sites: FxHashSet::default(),
            catalog: Catalog::new(),
            definitions: definitions.into(),
            requests: requests.into(),
            targets,
            outbox,
            traps,
            notes: FxHashSet::default(),
        })
    }

    fn note(&mut self, note: String) {
        if self.notes.len() < MAX_NOTES && self.notes.insert(note.clone()) {
            self.outbox.note(note);
        }
    }

    fn has_probes(&self, request: usize) -> bool {
        self.probes.iter().any(|probe| probe.request == request)
    }

    /// Defines the probes in the files of `pids` and of a command's `program`, but plants none.
    pub fn prepare(&mut self, pids: &[u32], program: Option<&Path>) -> Result<(), String> {
        pids.iter().for_each(|&pid| self.catalog.add_process(pid));
        program.inspect(|program| self.catalog.add_command(program));
        for name in self.requests.iter().filter_map(|request| request.finder.file_name()) {
            self.catalog.add_named(name, pids);
        }
        let additions = self.catalog.take();
        if let Some(refusal) = self.define(&additions).into_iter().next() {
            return Err(refusal);
        }
        for (_, request) in self.requests.iter().enumerate().filter(|&(at, _)| !self.has_probes(at))
        {
            let (finder, known) = (request.finder.clone(), additions.known.clone());
            let warning = self.catalog.run(Lane::Kernel, move || finder.explain_absence(&known));
            warning.transpose()?.flatten().inspect(|warning| log::warn!("{warning}"));
        }
        Ok(())
    }

    /// Returns what was refused.
    fn define(&mut self, Additions { new, known }: &Additions) -> Vec<String> {
        let mut refusals = Vec::new();
        for file in new {
            for request in 0..self.requests.len() {
                let (finder, own, known) =
                    (self.requests[request].finder.clone(), file.clone(), known.clone());
                let found = self.catalog.run(file.elf.lane(), move || finder.find(&own, &known));
                let hung = || {
                    format!("{} hangs when it is read, so it has no probes", file.path.display())
                };
                let found =
                    found.unwrap_or_else(|| Ok(Found { sites: Vec::new(), notes: vec![hung()] }));
                refusals.extend(found.and_then(|found| self.add(request, found)).err());
            }
        }
        refusals
    }

    fn add(&mut self, request: usize, Found { mut sites, notes }: Found) -> Result<(), String> {
        if let Some(site) = sites.first().filter(|_| self.probes.len() + sites.len() > MAX_PROBES) {
            let path = site.file.path.display();
            return Err(format!(
                "{path} would take the probes beyond {MAX_PROBES}; name fewer functions or files"
            ));
        }
        notes.into_iter().for_each(|note| self.note(note));
        // For a place that it knows, the kernel would run the instruction that was there before.
        sites.retain(|site| {
            !self.probes.iter().any(|it| it.is_void && it.site.file.id.shares_inode(site.file.id))
        });
        sites.sort_by_key(|site| std::cmp::Reverse(site.handler));
        for site in sites {
            if !self.sites.insert((site.file.id, site.offset, request, site.handler)) {
                continue;
            }
            let (definitions, requests, own) =
                (self.definitions.clone(), self.requests.clone(), site.clone());
            let traps = self.traps.clone();
            let uprobe = self.catalog.run(site.file.elf.lane(), move || {
                let mut first = [0];
                own.file.handle.read_exact_at(&mut first, own.offset.0)?;
                traps.add(own.offset, first[0]);
                let program = requests[request].handlers[own.handler].program.as_fd();
                definitions.add(&own.file.handle, own.offset, own.semaphore, (program, own.cookie))
            });
            let uprobe = uprobe.unwrap_or_else(|| Err(io::ErrorKind::TimedOut.into()));
            let uprobe = uprobe.map_err(|error| failure(&site, &error))?;
            self.probes.push(Probe { uprobe, site, request, is_void: false });
        }
        Ok(())
    }

    fn is_switched(&self, probe: &Probe) -> bool {
        self.requests[probe.request].handlers[probe.site.handler].is_switched
    }

    /// Those that pass `test` and should be planted now.
    fn wanted(&self, test: impl Fn(usize, &Probe) -> bool) -> Vec<Numbered> {
        let each = self.probes.iter().enumerate().filter_map(|(number, probe)| {
            let is_switched = self.is_switched(probe);
            let is_on = !is_switched || self.requests[probe.request].switch.is_on.load(SeqCst);
            let numbered = Numbered { number, probe: probe.uprobe, is_switched };
            (is_on && !probe.is_void && test(number, probe)).then_some(numbered)
        });
        each.collect()
    }

    fn plant(&mut self, pid: u32, probes: &[Numbered], from_exec: bool) -> Result<(), String> {
        let planted = self.breakpoints.plant(pid, probes, from_exec);
        planted.map_err(|(number, error)| failure(&self.probes[number].site, &error))
    }

    /// Plants all probes in a process, or in the program that it is about to run.
    pub fn plant_in(&mut self, pid: u32, from_exec: bool) -> Result<(), String> {
        self.plant(pid, &self.wanted(|_, _| true), from_exec)
    }

    pub fn start(&mut self, pids: &[u32]) -> Result<(), String> {
        let pids = if self.targets.includes_all() { &[EVERYONE] } else { pids };
        pids.iter().try_for_each(|&pid| self.plant_in(pid, false))
    }

    fn plant_everywhere(&mut self, probes: &[Numbered]) {
        for pid in self.breakpoints.pids() {
            if self.targets.contains(pid) {
                let planted = self.plant(pid, probes, false);
                self.tolerate(planted);
            }
        }
    }

    pub fn tolerate(&mut self, result: Result<(), String>) {
        result.unwrap_or_else(|note| self.note(note));
    }

    pub fn handle(&mut self, message: Message) {
        match message {
            // It has mostly inherited them, but must not depend on its parent's.
            Message::Process(pid) if !self.targets.includes_all() && self.targets.contains(pid) => {
                let planted = self.plant_in(pid, false);
                self.tolerate(planted);
            }
            Message::Map { tid, region } => self.catalog.add_mapping(tid, region),
            Message::Process(_) | Message::Wake => {}
        }
    }

    /// Plants the probes of new files, and follows the switches.
    pub fn catch_up(&mut self) {
        self.leave_changed_files();
        let (old, additions) = (self.probes.len(), self.catalog.take());
        self.define(&additions).into_iter().for_each(|refusal| self.note(refusal));
        if self.probes.len() > old {
            self.plant_everywhere(&self.wanted(|number, _| number >= old));
            let is_probed = |file: &&Arc<TargetFile>| {
                self.probes[old..].iter().any(|it| it.site.file.id == file.id)
            };
            for file in additions.new.iter().filter(is_probed).collect::<Vec<_>>() {
                self.note(format!(
                    "{} got its probes only after it was loaded, so its first events may be missing; \
                     a probe that names its path is in place before",
                    file.path.display()
                ));
            }
        }
        for (at, Request { switch, .. }) in self.requests.clone().iter().enumerate() {
            let is_wanted = switch.is_wanted.load(SeqCst);
            if is_wanted == switch.is_on.load(SeqCst) {
                continue;
            }
            switch.is_on.store(false, SeqCst);
            let own = self
                .probes
                .iter()
                .enumerate()
                .filter(|(_, it)| it.request == at && self.is_switched(it) && !it.is_void);
            let own: Vec<_> = own
                .map(|(number, it)| Numbered { number, probe: it.uprobe, is_switched: true })
                .collect();
            if is_wanted {
                self.plant_everywhere(&own);
                switch.is_on.store(true, SeqCst);
            } else {
                self.breakpoints.remove(|number| own.iter().any(|it| it.number == number));
            }
        }
    }

    /// Finds what no message has told. With `has_lost`, some did not arrive.
    pub fn sweep(&mut self, has_lost: bool) {
        self.breakpoints.sweep(|pid| self.targets.contains(pid) && process::exists(pid));
        // A process can be moved into a cgroup.
        if has_lost || self.targets.is_cgroup() {
            for pid in procfs::processes() {
                let is_new = !self.breakpoints.has(pid);
                if self.targets.contains(pid) && (is_new || has_lost) {
                    if is_new {
                        self.handle(Message::Process(pid));
                    }
                    self.catalog.add_process(pid);
                }
            }
        }
    }

    /// In a file that is overwritten, the offsets of its probes may no longer start instructions.
    fn leave_changed_files(&mut self) {
        let mut files: Vec<_> =
            self.probes.iter().filter(|it| !it.is_void).map(|it| it.site.file.clone()).collect();
        files.sort_by_key(Arc::as_ptr);
        files.dedup_by_key(|file| file.id);
        for file in files {
            if file.elf.has_changed() {
                self.probes
                    .iter_mut()
                    .for_each(|probe| probe.is_void |= probe.site.file.id == file.id);
                self.breakpoints.remove(|number| self.probes[number].is_void);
                self.note(format!(
                    "{} was overwritten, so its probes were removed",
                    file.path.display()
                ));
            }
        }
    }

    /// Removes all breakpoints. It may fail if a trigger never had any.
    pub fn stop(&mut self) -> Result<(), String> {
        self.breakpoints.remove(|_| true);
        for (_, request) in self.requests.iter().enumerate().filter(|&(at, _)| !self.has_probes(at))
        {
            request.finder.conclude_absence()?.into_iter().for_each(|note| self.outbox.note(note));
        }
        Ok(())
    }
}

fn failure(site: &Site, error: &io::Error) -> String {
    let cause = match (error.raw_os_error(), shortage::cure(error)) {
        (Some(UNSUPPORTED), _) => "the kernel cannot probe that instruction".into(),
        (_, Some(cure)) => format!("{error}; {cure}"),
        _ => error.to_string(),
    };
    format!(
        "cannot plant a probe at offset {:#x} of {}: {cause}",
        site.offset,
        site.file.path.display()
    )
}
