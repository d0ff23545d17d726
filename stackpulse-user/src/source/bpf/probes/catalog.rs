//! The files of the targets, each found once. All that can block on them runs on workers.

use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::file::{Identity, TargetFile};
use super::search;
use crate::model::{FileId, Region};
use crate::sys::procfs;
use crate::sys::root::Root;
use crate::sys::worker::{Lane, Task, Workers};

/// So many files stay open, for the search of what later ones import.
const MAX_KNOWN: usize = 512;
/// Beyond so many, the files that had no probes are forgotten, and may be read again.
const MAX_SEEN: usize = 1 << 16;

pub struct Catalog {
    workers: Workers,
    mappings: FxHashSet<FileId>,
    seen: FxHashSet<Identity>,
    known: Vec<Arc<TargetFile>>,
    new: Vec<TargetFile>,
}

/// The files that were added since the last time.
pub struct Additions {
    pub new: Vec<Arc<TargetFile>>,
    /// With the new ones.
    pub known: Arc<[Arc<TargetFile>]>,
}

impl Catalog {
    pub fn new() -> Self {
        let (mappings, seen, known, new) = Default::default();
        Self { workers: Workers::new(c"prober", None), mappings, seen, known, new }
    }

    /// `None` if it hangs.
    pub fn run<T: Send + 'static>(
        &self,
        lane: Lane,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        Task::start(&self.workers, lane, job).wait()
    }

    fn add(&mut self, lane: Lane, open: impl FnOnce() -> Vec<TargetFile> + Send + 'static) {
        for file in self.run(lane, open).unwrap_or_default() {
            if self.seen.insert(file.id) {
                self.new.push(file);
            } else if let Some(same) = self.new.iter_mut().find(|it| it.id == file.id) {
                same.names.extend(file.names);
            }
        }
    }

    pub fn add_command(&mut self, program: &Path) {
        let program = program.to_owned();
        self.add(Lane::Kernel, move || search::of_command(&program));
    }

    /// Those that `name` leads to for us, and for each of `pids` that has another root.
    pub fn add_named(&mut self, name: &Path, pids: &[u32]) {
        let own = name.to_owned();
        self.add(Lane::Kernel, move || search::named(&own));
        for &pid in pids.iter().filter(|_| name.is_absolute()) {
            let name = name.to_owned();
            self.add(Lane::Process(pid), move || {
                let file =
                    Root::of_thread(pid).and_then(|root| TargetFile::within(&root.into(), &name));
                file.map(|file| TargetFile { names: vec![name], ..file }).into_iter().collect()
            });
        }
    }

    pub fn add_process(&mut self, pid: u32) {
        let scan = move || {
            // A main thread that has exited has no mappings.
            procfs::threads(pid)
                .into_iter()
                .find_map(|tid| Some((tid, procfs::regions(tid).ok()??)))
        };
        if let Some((tid, regions)) = self.run(Lane::Process(pid), scan).flatten() {
            regions.into_iter().for_each(|region| self.add_mapping(tid, region));
        }
    }

    pub fn add_mapping(&mut self, tid: u32, region: Region) {
        if region.file.inode != 0 && self.mappings.insert(region.file.clone()) {
            let (major, minor) = region.file.device;
            self.add(Lane::Device(major, minor), move || {
                TargetFile::mapped(tid, &region).into_iter().collect()
            });
        }
    }

    pub fn take(&mut self) -> Additions {
        let new: Vec<_> = self.new.drain(..).map(Arc::new).collect();
        self.known.extend(new.iter().cloned());
        let known = self.known[..].into();
        self.known.truncate(MAX_KNOWN);
        if self.seen.len().max(self.mappings.len()) > MAX_SEEN {
            (self.mappings, self.seen) =
                (FxHashSet::default(), self.known.iter().map(|it| it.id).collect());
        }
        Additions { new, known }
    }
}

impl Drop for Catalog {
    fn drop(&mut self) {
        (self.known, self.new) = Default::default();
        self.workers.finish();
    }
}
