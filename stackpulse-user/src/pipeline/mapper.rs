//! Gives a process its mappings, from an event or from a scan, and shows them to its runtimes.

use std::hash::BuildHasher;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxBuildHasher;

use super::host::{Host, MappedRegion, Snapshot, System};
use super::loader::Loader;
use super::module::Content;
use super::modules::Modules;
use super::moved_code::Tools;
use super::program::{Process, Scan, ScanCause};
use super::threads::Threads;
use crate::model::Region;
use crate::process::{Class, Mapping, Mappings};
use crate::runtime::Registry;
use crate::runtime::interface::{Environment, Mapped, ThreadIds};
use crate::sys::worker::{Caller, Lane, Pending};

/// Unmappings are not reported, so a long list may be mostly dead.
const MAX_MAPPINGS: usize = 100_000;

pub struct Mapper<H> {
    pub host: H,
    pub system: Arc<dyn System>,
    pub registry: Registry,
    pub modules: Modules,
    caller: Caller,
}

impl<H: Host> Mapper<H> {
    pub fn new(host: H, caller: &Caller) -> Self {
        let (system, targets) = (host.system(), host.system());
        let environment = Environment {
            caller,
            is_live: host.is_live(),
            open_target: Arc::new(move |pid, tid| targets.target(pid, tid)),
            bpf_array: &|name| host.bpf_array(name),
        };
        let registry = Registry::new(host.runtimes(), &environment);
        let modules = Modules::new(Loader::new(system.clone(), host.runtimes()), caller.clone());
        Self { host, system, registry, modules, caller: caller.clone() }
    }

    pub fn map(
        &mut self,
        (pid, process): (u32, &mut Process),
        mapped: MappedRegion<'_>,
    ) -> Result<(), Pending> {
        let MappedRegion { region, tid, time_ns } = mapped;
        let content = self.modules.content(mapped, &mut process.state.root)?;
        let (start, mut end) = (region.start, region.end);
        if time_ns < process.state.repaired_ns {
            // A scan has come first. If it found this mapping, we now know since when that is there.
            match process
                .mappings
                .find(start)
                .filter(|it| it.content == content || it.content.may_be(&content))
            {
                Some(found) => end = end.min(found.end),
                None => return Ok(()),
            }
        } else {
            // The kernel maps the program before its interpreter.
            if process.executable.is_none() && matches!(content, Content::File { .. }) {
                process.executable = Some(region.path.to_string_lossy().into());
                process.state.threads = Threads::default();
            }
            self.show(process, ThreadIds { pid, tid }, for_runtimes(region, &content), None);
            process.state.is_stale |=
                process.state.moved_code.mapped(mapped, &content, &process.mappings);
            process.state.scanned = None;
            process.state.is_stale |= process.mappings.len() >= MAX_MAPPINGS;
        }
        Rc::make_mut(&mut process.mappings).insert(Mapping { start, end, since_ns: 0, content });
        Ok(())
    }

    /// Gives their files back to the anonymous mappings that are copies of them.
    #[cold]
    pub fn find_moved_code(&mut self, pid: u32, process: &mut Process) -> Result<(), Pending> {
        let Process { state, mappings, .. } = process;
        let tools =
            Tools { modules: &mut self.modules, system: &self.system, caller: &self.caller };
        for (by, file) in state.moved_code.prove(tools, (pid, &mut state.root), mappings)? {
            self.show(process, by, as_mapped(&file), None);
        }
        process.state.runtimes.catch_up()
    }

    /// Opens a file at which a stack has stopped. Returns whether there was one.
    #[cold]
    pub fn open_wanted(
        &mut self,
        process: &mut Process,
        by: ThreadIds,
        time_ns: u64,
    ) -> Result<bool, Pending> {
        let is_wanted = |mapping: &&Mapping<Content>| mapping.content.is_wanted();
        let Some(mapping) = process.mappings.iter().find(is_wanted).cloned() else {
            return Ok(false);
        };
        if self.host.is_live() {
            self.modules.quota.wait_for_room()?;
        }
        let opened =
            self.modules.open_wanted(&mapping, (by.tid, time_ns), &mut process.state.root)?;
        let Some((region, content)) = opened else { return Ok(false) };
        self.show(process, by, for_runtimes(&region, &content), None);
        process.state.scanned = None;
        Rc::make_mut(&mut process.mappings).insert(Mapping { content, ..mapping });
        Ok(true)
    }

    /// Goes on with `scan`, which at its end replaces the mappings with those that the process has.
    pub fn scan(
        &mut self,
        (pid, process): (u32, &mut Process),
        scan: &mut Scan,
    ) -> Result<io::Result<()>, Pending> {
        if scan.snapshot.is_none() {
            let system = self.system.clone();
            let result = match &mut scan.task {
                Some(task) => task.poll(Duration::ZERO),
                task => self.caller.call(task, Lane::Process(pid), move || system.scan(pid)),
            };
            process.state.is_unscanned = result.is_err();
            let snapshot = match result {
                Ok(Ok(snapshot)) => snapshot,
                Ok(Err(error)) => return Ok(Err(error)),
                Err(unready) => return unready.give_up().map(Ok),
            };
            process.threads = snapshot.threads.iter().copied().collect();
            process.state.resource.scanned(snapshot.time_ns, snapshot.context);
            let hash = FxBuildHasher.hash_one(&snapshot.regions);
            let has_exited = snapshot.regions.is_empty() && scan.cause != ScanCause::Stale;
            if process.state.scanned.replace(hash) == Some(hash) || (has_exited && scan.is_repair())
            {
                return Ok(Ok(()));
            }
            scan.snapshot = Some(snapshot);
        }
        self.load_files(process, scan)?;
        if let Some(snapshot) = scan.snapshot.take() {
            self.replace_mappings((pid, process), snapshot, scan);
        }
        Ok(Ok(()))
    }

    fn load_files(&mut self, process: &mut Process, scan: &mut Scan) -> Result<(), Pending> {
        let Some(Snapshot { regions, living, time_ns, .. }) = &scan.snapshot else { return Ok(()) };
        let (root, left) = (&mut process.state.root, regions[scan.contents.len()..].iter());
        let mut left = left.map(|region| MappedRegion { region, tid: *living, time_ns: *time_ns });
        while let Some(mapped) = left.next() {
            let Ok(content) = self.modules.content(mapped, root) else {
                // If several files hang, their deadlines should run side by side.
                left.take(64).for_each(|later| self.modules.prefetch(later, root));
                return Err(Pending);
            };
            scan.contents.push(content);
        }
        Ok(())
    }

    fn replace_mappings(
        &mut self,
        (pid, process): (u32, &mut Process),
        now: Snapshot,
        scan: &mut Scan,
    ) {
        // The event that tells of an `exec` may be lost, or still to come.
        let is_same_program = runs_same_program(process, &now);
        if !is_same_program {
            self.forget_runtimes(pid, process);
        }
        if (&*process.name, process.executable.as_deref()) != (&now.name, now.executable.as_deref())
        {
            process.name = now.name.as_str().into();
            process.executable = now.executable.as_deref().map(Into::into);
            process.state.threads = Threads::default();
        }
        let (mut mappings, by) = (Mappings::default(), ThreadIds { pid, tid: now.living });
        let new_since_ns = if scan.is_repair() { now.time_ns } else { 0 };
        for (region, content) in now.regions.iter().zip(scan.contents.drain(..)) {
            // The kernel knows a copy of a file's code only as anonymous memory.
            let is_copy = content.is_generated() && process.state.moved_code.is_copy(region.start);
            let is_same = |old: &&Mapping<Content>| {
                let old = &old.content;
                is_copy || *old == content || old.is_stalled() || old.may_be(&content)
            };
            let old = process.mappings.find(region.start).filter(is_same);
            let since_ns = old.map_or(new_since_ns, |old| old.since_ns);
            self.show(process, by, for_runtimes(region, &content), Some(&mappings));
            // The next scan must ask for the file again.
            process.state.scanned.take_if(|_| content.is_stalled());
            mappings.insert(Mapping { start: region.start, end: region.end, since_ns, content });
        }
        let is_trusted = scan.cause == ScanCause::UnknownCode && is_same_program;
        let old = is_trusted.then_some(&*process.mappings);
        process.state.moved_code.scanned(now, old, &mut mappings);
        process.mappings = Rc::new(mappings);
        process.state.repaired_ns = process.state.repaired_ns.max(new_since_ns);
    }

    /// Shows a process's runtimes a new mapping, and tells the host if it has brought another.
    /// `earlier` are the mappings before it, if they are not the process's own.
    fn show(
        &mut self,
        process: &mut Process,
        by: ThreadIds,
        new: Option<Mapped<'_>>,
        earlier: Option<&Mappings<Content>>,
    ) {
        let earlier = earlier.unwrap_or(&process.mappings).contents().filter_map(as_mapped);
        if let Some(new) = new
            && self.registry.mapped(&mut process.state.runtimes, by, new, &earlier)
            && let Some(settings) = process.state.runtimes.bpf_settings()
        {
            self.host.set_runtime(by.pid, Some(&settings));
        }
    }

    pub fn forget_runtimes(&mut self, pid: u32, process: &mut Process) {
        process.state.watches.clear();
        if std::mem::take(&mut process.state.runtimes).bpf_settings().is_some() {
            self.host.set_runtime(pid, None);
        }
    }
}

fn for_runtimes<'a>(region: &'a Region, content: &'a Content) -> Option<Mapped<'a>> {
    let jitdump = || (Class::of(region) == Class::JitDump).then_some(Mapped::JitDump(&region.path));
    as_mapped(content).or_else(jitdump)
}

fn as_mapped(content: &Content) -> Option<Mapped<'_>> {
    match content {
        Content::File { module, bias } => Some(Mapped::File {
            file: &module.loaded.file,
            facts: &module.loaded.facts,
            bias: *bias,
        }),
        Content::Jit { .. } => Some(Mapped::Generated),
        Content::NoCode => None,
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
