//! Opening paths that a target controls.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{
    AtFlags, FileType, Mode, OFlags, ResolveFlags, StatxFlags, fstat, fstatfs, open, openat2, statx,
};

use super::worker::ClosedByWorker;

/// `O_PATH` finds a file without opening it: to open a device or a FIFO could block, or have effects.
const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// A process's root folder.
pub struct Root {
    folder: ClosedByWorker<OwnedFd>,
    /// Keeps the mounts below it in place after the last process has left.
    _mounts: Option<ClosedByWorker<File>>,
}

/// The mount and the inode of a root folder.
pub type RootId = (u64, u64);

impl Root {
    /// Any folder of ours, as a root.
    pub fn at(path: impl AsRef<Path>) -> io::Result<Self> {
        Ok(Self {
            folder: open(path.as_ref(), HANDLE | OFlags::DIRECTORY, Mode::empty())?.into(),
            _mounts: None,
        })
    }

    pub fn of_thread(tid: u32) -> io::Result<Self> {
        let mounts = File::open(format!("/proc/{tid}/ns/mnt")).ok().map(Into::into);
        Ok(Self { folder: Self::at(format!("/proc/{tid}/root"))?.folder, _mounts: mounts })
    }

    pub fn id(&self) -> io::Result<RootId> {
        let stat = statx(
            &*self.folder,
            "",
            AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC,
            StatxFlags::MNT_ID | StatxFlags::INO,
        )?;
        Ok((stat.stx_mnt_id, stat.stx_ino))
    }

    /// Opens a regular file. No `..` or symbolic link leads out of the root.
    pub fn open(&self, path: &Path) -> io::Result<File> {
        reopen(&self.find(path)?)
    }

    /// Where `path` leads, as `/proc` spells it.
    pub fn real_path(&self, path: &Path) -> io::Result<PathBuf> {
        let handle = self.find(path)?;
        std::fs::read_link(format!("/proc/self/fd/{}", handle.as_raw_fd()))
    }

    fn find(&self, path: &Path) -> io::Result<OwnedFd> {
        let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        // The kernel gives up if anything on the host is renamed or mounted while it follows a `..`.
        let attempts = (0..8).map(|_| openat2(&*self.folder, path, HANDLE, Mode::empty(), resolve));
        let mut settled =
            attempts.filter(|result| !matches!(result, Err(rustix::io::Errno::AGAIN)));
        Ok(settled.next().ok_or(io::ErrorKind::WouldBlock)??)
    }
}

/// Opens a regular file by a path of our own.
pub fn open_regular(path: impl AsRef<Path>) -> io::Result<File> {
    reopen(&open(path.as_ref(), HANDLE, Mode::empty())?)
}

fn reopen(handle: &impl AsFd) -> io::Result<File> {
    // Files of proc, sysfs, debugfs and tracefs call themselves regular, but a read may block or act.
    const SYNTHETIC: [u32; 4] = [0x9fa0, 0x6265_6572, 0x6462_6720, 0x7472_6163];
    if FileType::from_raw_mode(fstat(handle)?.st_mode) != FileType::RegularFile
        || SYNTHETIC.contains(&(fstatfs(handle)?.f_type as u32))
    {
        return Err(io::Error::other("it is not a regular file"));
    }
    // Without `NONBLOCK`, the owner of a lease could make us wait.
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
    Ok(open(format!("/proc/self/fd/{}", handle.as_fd().as_raw_fd()), flags, Mode::empty())?.into())
}

/// Tells apart the files that have had one inode number. Not every file system has it.
pub fn generation(file: &File) -> Option<u32> {
    let mut generation: libc::c_long = 0;
    // SAFETY: the request writes one `long` at most.
    let result = unsafe {
        libc::ioctl(
            std::os::fd::AsRawFd::as_raw_fd(file),
            libc::FS_IOC_GETVERSION,
            &raw mut generation,
        )
    };
    (result == 0).then_some(generation as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_stay_inside_and_fifos_are_refused() {
        let folder = tempfile::tempdir().unwrap();
        let (outside, inside) = (folder.path().join("secret"), folder.path().join("root"));
        std::fs::create_dir(&inside).unwrap();
        std::fs::write(&outside, "outside").unwrap();
        std::fs::write(inside.join("secret"), "inside").unwrap();
        std::os::unix::fs::symlink(&outside, inside.join("absolute")).unwrap();
        std::os::unix::fs::symlink("../secret", inside.join("relative")).unwrap();
        rustix::fs::mkfifoat(rustix::fs::CWD, inside.join("fifo"), Mode::RWXU).unwrap();

        let root = Root::at(&inside).unwrap();
        let read = |path: &str| io::read_to_string(root.open(Path::new(path))?);
        assert_eq!(read("/relative").unwrap(), "inside");
        assert_eq!(read("/absolute").unwrap_err().kind(), io::ErrorKind::NotFound);
        assert!(read("/fifo").unwrap_err().to_string().contains("not a regular file"));
    }
}
