//! The mapped files. Each is loaded once, by a worker, for all processes.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::host::{LastRoot, MappedRegion};
use super::loader::{LoadedFile, Loader, expected_id};
use super::module::{Content, Module, STALLED};
use crate::elf;
use crate::model::{ElfAddress, FileId, LoadBias, Region, Truncation};
use crate::process::Class;
use crate::sys::worker::{Caller, Calls, Lane, Pending};

/// A file that nothing maps is kept for the next process, but not for ever: our descriptor keeps its
/// blocks, and its mount, in use.
const IDLE_NS: u64 = 60_000_000_000;
const MAX_IDLE: usize = 256;

/// A file is opened through the thread that has mapped it, so each has its own load.
type LoadKey = (u32, Region);
type Load = (elf::Result<(FileId, Arc<LoadedFile>)>, LastRoot);

pub struct Modules {
    loader: Arc<Loader>,
    loads: Calls<LoadKey, Load>,
    by_id: FxHashMap<FileId, Rc<Module>>,
    /// The files whose load has stalled, and what stands for them until it ends.
    stalled: FxHashMap<FileId, (LoadKey, Rc<Module>)>,
}

fn lane(region: &Region) -> Lane {
    Lane::Device(region.file.device.0, region.file.device.1)
}

impl Modules {
    pub fn new(loader: Loader, caller: Caller) -> Self {
        let (by_id, stalled) = Default::default();
        Self { loader: Arc::new(loader), loads: Calls::new(caller), by_id, stalled }
    }

    pub fn content(
        &mut self,
        mapped: MappedRegion<'_>,
        root: &mut LastRoot,
    ) -> Result<Content, Pending> {
        let region = mapped.region;
        let module = match Class::of(region) {
            Class::Jit => return Ok(Content::Jit),
            Class::JitDump | Class::Special => return Ok(Content::NoCode),
            Class::Vdso | Class::File => self.module(mapped, root)?,
        };
        let by_offset = LoadBias::between(ElfAddress(region.offset.0), region.start);
        let found = module.and_then(|module| {
            let bias = match &module.loaded.file.elf {
                Some(elf) => elf.bias(region.start, region.offset, region.size()),
                None => Some(by_offset),
            };
            module.last_mapped_ns.set(mapped.time_ns);
            Ok(Content::File { bias: bias.ok_or(elf::Error::Corrupt("list of segments"))?, module })
        });
        Ok(found.unwrap_or_else(|error| match error {
            // Some runtimes map their code twice from a memfd, to write it and to run it.
            elf::Error::NotElf => Content::Jit,
            error => {
                let module = unread(region, Truncation::NoFile, error.to_string());
                Content::File { module, bias: by_offset }
            }
        }))
    }

    /// Starts to load a file now, while its process lives, though its turn comes later.
    pub fn prefetch(&mut self, mapped: MappedRegion<'_>, root: &LastRoot) {
        let id = expected_id(mapped.region);
        if Class::of(mapped.region) == Class::File
            && self.get(&id).is_none()
            && !self.stalled.contains_key(&id)
        {
            let key = (mapped.tid, mapped.region.clone());
            self.loads.prefetch(key, lane(mapped.region), self.job(mapped, root.clone()));
        }
    }

    fn module(
        &mut self,
        mapped: MappedRegion<'_>,
        root: &mut LastRoot,
    ) -> Result<elf::Result<Rc<Module>>, Pending> {
        let (region, expected) = (mapped.region, expected_id(mapped.region));
        if let Some(module) = self.get(&expected) {
            return Ok(Ok(module));
        }
        let stalled = self.stalled.get(&expected).map(|(key, _)| key.clone());
        let key = stalled.unwrap_or_else(|| (mapped.tid, region.clone()));
        match self.loads.get(key.clone(), lane(region), self.job(mapped, root.clone())) {
            Ok((loaded, seen_root)) => {
                if key.0 == mapped.tid {
                    *root = seen_root;
                }
                self.stalled.remove(&expected);
                Ok(loaded.map(|(id, loaded)| self.adopt(id, loaded, lane(region))))
            }
            Err(unready) => {
                unready.give_up()?;
                let stand_in = || (key, unread(region, Truncation::Stalled, STALLED.into()));
                Ok(Ok(self.stalled.entry(expected).or_insert_with(stand_in).1.clone()))
            }
        }
    }

    fn job(&self, mapped: MappedRegion<'_>, mut root: LastRoot) -> impl FnOnce() -> Load + use<> {
        let (loader, region) = (self.loader.clone(), mapped.region.clone());
        let MappedRegion { tid, time_ns, .. } = mapped;
        move || (loader.load(MappedRegion { region: &region, tid, time_ns }, &mut root), root)
    }

    fn get(&self, id: &FileId) -> Option<Rc<Module>> {
        self.by_id.get(id).filter(|module| module.loaded.is_unchanged()).cloned()
    }

    /// Two workers may have loaded one file at once. The first copy is kept.
    fn adopt(&mut self, id: FileId, loaded: Arc<LoadedFile>, lane: Lane) -> Rc<Module> {
        self.get(&id).unwrap_or_else(|| {
            let problem = "it is for another architecture".into();
            let module = Rc::new(Module::new(loaded, lane, Truncation::NoFile, problem));
            self.by_id.insert(id, module.clone());
            module
        })
    }

    /// Closes the files that nothing has mapped for a while. A deleted one has no next process to
    /// wait for.
    pub fn sweep(&mut self, now_ns: u64) {
        let is_idle =
            |module: &Rc<Module>| Rc::strong_count(module) == 1 && !module.is_with_worker();
        self.loads.sweep();
        self.stalled.retain(|_, (_, module)| !is_idle(module));
        self.by_id.retain(|_, module| {
            !(is_idle(module) && module.loaded.file.elf.as_ref().is_some_and(|it| it.is_deleted()))
        });
        let idle = self.by_id.values().filter(|module| is_idle(module));
        let mut times: Vec<u64> = idle.map(|module| module.last_mapped_ns.get()).collect();
        times.sort_unstable_by(|one, other| other.cmp(one));
        let limit = now_ns.saturating_sub(IDLE_NS).max(times.get(MAX_IDLE).copied().unwrap_or(0));
        self.by_id.retain(|_, module| !is_idle(module) || module.last_mapped_ns.get() > limit);
    }
}

fn unread(region: &Region, reason: Truncation, problem: String) -> Rc<Module> {
    Rc::new(Module::new(Arc::new(LoadedFile::unread(region)), lane(region), reason, problem))
}
