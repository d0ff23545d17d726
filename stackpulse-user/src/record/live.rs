//! The running system.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use rustc_hash::FxHashMap;
use rustix::fs::{major, minor};
use stackpulse_common::runtime::Runtime;

use crate::model::FileId;
use crate::pipeline::host::{Host, LastRoot, Sighting, Snapshot};
use crate::source::bpf::{Runtimes, Targets};
use crate::sys::cgroup::Hierarchy;
use crate::sys::root::{Root, RootId, generation, open_regular};
use crate::sys::shared::LazyShared;
use crate::sys::{clock, procfs};

const MAX_CGROUPS: usize = 10_000;

pub struct Live {
    targets: Arc<Targets>,
    runtimes: Runtimes,
    own_root: Option<RootId>,
    /// So that the processes of a container share two descriptors.
    roots: FxHashMap<RootId, Weak<Root>>,
    hierarchy: Option<Hierarchy>,
    cgroups: FxHashMap<u64, Option<Arc<str>>>,
}

impl Live {
    pub fn new(targets: Arc<Targets>, runtimes: Runtimes) -> Self {
        let (own_root, hierarchy) =
            (Root::at("/").and_then(|root| root.id()).ok(), Hierarchy::find().ok());
        Self {
            targets,
            runtimes,
            own_root,
            roots: FxHashMap::default(),
            hierarchy,
            cgroups: FxHashMap::default(),
        }
    }

    fn root_of(&mut self, tid: u32) -> io::Result<LastRoot> {
        let root = Root::of_thread(tid)?;
        let id = root.id()?;
        if Some(id) == self.own_root {
            return Ok(None);
        }
        self.roots.retain(|_, root| root.strong_count() > 0);
        let root = self.roots.get(&id).and_then(Weak::upgrade).unwrap_or_else(|| Arc::new(root));
        self.roots.insert(id, Arc::downgrade(&root));
        Ok(Some(root))
    }
}

impl Host for Live {
    fn is_live(&self) -> bool {
        true
    }

    fn memo(&self) -> Option<Arc<LazyShared>> {
        self.runtimes.mapped("PYTHON_MEMO")
    }

    fn is_target(&self, pid: u32) -> bool {
        self.targets.contains(pid)
    }

    fn includes_children(&self) -> bool {
        self.targets.includes_children()
    }

    fn exists(&self, pid: u32) -> bool {
        std::fs::exists(format!("/proc/{pid}")).unwrap_or(true)
    }

    fn scan(&mut self, pid: u32) -> io::Result<Snapshot> {
        let (time_ns, name) = (clock::monotonic(), procfs::text(format!("/proc/{pid}/comm"))?);
        let mut threads = procfs::threads(pid);
        // A main thread that has exited is still listed, but without memory.
        let has_memory = |&tid: &u32| match procfs::regions(tid) {
            Err(error) if error.kind() != io::ErrorKind::PermissionDenied => None,
            other => Some(other.transpose()?.map(|regions| (tid, regions))),
        };
        let (living, regions) =
            threads.iter().find_map(has_memory).transpose()?.unwrap_or((pid, Vec::new()));
        threads.retain(|&tid| tid != pid || living == pid);
        let executable = procfs::executable(living).map(|path| path.to_string_lossy().into());
        Ok(Snapshot { time_ns, name, executable, threads, living, regions })
    }

    fn open(&mut self, sighting: Sighting<'_>, root: &mut LastRoot) -> io::Result<(File, FileId)> {
        let Sighting { region, tid, .. } = sighting;
        if let Ok(current) = self.root_of(tid) {
            *root = current;
        }
        // The first two reach even a deleted file, but only while the process lives.
        let ways: [&dyn Fn() -> io::Result<File>; 4] = [
            &|| open_regular(format!("/proc/{tid}/map_files/{:x}-{:x}", region.start, region.end)),
            &|| open_regular(format!("/proc/{tid}/exe")),
            &|| root.as_ref().ok_or(io::ErrorKind::NotFound)?.open(&region.path),
            &|| open_regular(&region.path),
        ];
        let mut result = Err(io::ErrorKind::NotFound.into());
        for open in ways {
            result = result.or_else(|_| open().and_then(|file| identify(file, sighting)));
        }
        result
    }

    fn vdso(&mut self, Sighting { region, tid, .. }: Sighting<'_>) -> io::Result<Vec<u8>> {
        // Ours is every 64-bit process's, and cannot have been tampered with.
        // SAFETY: the call has no preconditions.
        let own = unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) };
        let (owner, address) = if region.is_below_4_gib() {
            (tid.to_string(), region.start.0)
        } else {
            ("self".into(), own)
        };
        let mut bytes = vec![0; region.size().min(1 << 20) as usize];
        File::open(format!("/proc/{owner}/mem"))?.read_exact_at(&mut bytes, address)?;
        Ok(bytes)
    }

    fn cgroup(&mut self, id: u64, pid: u32) -> Option<Arc<str>> {
        if self.cgroups.len() > MAX_CGROUPS {
            self.cgroups.clear();
        }
        let find = || Some(self.hierarchy.as_ref()?.path_of(id, pid)?.to_string_lossy().into());
        self.cgroups.entry(id).or_insert_with(find).clone()
    }

    fn set_runtime(&mut self, pid: u32, runtime: Option<&Runtime>) {
        if let Err(error) = self.runtimes.set(pid, runtime) {
            // The capture counts these in a note.
            log::debug!("process {pid} is sampled like a native one: {error}");
        }
    }
}

/// Fails unless `file` is the one that was mapped, and has not been written since.
fn identify(file: File, sighting: Sighting<'_>) -> io::Result<(File, FileId)> {
    const LAYERED: [u32; 2] = [libc::OVERLAYFS_SUPER_MAGIC as u32, libc::BTRFS_SUPER_MAGIC as u32];
    let (metadata, mapped) = (file.metadata()?, &sighting.region.file);
    let id = FileId {
        device: (major(metadata.dev()), minor(metadata.dev())),
        inode: metadata.ino(),
        ..FileId::default()
    };
    // There, a mapping tells of another device than `stat` does, and overlayfs may put a layer's
    // number in the inode's high bits.
    let is_same = if LAYERED.contains(&(rustix::fs::fstatfs(&file)?.f_type as u32)) {
        id.inode << 16 == mapped.inode << 16
    } else {
        (id.device, id.inode) == (mapped.device, mapped.inode)
            && (mapped.generation == 0
                || generation(&file).is_none_or(|own| own == mapped.generation as u32))
    };
    // Each time alone proves nothing: a rename sets the one, and anybody can set the other.
    let mapped_at = SystemTime::UNIX_EPOCH + Duration::from_nanos(clock::unix_at(sighting.time_ns));
    let changed_at = SystemTime::UNIX_EPOCH
        + Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
    let is_later = |time: io::Result<SystemTime>| {
        time.is_ok_and(|time| mapped_at < time && time <= SystemTime::now())
    };
    let is_newer =
        is_later(metadata.created()) || (is_later(Ok(changed_at)) && is_later(metadata.modified()));
    if is_same && !is_newer {
        Ok((file, id))
    } else {
        Err(io::Error::other("it was replaced after it was mapped"))
    }
}
