//! Inflated sections of DWARF on disk.
//!
//! Distributions compress their debug files, and a compressed section cannot be read in parts. To
//! inflate libc's would take a third of a short recording's CPU time, and half of its memory.
//!
//! Nothing depends on an entry. It appears whole, by a rename, each page has a checksum, and whoever
//! misses one makes it again.

use std::fs::{DirBuilder, File};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::process::{Resource, geteuid, getrlimit};

use super::caches::path_variable;
use crate::elf::{Elf, Section};
use crate::sys::dir::Dir;

/// What is read at once. In an entry, a checksum follows each.
pub const PAGE: usize = 8 << 10;
const STRIDE: usize = PAGE + size_of::<u32>();
/// Bounds all entries together. Those that were used longest ago make room.
const MAX_BYTES: u64 = 256 << 20;
/// The sections of one file take no more than this, or they would make room for each other.
pub const MAX_PER_FILE: u64 = MAX_BYTES / 8 * 7;
/// This much of the file system is left for others.
const MIN_FREE: u64 = 1 << 30;
/// The end of each name. No other file in the folder is touched.
const SUFFIX: &str = ".inflated";

/// The folder that the environment names, unless it says `off`.
pub fn folder() -> Option<PathBuf> {
    if let Some(chosen) = path_variable("STACKPULSE_CACHE") {
        return (chosen != Path::new("off")).then_some(chosen);
    }
    let in_home = || Some(path_variable("HOME")?.join(".cache"));
    let caches = path_variable("XDG_CACHE_HOME").or_else(in_home).filter(|it| it.is_absolute())?;
    Some(caches.join("stackpulse/dwarf"))
}

/// The place of one section.
pub struct Entry {
    folder: PathBuf,
    name: String,
    /// Of the plain contents.
    len: usize,
}

impl Entry {
    /// Anyone can give a file another's build ID, so the name also says which file it is.
    pub fn of(folder: &Path, elf: &Elf, section: &Section) -> Option<Self> {
        let (id, file) = (elf.build_id.as_ref()?, elf.identity()?);
        let name = format!("{id}-{file}-{:x}{SUFFIX}", section.offset.0);
        Some(Self { folder: folder.into(), name, len: elf.plain_len(section).try_into().ok()? })
    }

    /// `None` unless it is there.
    pub fn open(&self) -> Option<File> {
        let is_whole = |file: &File| {
            file.metadata().is_ok_and(|it| it.len() == self.file_len() && is_ours(&it))
        };
        let file = own_folder(&self.folder).ok()?.open_file(&self.name).ok().filter(is_whole)?;
        // It is as good on a file system that is read-only.
        let _ = file.set_modified(SystemTime::now());
        Some(file)
    }

    pub fn make(&self, elf: &Elf, section: &Section) -> io::Result<File> {
        let folder = own_folder(&self.folder)?;
        let plain = elf.inflating(section).map_err(io::Error::other)?;
        make_room(&folder, self.file_len())?;
        let draft = format!("{:x}{SUFFIX}", fastrand::u64(..));
        let file = folder.create_own(&draft)?;
        let made = self.write(plain, &file).and_then(|()| folder.rename(&draft, &self.name));
        made.map(|()| file).inspect_err(|_| drop(folder.remove(&draft)))
    }

    /// `file` is from [`Self::open`] or [`Self::make`]. An entry that fails is deleted.
    pub fn page(&self, file: &File, number: usize) -> Option<Vec<u8>> {
        let len = PAGE.min(self.len - number * PAGE);
        let mut page = vec![0; len + size_of::<u32>()];
        let is_read = file.read_exact_at(&mut page, (number * STRIDE) as u64).is_ok();
        if is_read && page[len..] == self.checksum(number, &page[..len]) {
            page.truncate(len);
            return Some(page);
        }
        let _ = own_folder(&self.folder).and_then(|folder| folder.remove(&self.name));
        None
    }

    fn file_len(&self) -> u64 {
        self.len.saturating_add(self.len.div_ceil(PAGE) * size_of::<u32>()) as u64
    }

    /// It also tells a page from that of another place.
    fn checksum(&self, number: usize, page: &[u8]) -> [u8; 4] {
        let mut hasher = crc32fast::Hasher::new();
        [self.name.as_bytes(), &number.to_le_bytes(), page].iter().for_each(|it| hasher.update(it));
        hasher.finalize().to_le_bytes()
    }

    fn write(&self, mut plain: impl Read, file: &File) -> io::Result<()> {
        let (mut out, mut buffer) = (BufWriter::with_capacity(8 * STRIDE, file), vec![0; 8 * PAGE]);
        for first in (0..self.len.div_ceil(PAGE)).step_by(8) {
            let pages = &mut buffer[..(8 * PAGE).min(self.len - first * PAGE)];
            plain.read_exact(pages)?;
            for (number, page) in (first..).zip(pages.chunks(PAGE)) {
                out.write_all(page)?;
                out.write_all(&self.checksum(number, page))?;
            }
        }
        out.flush()
    }
}

fn is_ours(file: &std::fs::Metadata) -> bool {
    file.uid() == geteuid().as_raw()
}

/// Under `sudo -E` the home is a user's, where root must neither trust files nor leave any.
fn own_folder(path: &Path) -> io::Result<Dir> {
    let absolute = std::path::absolute(path)?;
    let mut existing = absolute.ancestors().filter_map(|it| it.symlink_metadata().ok());
    if existing.any(|it| !is_ours(&it) && it.uid() != 0) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    let folder = Dir::open(path)?;
    let own = folder.metadata()?;
    let is_private = is_ours(&own) && own.mode() & (libc::S_IWGRP | libc::S_IWOTH) == 0;
    if is_private { Ok(folder) } else { Err(io::ErrorKind::PermissionDenied.into()) }
}

fn make_room(folder: &Dir, len: u64) -> io::Result<()> {
    let space = rustix::fs::fstatvfs(folder)?;
    let free = space.f_bavail.saturating_mul(space.f_frsize).saturating_sub(MIN_FREE);
    // A write beyond that limit would raise a signal.
    let most = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
    if len > free.min(most).min(MAX_BYTES) {
        return Err(io::ErrorKind::StorageFull.into());
    }
    let mut names = folder.list()?;
    names.retain(|name| name.as_encoded_bytes().ends_with(SUFFIX.as_bytes()));
    let mut entries: Vec<_> =
        names.into_iter().filter_map(|name| Some((folder.stat(&name).ok()?, name))).collect();
    entries.sort_by_key(|(entry, _)| std::cmp::Reverse(entry.modified().ok()));
    let mut total = len;
    for (entry, name) in entries {
        total = total.saturating_add(entry.len());
        if total > MAX_BYTES {
            // Another recorder may have been first.
            let _ = folder.remove(name);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::PermissionsExt;
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_oldest_entries_make_room_and_no_other_file_does() {
        let temporary = tempfile::tempdir().unwrap();
        let path = temporary.path().join("new/cache");
        let folder = own_folder(&path).unwrap();
        for (age, name) in [(1, "a.inflated"), (3, "b.inflated"), (2, "c.inflated"), (9, "notes")] {
            let file = File::create(path.join(name)).unwrap();
            file.set_len(MAX_BYTES / 3).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
        }
        make_room(&folder, 100).unwrap();
        let mut left = folder.list().unwrap();
        left.sort();
        assert_eq!(left, ["a.inflated", "c.inflated", "notes"]);
        assert!(make_room(&folder, MAX_BYTES + 1).is_err());
    }

    #[test]
    fn a_folder_that_others_can_write_is_not_used() {
        let temporary = tempfile::tempdir().unwrap();
        fs::set_permissions(temporary.path(), Permissions::from_mode(0o770)).unwrap();
        assert!(own_folder(temporary.path()).is_err());
    }
}

#[cfg(test)]
mod privileged {
    #[test]
    fn root_leaves_nothing_in_a_users_home() {
        let home = tempfile::tempdir().unwrap();
        std::os::unix::fs::chown(home.path(), Some(65534), None).unwrap();
        assert!(super::own_folder(&home.path().join(".cache/stackpulse")).is_err());
        assert!(super::own_folder(home.path()).is_err());
        assert_eq!(home.path().read_dir().unwrap().count(), 0);

        let roots = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink(roots.path(), home.path().join(".cache")).unwrap();
        assert!(super::own_folder(&home.path().join(".cache/stackpulse")).is_err());
        assert_eq!(roots.path().read_dir().unwrap().count(), 0);
    }
}
