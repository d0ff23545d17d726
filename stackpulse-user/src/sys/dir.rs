//! A folder that is opened once, and whose files are then reached by name.
//!
//! We run as root in folders that other users can change. Whoever swaps a part of the path for a
//! link afterwards redirects nothing, and no call here follows a link in the folder.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, CWD, Mode, OFlags};
use rustix::io::Errno;

use super::user::User;

/// As many as the kernel follows: <https://man7.org/linux/man-pages/man7/path_resolution.7.html>.
const MAX_LINKS: usize = 40;
const FOLDER: OFlags = OFlags::PATH.union(OFlags::DIRECTORY);

pub struct Dir {
    /// Has `O_PATH`, so a folder that we may write but not list will do.
    handle: File,
    path: PathBuf,
}

impl Dir {
    /// Follows the links in `path`. As root, it follows another user's only to a folder in which
    /// that user could write too. An empty path is the current folder.
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self { handle: resolve(path, false, MAX_LINKS)?, path: path.into() })
    }

    pub fn try_clone(&self) -> io::Result<Self> {
        Ok(Self { handle: self.handle.try_clone()?, path: self.path.clone() })
    }

    /// The same, and makes what is missing. Only its owner can enter a new last folder, and under
    /// sudo that is the user who called sudo.
    pub fn open_or_make(path: &Path) -> io::Result<Self> {
        Ok(Self { handle: resolve(path, true, MAX_LINKS)?, path: path.into() })
    }

    /// The same, for a path that had no links, and must not have been given one since.
    pub fn open_or_make_without_links(path: &Path) -> io::Result<Self> {
        Ok(Self { handle: resolve(path, true, 0)?, path: path.into() })
    }

    /// As it was given. It is for messages: it may lead elsewhere by now.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The folder's own. That of a removed one has no links.
    pub fn metadata(&self) -> io::Result<Metadata> {
        self.handle.metadata()
    }

    /// The folder as a file that can be locked or synced.
    pub fn as_file(&self) -> io::Result<File> {
        open_at(self, ".", OFlags::RDONLY | OFlags::DIRECTORY)
    }

    /// Makes a file to read and write, or fails if the name is taken. Only its owner can read it,
    /// and under sudo that is the user who called sudo.
    pub fn create(&self, name: impl AsRef<OsStr>) -> io::Result<File> {
        self.create_own(name).inspect(User::give)
    }

    /// The same for a file that stays ours under sudo.
    pub fn create_own(&self, name: impl AsRef<OsStr>) -> io::Result<File> {
        open_at(self, plain(&name)?, OFlags::RDWR | OFlags::CREATE | OFlags::EXCL)
    }

    /// The same for a file that has no name until [`Self::name_file`]. Not every file system can.
    pub fn create_unnamed(&self) -> io::Result<File> {
        let file = open_at(self, ".", OFlags::RDWR | OFlags::TMPFILE).inspect(User::give)?;
        // Without /proc it could get no name.
        std::fs::metadata(path_of(&file)).map(|_| file)
    }

    /// Gives an open file a name, or fails if that is taken.
    pub fn name_file(&self, file: &File, name: impl AsRef<OsStr>) -> io::Result<()> {
        Ok(fs::linkat(CWD, path_of(file), self, plain(&name)?, AtFlags::SYMLINK_FOLLOW)?)
    }

    /// Opens a FIFO or a device to write. In a folder that all can write, it must not be one that a
    /// stranger has put there, as with `fs.protected_fifos`.
    pub fn open_special(&self, name: impl AsRef<OsStr>) -> io::Result<File> {
        let found = open_at(self, plain(&name)?, OFlags::PATH | OFlags::NOFOLLOW)?;
        let (file, folder) = (found.metadata()?, self.metadata()?);
        if file.is_file() || file.is_symlink() {
            return Err(io::Error::other("it was replaced just now"));
        } else if folder.mode() & libc::S_IWOTH != 0 && !is_trusted(file.uid(), &folder) {
            return Err(io::Error::other("it belongs to another user"));
        }
        open_at(CWD, path_of(&found), OFlags::WRONLY | OFlags::NOCTTY)
    }

    /// Opens a regular file to read.
    pub fn open_file(&self, name: impl AsRef<OsStr>) -> io::Result<File> {
        self.open_regular(plain(&name)?, OFlags::RDONLY)
    }

    /// Opens a regular file to read and write, or makes it as [`Self::create`] does.
    pub fn open_or_create(&self, name: impl AsRef<OsStr>) -> io::Result<File> {
        self.create(&name).or_else(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => self.open_regular(plain(&name)?, OFlags::RDWR),
            _ => Err(error),
        })
    }

    fn open_regular(&self, name: &OsStr, access: OFlags) -> io::Result<File> {
        // To open a device or a FIFO could block, or have effects.
        let found = open_at(self, name, OFlags::PATH | OFlags::NOFOLLOW)?;
        if !found.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        open_at(CWD, path_of(&found), access)
    }

    /// Of a link, it is the link's own.
    pub fn stat(&self, name: impl AsRef<OsStr>) -> io::Result<Metadata> {
        open_at(self, plain(&name)?, OFlags::PATH | OFlags::NOFOLLOW)?.metadata()
    }

    /// The names, in no order.
    pub fn list(&self) -> io::Result<Vec<OsString>> {
        let mut names = Vec::new();
        for entry in fs::Dir::new(self.as_file()?)? {
            names.push(OsStr::from_bytes(entry?.file_name().to_bytes()).to_owned());
        }
        names.retain(|name| name != "." && name != "..");
        Ok(names)
    }

    /// Replaces `to`, in one step.
    pub fn rename(&self, from: impl AsRef<OsStr>, to: impl AsRef<OsStr>) -> io::Result<()> {
        Ok(fs::renameat(self, plain(&from)?, self, plain(&to)?)?)
    }

    pub fn remove(&self, name: impl AsRef<OsStr>) -> io::Result<()> {
        Ok(fs::unlinkat(self, plain(&name)?, AtFlags::empty())?)
    }
}

impl AsFd for Dir {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.handle.as_fd()
    }
}

/// The kernel would follow the links in all but the last part of a longer path.
fn plain(name: &impl AsRef<OsStr>) -> io::Result<&OsStr> {
    let name = Some(name.as_ref()).filter(|name| !name.as_bytes().contains(&b'/'));
    name.ok_or_else(|| io::ErrorKind::InvalidFilename.into())
}

fn path_of(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

fn open_at(folder: impl AsFd, name: impl AsRef<OsStr>, flags: OFlags) -> io::Result<File> {
    let creates = flags.contains(OFlags::CREATE) || flags.contains(OFlags::TMPFILE);
    let mode = if creates { Mode::RUSR | Mode::WUSR } else { Mode::empty() };
    Ok(fs::openat(folder, name.as_ref(), flags | OFlags::CLOEXEC, mode)?.into())
}

/// Takes one step at a time, so that each link that we follow is the one that we looked at.
fn resolve(path: &Path, makes: bool, max_links: usize) -> io::Result<File> {
    let steps_of = |path: &Path| path.iter().rev().map(OsStr::to_owned).collect::<Vec<_>>();
    let mut folder = open_at(CWD, if path.is_absolute() { "/" } else { "." }, FOLDER)?;
    let (mut steps, mut links, mut count) = (steps_of(path), Vec::new(), 0);
    while let Some(name) = steps.pop() {
        match open_at(&folder, &name, FOLDER | OFlags::NOFOLLOW) {
            Ok(next) => folder = next,
            Err(error) if makes && error.kind() == io::ErrorKind::NotFound => {
                check_links(&std::mem::take(&mut links), &folder)?;
                folder = make(&folder, &name, steps.is_empty())?;
            }
            Err(error) if error.kind() == io::ErrorKind::NotADirectory => {
                let link = open_at(&folder, &name, OFlags::PATH | OFlags::NOFOLLOW)?;
                let metadata = link.metadata()?;
                count += 1;
                if !metadata.is_symlink() {
                    return Err(error);
                } else if count > max_links {
                    return Err(Errno::LOOP.into());
                } else if fs::fstatfs(&link)?.f_type == fs::PROC_SUPER_MAGIC {
                    // The text of a link such as `/proc/PID/root` does not tell where it leads.
                    folder = open_at(&folder, &name, FOLDER)?;
                } else {
                    let text = fs::readlinkat(&link, "", Vec::new())?;
                    steps.extend(steps_of(OsStr::from_bytes(text.as_bytes()).as_ref()));
                    links.push((name, metadata.uid()));
                }
            }
            Err(error) => return Err(error),
        }
    }
    check_links(&links, &folder).map(|()| folder)
}

fn make(parent: &File, name: &OsStr, is_last: bool) -> io::Result<File> {
    match fs::mkdirat(parent, name, Mode::from_raw_mode(if is_last { 0o700 } else { 0o755 })) {
        Ok(()) if is_last => {
            let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW;
            open_at(parent, name, flags).inspect(User::give)
        }
        Ok(()) | Err(Errno::EXIST) => open_at(parent, name, FOLDER | OFlags::NOFOLLOW),
        Err(error) => Err(error.into()),
    }
}

/// Fails if one of `links`, each a name and its owner, would lend that owner root's rights in `folder`.
fn check_links(links: &[(OsString, u32)], folder: &File) -> io::Result<()> {
    let folder = folder.metadata()?;
    if !rustix::process::geteuid().is_root() || folder.mode() & libc::S_IWOTH != 0 {
        return Ok(());
    }
    links.iter().find(|(_, owner)| !is_trusted(*owner, &folder)).map_or(Ok(()), |(name, owner)| {
        let problem = format!(
            "{} is a link of user {owner} to somebody else's folder, which root does not follow",
            name.display()
        );
        Err(io::Error::new(io::ErrorKind::PermissionDenied, problem))
    })
}

/// Whether `user` is root, the owner of `folder`, or the one for whom we act.
fn is_trusted(user: u32, folder: &Metadata) -> bool {
    let own = User::behind_sudo().map_or(rustix::process::geteuid().as_raw(), |it| it.uid);
    [0, folder.uid(), own].contains(&user)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_swapped_parent_redirects_nothing() {
        let top = tempfile::tempdir().unwrap();
        let at = |path: &str| top.path().join(path);
        fs::create_dir_all(at("other/out")).unwrap();
        let dir = Dir::open_or_make(&at("parent/out")).unwrap();
        fs::rename(at("parent"), at("moved")).unwrap();
        symlink("other", at("parent")).unwrap();

        dir.create("a").unwrap();
        dir.create("b").and_then(|_| dir.rename("b", "c")).unwrap();
        dir.remove("a").unwrap();
        assert_eq!(dir.list().unwrap(), ["c"]);
        assert_eq!(fs::metadata(at("moved/out/c")).unwrap().mode() & 0o777, 0o600);
        assert_eq!(dir.metadata().unwrap().mode() & 0o777, 0o700);
        assert!(Dir::open(&at("parent/../parent/out")).unwrap().list().unwrap().is_empty());
    }

    #[test]
    fn no_link_in_the_folder_is_followed() {
        let top = tempfile::tempdir().unwrap();
        fs::write(top.path().join("file"), "text").unwrap();
        symlink("file", top.path().join("link")).unwrap();
        symlink("loop", top.path().join("loop")).unwrap();
        let dir = Dir::open(top.path()).unwrap();
        assert_eq!(io::read_to_string(dir.open_or_create("file").unwrap()).unwrap(), "text");
        assert!(dir.stat("link").unwrap().is_symlink());
        assert!(dir.open_file("link").is_err() && dir.open_or_create("link").is_err());
        assert!(dir.open_file("./file").is_err());
        assert!(Dir::open(&top.path().join("loop")).is_err());
    }
}

#[cfg(test)]
mod privileged {
    use std::os::unix::fs::{chown, lchown, symlink};

    use super::*;

    #[test]
    fn another_users_link_leads_only_to_that_users_folder() {
        let top = tempfile::tempdir().unwrap();
        let (folder, link) = (top.path().join("folder"), top.path().join("link"));
        std::fs::create_dir(&folder).and_then(|()| symlink(&folder, &link)).unwrap();
        Dir::open(&link).unwrap();
        lchown(&link, Some(4321), None).unwrap();
        assert!(Dir::open(&link).is_err() && Dir::open_or_make(&link.join("new")).is_err());
        assert!(!folder.join("new").exists());
        chown(&folder, Some(4321), None).unwrap();
        Dir::open_or_make(&link.join("new")).unwrap();
    }
}
