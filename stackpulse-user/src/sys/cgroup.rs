//! Cgroups. In the unified hierarchy, a cgroup's id is the inode number of its folder.

use std::collections::VecDeque;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::procfs;

/// Bounds a search of the hierarchy.
const MAX_CGROUPS: usize = 100_000;

#[derive(Clone, Debug)]
pub struct Hierarchy {
    mount: PathBuf,
}

impl Hierarchy {
    pub fn find() -> io::Result<Self> {
        let mounts = fs::read("/proc/self/mounts")?;
        let mount = mounts.split(|&byte| byte == b'\n').find_map(|line| {
            let mut fields = line.split(|&byte| byte == b' ').skip(1);
            let (folder, kind) = (fields.next()?, fields.next()?);
            (kind == b"cgroup2").then(|| procfs::file_path(&procfs::unescape(folder, b" \t\n\\")))
        });
        mount
            .map(|mount| Self { mount })
            .ok_or_else(|| io::Error::other("cgroup v2 is not mounted"))
    }

    /// The folders that `name` can mean: a folder, a path in the hierarchy, or a systemd unit.
    pub fn resolve(&self, name: &Path) -> Vec<PathBuf> {
        let inside = self.mount.join(name.strip_prefix("/").unwrap_or(name));
        let folders = [name, &inside].into_iter().filter_map(|folder| folder.canonicalize().ok());
        if let Some(folder) =
            folders.into_iter().find(|folder| folder.starts_with(&self.mount) && folder.is_dir())
        {
            return vec![folder];
        }
        let service = name.with_added_extension("service");
        let is_unit = |folder: &PathBuf| {
            folder.file_name().is_some_and(|last| last == name || last == service)
        };
        descendants(&self.mount).filter(is_unit).collect()
    }

    /// The folder of a process's cgroup.
    fn folder_of(&self, pid: u32) -> Option<PathBuf> {
        let lines = procfs::text(format!("/proc/{pid}/cgroup")).ok()?;
        Some(self.mount.join(lines.lines().find_map(|line| line.strip_prefix("0::/"))?))
    }

    /// The path in the hierarchy of a process's cgroup, unless it has ended.
    pub fn path_of_process(&self, pid: u32) -> Option<PathBuf> {
        Some(Path::new("/").join(self.folder_of(pid)?.strip_prefix(&self.mount).ok()?))
    }

    /// The path in the hierarchy of cgroup `id`, in which process `pid` probably still is.
    pub fn path_of(&self, id: u64, pid: u32) -> Option<PathBuf> {
        let mut folders = self.folder_of(pid).into_iter().chain(descendants(&self.mount));
        let folder = folders.find(|folder| id_of(folder).is_ok_and(|own| own == id))?;
        Some(Path::new("/").join(folder.strip_prefix(&self.mount).ok()?))
    }
}

pub fn id_of(folder: &Path) -> io::Result<u64> {
    Ok(fs::metadata(folder)?.ino())
}

/// The processes in a cgroup and below it.
pub fn members(folder: &Path) -> Vec<u32> {
    let lists =
        descendants(folder).filter_map(|folder| procfs::text(folder.join("cgroup.procs")).ok());
    let pids = lists
        .flat_map(|list| list.lines().filter_map(|pid| pid.parse().ok()).collect::<Vec<u32>>());
    pids.filter(|&pid| pid != 0).collect()
}

/// `top` and the folders below it, the nearest first.
fn descendants(top: &Path) -> impl Iterator<Item = PathBuf> {
    let mut queue = VecDeque::from([top.to_owned()]);
    let next = move || {
        let folder = queue.pop_front()?;
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        queue.extend(folders.map(|entry| entry.path()));
        Some(folder)
    };
    std::iter::from_fn(next).take(MAX_CGROUPS)
}

/// Whether the host has hierarchies of version 1, beside the unified one or in its place.
pub fn has_v1() -> bool {
    procfs::text("/proc/self/cgroup").is_ok_and(|lines| v1_paths(&lines).next().is_some())
}

/// A process's path in those: a container's, or else systemd's. `None` if it has ended.
pub fn v1_path(pid: u32) -> Option<String> {
    choose_v1_path(&procfs::text(format!("/proc/{pid}/cgroup")).ok()?).map(Into::into)
}

fn choose_v1_path(lines: &str) -> Option<&str> {
    // A process that is exiting is shown in the root of each.
    let inner = || v1_paths(lines).filter(|&(_, path)| path != "/");
    let chosen = (inner().find(|(_, path)| container_id(path).is_some()))
        .or_else(|| inner().find(|&(controllers, _)| controllers == "name=systemd"));
    chosen.map(|(_, path)| path).or_else(|| inner().next().map(|_| ""))
}

/// Each hierarchy's controllers and path, from the lines of `/proc/PID/cgroup`: see cgroups(7).
fn v1_paths(lines: &str) -> impl Iterator<Item = (&str, &str)> {
    let fields = lines.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    fields.filter(|(controllers, _)| !controllers.is_empty())
}

/// The id that Docker, containerd, CRI-O and Podman put in the path of a container's cgroup.
pub fn container_id(path: &str) -> Option<&str> {
    let parts = path.rsplit('/').filter(|part| !part.contains("conmon"));
    let mut words = parts.flat_map(|part| part.split(['-', '.', ':']));
    words.find(|word| word.len() == 64 && word.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn container_ids_are_found_for_each_runtime() {
        let id = "0123abcd".repeat(8);
        for path in [
            "/docker/ID",
            "/system.slice/docker-ID.scope",
            "/kubepods.slice/p.slice/cri-containerd-ID.scope",
            "/machine.slice/libpod-ID.scope/container",
        ] {
            assert_eq!(container_id(&path.replace("ID", &id)), Some(id.as_str()));
        }
        assert_eq!(container_id(&format!("/machine.slice/libpod-conmon-{id}.scope")), None);
        assert_eq!(container_id("/system.slice/redis.service"), None);
    }

    #[test]
    fn of_version_1_a_containers_path_comes_before_systemds() {
        let pod = format!("/kubepods/pod1/{}", "0123abcd".repeat(8));
        let unit = "/system.slice/containerd.service";
        let lines = |memory| format!("3:name=systemd:{unit}\n2:memory:{memory}\n1:cpu:/\n0::/x");
        assert_eq!(choose_v1_path(&lines(&*pod)), Some(&*pod));
        assert_eq!(choose_v1_path(&lines("/other")), Some(unit));
        assert_eq!(choose_v1_path("1:memory:/other\n0::/"), Some(""));
        assert_eq!(choose_v1_path("2:name=systemd:/\n1:memory:/\n0::/x"), None);
    }

    #[test]
    fn a_cgroup_is_found_by_folder_path_or_unit() {
        let mount = tempfile::tempdir().unwrap();
        let unit = mount.path().join("system.slice/redis.service");
        fs::create_dir_all(&unit).unwrap();
        let hierarchy = Hierarchy { mount: mount.path().into() };
        for name in
            [unit.to_str().unwrap(), "/system.slice/redis.service", "redis.service", "redis"]
        {
            assert_eq!(hierarchy.resolve(Path::new(name)), std::slice::from_ref(&unit), "{name}");
        }
        assert!(hierarchy.resolve(Path::new("/usr")).is_empty());
    }
}
