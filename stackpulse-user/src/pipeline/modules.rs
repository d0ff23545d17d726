//! The mapped files. Each is loaded once, by a worker, for all processes.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::file_quota::FileQuota;
use super::host::{LastRoot, MappedRegion};
use super::loader::{LoadedFile, Loader, expected_id};
use super::module::{Content, Module, STALLED, Unopened, lane};
use crate::elf;
use crate::model::{ElfAddress, FileId, LoadBias, Region, Truncation};
use crate::process::{Class, Mapping};
use crate::sys::worker::{Caller, Calls, Pending};

/// A file that nothing maps is kept for the next process, but not for ever: our descriptor keeps its
/// blocks, and its mount, in use.
const IDLE_NS: u64 = 60_000_000_000;
const MAX_IDLE: usize = 256;

/// A file is opened through the thread that has mapped it, so each has its own load.
type LoadKey = (u32, Region);
type Load = (elf::Result<(FileId, Arc<LoadedFile>)>, LastRoot);

pub struct Modules {
    pub quota: FileQuota,
    loader: Arc<Loader>,
    loads: Calls<LoadKey, Load>,
    by_id: FxHashMap<FileId, Rc<Module>>,
    /// The files whose load has stalled, and what stands for them until it ends.
    stalled: FxHashMap<FileId, (LoadKey, Rc<Module>)>,
}

impl Modules {
    pub fn new(loader: Loader, caller: Caller) -> Self {
        let (by_id, stalled) = Default::default();
        Self {
            quota: FileQuota::new(),
            loader: Arc::new(loader),
            loads: Calls::new(caller),
            by_id,
            stalled,
        }
    }

    /// The file may be left unopened, for [`Self::open_wanted`].
    pub fn content(
        &mut self,
        mapped: MappedRegion<'_>,
        root: &mut LastRoot,
    ) -> Result<Content, Pending> {
        let MappedRegion { region, time_ns, .. } = mapped;
        if Class::of(region) == Class::File && !self.admits(mapped) {
            let module = Module::unopened(region, Unopened::Deferred, time_ns);
            return Ok(Content::File { module, bias: by_offset(region) });
        }
        self.open(mapped, None, root)
    }

    fn admits(&mut self, MappedRegion { region, tid, .. }: MappedRegion<'_>) -> bool {
        let id = expected_id(region);
        self.get(&id).is_some()
            || self.stalled.contains_key(&id)
            || self.loads.contains(&(tid, region.clone()))
            || self.quota.admits(tid, region, self.by_id.len() + self.loads.count())
    }

    /// Opens the file of `mapping`, for a sample of `tid` at `now_ns`. `None` if it has no file.
    pub fn open_wanted(
        &mut self,
        mapping: &Mapping<Content>,
        (tid, now_ns): (u32, u64),
        root: &mut LastRoot,
    ) -> Result<Option<(Region, Content)>, Pending> {
        let Content::File { module, bias: known } = &mapping.content else { return Ok(None) };
        let is_closed = module.unopened == Some(Unopened::Closed);
        let mut region = Region { start: mapping.start, end: mapping.end, ..module.region.clone() };
        if !is_closed {
            region.offset.0 = known.to_elf(mapping.start).0;
        }
        let time_ns = module.last_mapped_ns.get();
        let mapped = MappedRegion { region: &region, tid, time_ns };
        // Its first mapping may have been of data, beside code that was moved, and would give no bias.
        let content = self.open(mapped, is_closed.then_some(*known), root)?;
        if let Content::File { module, .. } = &content {
            module.last_mapped_ns.set(now_ns);
        }
        Ok(Some((region, content)))
    }

    fn open(
        &mut self,
        mapped: MappedRegion<'_>,
        known: Option<LoadBias>,
        root: &mut LastRoot,
    ) -> Result<Content, Pending> {
        let region = mapped.region;
        let module = match Class::of(region) {
            Class::Jit => return Ok(Content::Jit { may_be_shared: Class::may_be_shared(region) }),
            Class::JitDump | Class::Special => return Ok(Content::NoCode),
            Class::Vdso | Class::File => self.module(mapped, root)?,
        };
        let by_offset = by_offset(region);
        let found = module.and_then(|module| {
            let bias = known.or_else(|| match &module.loaded.file.elf {
                Some(elf) => elf.bias(region.start, region.offset, region.size()),
                None => Some(by_offset),
            });
            module.last_mapped_ns.set(mapped.time_ns);
            Ok(Content::File { bias: bias.ok_or(elf::Error::Corrupt("list of segments"))?, module })
        });
        Ok(found.unwrap_or_else(|error| match error {
            // Some runtimes map their code twice from a memfd, to write it and to run it.
            elf::Error::NotElf => Content::Jit { may_be_shared: true },
            error => {
                let module = Rc::new(Module::unread(region, Truncation::NoFile, error.to_string()));
                Content::File { module, bias: known.unwrap_or(by_offset) }
            }
        }))
    }

    /// Starts to load a file now, while its process lives, though its turn comes later.
    pub fn prefetch(&mut self, mapped: MappedRegion<'_>, root: &LastRoot) {
        let id = expected_id(mapped.region);
        if Class::of(mapped.region) == Class::File
            && self.get(&id).is_none()
            && !self.stalled.contains_key(&id)
            && self.admits(mapped)
        {
            let key = (mapped.tid, mapped.region.clone());
            self.loads.prefetch(key, lane(mapped.region), self.job(mapped, root.clone()));
        }
    }

    pub fn module(
        &mut self,
        mapped: MappedRegion<'_>,
        root: &mut LastRoot,
    ) -> Result<elf::Result<Rc<Module>>, Pending> {
        let (region, expected) = (mapped.region, expected_id(mapped.region));
        if let Some(module) = self.get(&expected).filter(|module| module.loaded.holds(region)) {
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
                Ok(loaded.map(|(id, loaded)| self.adopt(id, loaded, region)))
            }
            Err(unready) => {
                unready.give_up()?;
                let stand_in =
                    || (key, Module::unread(region, Truncation::Stalled, STALLED.into()).into());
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
    fn adopt(&mut self, id: FileId, loaded: Arc<LoadedFile>, region: &Region) -> Rc<Module> {
        self.get(&id).unwrap_or_else(|| {
            let problem = "it is for another architecture".into();
            let module = Rc::new(Module::new(loaded, region, Truncation::NoFile, problem));
            self.by_id.insert(id, module.clone());
            module
        })
    }

    /// If too many files are open, gives a [`Module::successor`] to the least useful, and returns
    /// `true`. Those that were opened for a sample at `now_ns` stay, since it is still to be unwound.
    pub fn choose_to_close(&mut self, now_ns: u64) -> bool {
        let capacity = self.quota.capacity();
        if self.by_id.len() < capacity {
            return false;
        }
        let mut open: Vec<_> = self.by_id.values().collect();
        open.retain(|module| module.last_mapped_ns.get() < now_ns);
        // A deleted file can be opened again only while it is mapped.
        open.sort_by_cached_key(|module| {
            let is_used = !is_idle(module);
            let sampled = module.rules.borrow().count();
            (is_used, is_used && is_deleted(module), sampled, module.last_mapped_ns.get())
        });
        open.into_iter().take(self.by_id.len() - capacity / 4 * 3).for_each(choose_to_close);
        self.by_id.retain(|_, module| module.successor.get().is_none());
        true
    }

    /// The same for all that can be opened again. Their tables, rules and names go with them.
    pub fn choose_all_to_close(&mut self) {
        for module in self.by_id.values() {
            module.rules.take();
            if !is_deleted(module) {
                choose_to_close(module);
            }
        }
        self.by_id.retain(|_, module| module.successor.get().is_none());
    }

    /// Closes the files that nothing has mapped for a while. A deleted one has no next process to
    /// wait for.
    pub fn sweep(&mut self, now_ns: u64) {
        self.quota.sweep();
        self.loads.sweep();
        self.stalled.retain(|_, (_, module)| !is_idle(module));
        self.by_id.retain(|_, module| !(is_idle(module) && is_deleted(module)));
        let idle = self.by_id.values().filter(|module| is_idle(module));
        let mut times: Vec<u64> = idle.map(|module| module.last_mapped_ns.get()).collect();
        times.sort_unstable_by(|one, other| other.cmp(one));
        let limit = now_ns.saturating_sub(IDLE_NS).max(times.get(MAX_IDLE).copied().unwrap_or(0));
        self.by_id.retain(|_, module| !is_idle(module) || module.last_mapped_ns.get() > limit);
    }
}

fn is_idle(module: &Rc<Module>) -> bool {
    Rc::strong_count(module) == 1 && !module.is_with_worker()
}

fn is_deleted(module: &Module) -> bool {
    module.loaded.file.elf.as_ref().is_some_and(|elf| elf.is_deleted())
}

fn choose_to_close(module: &Rc<Module>) {
    if !module.is_with_worker() {
        let time_ns = module.last_mapped_ns.get();
        module
            .successor
            .get_or_init(|| Module::unopened(&module.region, Unopened::Closed, time_ns));
    }
}

fn by_offset(region: &Region) -> LoadBias {
    LoadBias::between(ElfAddress(region.offset.0), region.start)
}
