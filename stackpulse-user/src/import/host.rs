//! A system of which only the recording and some files are left.

use std::fs::File;
use std::hash::BuildHasher;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::files::Files;
use super::past_process::{Origin, PastProcess};
use crate::model::{FileId, Region};
use crate::pipeline::host::{Host, LastRoot, MappedRegion, System};
use crate::runtime::target::{LocalTarget, Target};
use crate::sys::sync::lock;

#[derive(Clone)]
pub struct Recorded {
    files: Arc<Mutex<Files>>,
    origin: Origin,
    /// When each process started its program.
    starts: Arc<Mutex<FxHashMap<u32, u64>>>,
}

/// The pipeline tells files apart by device and inode, which holds only while they are open. The
/// recorded device says nothing about this host, so its place takes what else sets a file apart.
pub fn make_unique(region: &mut Region) {
    let hash = FxBuildHasher.hash_one((&region.path, &region.file));
    region.file.device = ((hash >> 32) as u32, hash as u32);
}

impl Recorded {
    pub fn new(files: Files, origin: Origin) -> Self {
        Self { files: Arc::new(files.into()), origin, starts: Arc::default() }
    }

    pub fn files(&self) -> MutexGuard<'_, Files> {
        lock(&self.files)
    }

    pub fn started(&self, pid: u32, time_ns: u64) {
        lock(&self.starts).insert(pid, time_ns);
    }
}

impl Host for Recorded {
    fn system(&self) -> Arc<dyn System> {
        Arc::new(self.clone())
    }
}

impl System for Recorded {
    fn open(&self, mapped: MappedRegion<'_>, root: &mut LastRoot) -> io::Result<(File, FileId)> {
        let mut files = self.files();
        root.clone_from(&files.sysroot);
        Ok((
            files.open(mapped.region, mapped.time_ns)?,
            FileId { generation: 0, ..mapped.region.file.clone() },
        ))
    }

    fn vdso(&self, mapped: MappedRegion<'_>) -> io::Result<Vec<u8>> {
        self.files().vdso(mapped.region)
    }

    fn target(&self, pid: u32, _tid: u32) -> io::Result<Arc<dyn Target>> {
        Ok(Arc::new(PastProcess {
            local: LocalTarget::past(pid)?,
            sysroot: self.files().sysroot.clone(),
            origin: self.origin.clone(),
            started_ns: lock(&self.starts).get(&pid).copied().unwrap_or(0),
        }))
    }
}
