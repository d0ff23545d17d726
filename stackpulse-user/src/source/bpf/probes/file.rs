//! A program or library of the targets.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::elf::Elf;
use crate::model::Region;
use crate::sys::root::{Root, open_regular};
use crate::sys::worker::ClosedByWorker;

pub struct TargetFile {
    pub elf: Arc<Elf>,
    /// Within `root`, and without links.
    pub path: PathBuf,
    /// `None` for our own root.
    pub root: Option<Arc<Root>>,
    /// The [`Finder::file_name`](super::Finder::file_name)s that led to it.
    pub(super) names: Vec<PathBuf>,
    pub(super) handle: ClosedByWorker<File>,
    pub(super) id: Identity,
}

/// Tells inodes apart, since a probe belongs to one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Identity {
    /// 0 on overlayfs, where each container has a device of its own for the same inode of a layer.
    device: u64,
    inode: u64,
    /// An inode's number is used again.
    modified: (i64, i64),
    size: u64,
}

impl Identity {
    /// Whether the two are one file, though maybe with other contents.
    pub fn shares_inode(self, other: Self) -> bool {
        (self.device, self.inode) == (other.device, other.inode)
    }
}

impl TargetFile {
    fn new(file: File, path: PathBuf, root: Option<Arc<Root>>) -> io::Result<Self> {
        let metadata = file.metadata()?;
        let is_layered =
            rustix::fs::fstatfs(&file)?.f_type as u32 == libc::OVERLAYFS_SUPER_MAGIC as u32;
        let id = Identity {
            device: if is_layered { 0 } else { metadata.dev() },
            // overlayfs may put a layer's number in the high bits.
            inode: metadata.ino() << 16,
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            size: metadata.size(),
        };
        let elf = Arc::new(Elf::open(file.try_clone()?).map_err(io::Error::other)?);
        Ok(Self { elf, path, root, names: Vec::new(), handle: file.into(), id })
    }

    /// The ELF file at a path of our own.
    pub fn at(path: &Path) -> io::Result<Self> {
        Self::new(open_regular(path)?, path.canonicalize()?, None)
    }

    pub(super) fn within(root: &Arc<Root>, path: &Path) -> io::Result<Self> {
        Self::new(root.open(path)?, path.into(), Some(root.clone()))
    }

    /// The one that a thread has mapped. If that has ended, its path is tried in our root.
    pub fn mapped(tid: u32, region: &Region) -> io::Result<Self> {
        let root = Root::of_thread(tid).ok().map(Arc::new);
        let ways: [&dyn Fn() -> io::Result<File>; 3] = [
            &|| open_regular(format!("/proc/{tid}/map_files/{:x}-{:x}", region.start, region.end)),
            &|| root.as_ref().ok_or(io::ErrorKind::NotFound)?.open(&region.path),
            &|| open_regular(&region.path),
        ];
        let is_it =
            |file: &File| file.metadata().is_ok_and(|it| it.ino() << 16 == region.file.inode << 16);
        let file = ways.iter().filter_map(|open| open().ok()).find(is_it);
        let own_root = Root::at("/")?.id().ok();
        let root = root.clone().filter(|root| root.id().ok() != own_root);
        Self::new(file.ok_or(io::ErrorKind::NotFound)?, region.path.clone(), root)
    }

    /// Whether the user can mean this file by `name`, which is a path or such a word as `libc`.
    pub fn is_named(&self, name: &Path) -> bool {
        self.names.iter().any(|own| own == name)
            || std::path::absolute(name).is_ok_and(|path| path == self.path)
            || is_short_for(name, &self.path)
    }
}

/// `libssl.so.3` may be called `libssl.so`, `libssl` and `ssl`, and `libc-2.31.so` may be called `libc`.
pub(super) fn is_short_for(name: &Path, path: &Path) -> bool {
    let (Some(name), Some(own)) = (name.to_str(), path.file_name().and_then(|it| it.to_str()))
    else {
        return false;
    };
    let is_version = |rest: &str| rest.starts_with(|it: char| it.is_ascii_digit());
    let mut rests =
        [Some(own), own.strip_prefix("lib")].into_iter().filter_map(|it| it?.strip_prefix(name));
    rests.any(|rest| {
        rest.is_empty() || rest.starts_with('.') || rest.strip_prefix('-').is_some_and(is_version)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_library_has_short_names() {
        let fits = |name: &str, path: &str| is_short_for(name.as_ref(), path.as_ref());
        assert!(
            ["libc.so.6", "libc.so", "libc", "c"].iter().all(|name| fits(name, "/lib/libc.so.6"))
        );
        assert!(fits("libc", "/lib/libc-2.31.so") && fits("python3", "/bin/python3.11"));
        assert!(!fits("libc", "/lib/libcap.so.2") && !fits("libc", "/lib/libc-client.so"));
        assert!(!fits("./run", "/srv/run"));
    }
}
