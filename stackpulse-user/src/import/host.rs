//! A system of which only the recording and some files are left.

use std::fs::File;
use std::hash::BuildHasher;
use std::io;
use std::sync::Arc;

use rustc_hash::FxBuildHasher;
use stackpulse_common::runtime::Runtime;

use super::files::Files;
use crate::model::{FileId, Region};
use crate::pipeline::host::{Host, LastRoot, Sighting, Snapshot};

pub struct Recorded(pub Files);

/// The pipeline tells files apart by device and inode, which holds only while they are open. The
/// recorded device says nothing about this host, so its place takes what else sets a file apart.
pub fn make_unique(region: &mut Region) {
    let hash = FxBuildHasher.hash_one((&region.path, &region.file));
    region.file.device = ((hash >> 32) as u32, hash as u32);
}

impl Host for Recorded {
    fn is_target(&self, _pid: u32) -> bool {
        true
    }

    fn includes_children(&self) -> bool {
        true
    }

    fn exists(&self, _pid: u32) -> bool {
        true
    }

    fn scan(&mut self, _pid: u32) -> io::Result<Snapshot> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn open(&mut self, sighting: Sighting<'_>, root: &mut LastRoot) -> io::Result<(File, FileId)> {
        root.clone_from(&self.0.sysroot);
        let id = FileId { generation: 0, ..sighting.region.file.clone() };
        Ok((self.0.open(sighting.region)?, id))
    }

    fn vdso(&mut self, sighting: Sighting<'_>) -> io::Result<Vec<u8>> {
        self.0.vdso(sighting.region)
    }

    fn cgroup(&mut self, _id: u64, _pid: u32) -> Option<Arc<str>> {
        None
    }

    fn set_runtime(&mut self, _pid: u32, _runtime: Option<&Runtime>) {}
}
