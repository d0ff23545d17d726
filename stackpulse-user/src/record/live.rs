//! The running system.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, SystemTime};

use rustc_hash::FxHashMap;
use rustix::fs::{major, minor};

use super::targets::Targets;
use crate::model::{FileId, LabelSet};
use crate::pipeline::host::{Host, LastRoot, MappedRegion, Snapshot, System};
use crate::runtime::interface::BpfSettings;
use crate::runtime::target::{LocalTarget, Target};
use crate::source::bpf::Runtimes;
use crate::sys::cgroup::{self, Hierarchy};
use crate::sys::procfs::Maps;
use crate::sys::root::{Root, RootId, generation, open_regular};
use crate::sys::shared::LazyShared;
use crate::sys::sync::lock;
use crate::sys::worker::Workers;
use crate::sys::{clock, container, process, procfs};

pub struct Live {
    targets: Targets,
    /// `None` without BPF.
    runtimes: Option<Runtimes>,
    workers: Workers,
    system: Arc<LiveSystem>,
}

struct LiveSystem {
    own_root: Option<RootId>,
    /// So that the processes with one root share two descriptors.
    roots: Mutex<FxHashMap<RootId, Weak<Root>>>,
    hierarchy: Option<Hierarchy>,
}

impl Live {
    pub fn new(targets: Targets, runtimes: Option<Runtimes>, workers: Workers) -> Self {
        let own_root = Root::at("/").and_then(|root| root.id()).ok();
        let (roots, hierarchy) = (Mutex::default(), Hierarchy::find().ok());
        Self {
            targets,
            runtimes,
            workers,
            system: Arc::new(LiveSystem { own_root, roots, hierarchy }),
        }
    }
}

impl Host for Live {
    fn system(&self) -> Arc<dyn System> {
        self.system.clone()
    }

    fn workers(&self) -> Workers {
        self.workers.clone()
    }

    fn is_live(&self) -> bool {
        true
    }

    fn has_cgroup_v1(&self) -> bool {
        cgroup::has_v1()
    }

    fn lacks_bpf(&self) -> bool {
        self.runtimes.is_none()
    }

    /// Without BPF it is one that stays empty, so that a runtime still tells which processes are its own.
    fn bpf_array(&self, name: &str) -> Option<Arc<LazyShared>> {
        self.runtimes.as_ref().map_or_else(|| Some(Arc::default()), |it| it.mapped(name))
    }

    fn is_target(&self, pid: u32) -> bool {
        self.targets.contains(pid)
    }

    fn includes_children(&self) -> bool {
        self.targets.includes_children()
    }

    fn exists(&self, pid: u32) -> bool {
        process::exists(pid)
    }

    fn set_runtime(&mut self, pid: u32, settings: Option<&BpfSettings>) {
        if let Some(Err(error)) = self.runtimes.as_mut().map(|it| it.set(pid, settings)) {
            // The capture counts these in a note.
            log::debug!("process {pid} is sampled like a native one: {error}");
        }
    }
}

impl LiveSystem {
    fn root_of(&self, tid: u32) -> io::Result<LastRoot> {
        let root = Root::of_thread(tid)?;
        let id = root.id()?;
        Ok((Some(id) != self.own_root).then(|| self.share(id, root)))
    }

    fn share(&self, id: RootId, root: Root) -> Arc<Root> {
        let root = Arc::new(root);
        let mut roots = lock(&self.roots);
        roots.retain(|_, root| root.strong_count() > 0);
        let shared = roots.entry(id).or_insert_with(|| Arc::downgrade(&root)).upgrade();
        shared.unwrap_or_else(|| root.clone())
    }

    fn local_target(&self, tid: u32) -> io::Result<LocalTarget> {
        let root = Root::of_thread(tid)?;
        LocalTarget::live(tid, self.share(root.id()?, root))
    }
}

impl System for LiveSystem {
    fn scan(&self, pid: u32) -> io::Result<Snapshot> {
        let (time_ns, name) = (clock::monotonic(), procfs::text(format!("/proc/{pid}/comm"))?);
        let mut threads = procfs::threads(pid);
        // A main thread that has exited is still listed, but without memory.
        let has_memory = |&tid: &u32| match procfs::maps(tid) {
            Err(error) if error.kind() != io::ErrorKind::PermissionDenied => None,
            other => Some(other.transpose()?.map(|maps| (tid, maps))),
        };
        let (living, Maps { regions, neighbours, context }) =
            threads.iter().find_map(has_memory).transpose()?.unwrap_or((pid, Maps::default()));
        threads.retain(|&tid| tid != pid || living == pid);
        let executable = procfs::executable(living).map(|path| path.to_string_lossy().into());
        Ok(Snapshot { time_ns, name, executable, threads, living, regions, neighbours, context })
    }

    fn open(&self, mapping: MappedRegion<'_>, root: &mut LastRoot) -> io::Result<(File, FileId)> {
        let MappedRegion { region, tid, .. } = mapping;
        if let Ok(current) = self.root_of(tid) {
            *root = current;
        }
        // The first two reach even a deleted file, but only while the process lives.
        let ways: [&dyn Fn() -> io::Result<File>; 4] = [
            &|| open_regular(format!("/proc/{tid}/map_files/{:x}-{:x}", region.start, region.end)),
            // Any other file than the program must not depend on the program's mount.
            &|| match procfs::executable(tid) {
                Some(path) if path.file_name() == region.path.file_name() => {
                    open_regular(format!("/proc/{tid}/exe"))
                }
                _ => Err(io::ErrorKind::NotFound.into()),
            },
            &|| root.as_ref().ok_or(io::ErrorKind::NotFound)?.open(&region.path),
            &|| open_regular(&region.path),
        ];
        let mut result = Err(io::ErrorKind::NotFound.into());
        for open in ways {
            result = result.or_else(|_| open().and_then(|file| identify(file, mapping)));
        }
        result
    }

    fn vdso(&self, MappedRegion { region, tid, .. }: MappedRegion<'_>) -> io::Result<Vec<u8>> {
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

    fn cgroup(&self, id: u64, pid: u32) -> Option<Arc<str>> {
        Some(self.hierarchy.as_ref()?.path_of(id, pid)?.to_string_lossy().into())
    }

    fn unified_cgroup(&self, pid: u32) -> Option<Arc<str>> {
        Some(self.hierarchy.as_ref()?.path_of_process(pid)?.to_string_lossy().into())
    }

    fn v1_cgroup(&self, pid: u32) -> Option<Arc<str>> {
        cgroup::v1_path(pid).map(Into::into)
    }

    fn container(&self, id: &str, cgroup: &str) -> io::Result<Option<LabelSet>> {
        container::labels(Path::new("/"), id, cgroup)
    }

    fn command_line(&self, pid: u32, name: &str) -> Option<Arc<str>> {
        // `exec` sets the name first, so arguments that are read before it are of no later program.
        let arguments = procfs::arguments(pid);
        let is_same = procfs::text(format!("/proc/{pid}/comm")).ok()? == name;
        (is_same && !arguments.is_empty()).then(|| arguments.join(" ").into())
    }

    fn link(&self, pid: u32, name: &str, executable: &str) -> Option<Arc<str>> {
        let (target, executable) = (self.local_target(pid).ok()?, Path::new(executable));
        let arguments = procfs::arguments(pid);
        // A title may follow the path. What was found through `PATH` is mostly beside its target.
        let typed =
            Path::new(arguments.first().and_then(|it| it.split(' ').next()).unwrap_or(name));
        let beside = [typed.file_name()?, name.as_ref()].map(|it| executable.with_file_name(it));
        [typed, &beside[0], &beside[1]].into_iter().find_map(|path| {
            let link = path.file_name()?.to_str().filter(|it| it.starts_with(name))?;
            (target.real_path(path).ok()? == executable).then(|| link.into())
        })
    }

    fn target(&self, pid: u32, tid: u32) -> io::Result<Arc<dyn Target>> {
        Ok(Arc::new(self.local_target(tid).or_else(|_| self.local_target(pid))?))
    }
}

/// Fails unless `file` is the one that was mapped, and has not been written since.
fn identify(file: File, mapping: MappedRegion<'_>) -> io::Result<(File, FileId)> {
    const LAYERED: [u32; 2] = [libc::OVERLAYFS_SUPER_MAGIC as u32, libc::BTRFS_SUPER_MAGIC as u32];
    let (metadata, mapped) = (file.metadata()?, &mapping.region.file);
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
    let mapped_at = SystemTime::UNIX_EPOCH + Duration::from_nanos(clock::unix_at(mapping.time_ns));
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
