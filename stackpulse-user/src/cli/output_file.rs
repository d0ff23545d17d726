//! What `-o` names, for every command: a new file, or else a pipe, a device or a descriptor.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{anyhow, ensure};

use super::draft::Draft;
use crate::sys::dir::Dir;
use crate::sys::shortage;

pub struct OutputFile {
    pub file: File,
    path: PathBuf,
    /// Only a new file has one.
    draft: Option<Draft>,
}

impl OutputFile {
    /// Only its owner can read it, and under sudo that is the user who called sudo. `-` is stdout.
    pub fn create(path: &Path) -> anyhow::Result<Self> {
        let (draft, file) = open(path).map_err(|error| unwritable(path, &error, "-o"))?;
        Ok(Self { file, path: path.into(), draft })
    }

    /// The same for a spool.
    pub fn create_spool(path: &Path) -> anyhow::Result<Self> {
        let output = Self::create(path)?;
        ensure!(!output.file.is_terminal(), "a spool is binary; name a file with -o");
        Ok(output)
    }

    /// Says that it is made from `input`, which it must therefore not cost.
    pub fn made_from(mut self, input: &Path) -> Self {
        self.draft.iter_mut().for_each(|draft| draft.protect(input));
        self
    }

    /// Whether it is a new file, which can be read back.
    pub fn is_regular(&self) -> bool {
        self.draft.is_some()
    }

    /// Whether what goes to standard output would end up in it.
    pub fn is_stdout(&self) -> bool {
        let stdout = rustix::fs::fstat(io::stdout()).map(|it| (it.st_dev, it.st_ino));
        self.file.metadata().is_ok_and(|own| {
            !own.file_type().is_char_device() && stdout == Ok((own.dev(), own.ino()))
        })
    }

    pub fn replaces_recording(&self) -> bool {
        self.draft.as_ref().is_some_and(Draft::replaces_recording)
    }

    /// Saves the rest of `contents` beside a new file, under its name with this `extension` added.
    pub fn save_beside(&self, extension: &str, mut contents: &File) -> io::Result<PathBuf> {
        let draft = self.draft.as_ref().ok_or(io::ErrorKind::Unsupported)?;
        let (mut draft, mut file) = draft.sibling(extension)?;
        io::copy(&mut contents, &mut file)?;
        draft.commit(&file).map(|_| self.path.with_added_extension(extension))
    }

    /// Gives the file its name. Returns where the file that had this name is now.
    pub fn commit(&mut self) -> anyhow::Result<Option<PathBuf>> {
        let Some(draft) = &mut self.draft else { return Ok(None) };
        draft.commit(&self.file).map_err(|error| unwritable(&self.path, &error, "-o"))
    }
}

/// The cause and the cure. `setting` is what chooses another place.
pub fn unwritable(path: &Path, error: &io::Error, setting: &str) -> anyhow::Error {
    use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    let is_full = matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge);
    let free = if is_full { "free some space, or " } else { "" };
    let usual = format!("{free}choose another place with {setting}");
    anyhow!("cannot write {}: {error}; {}", path.display(), shortage::cure_or(error, &usual))
}

fn open(path: &Path) -> io::Result<(Option<Draft>, File)> {
    if let Some(number) = descriptor(path) {
        return Ok((None, duplicate(number)?));
    }
    let name = path.file_name().filter(|it| path.as_os_str().as_bytes().ends_with(it.as_bytes()));
    let (folder, name) = path.parent().zip(name).ok_or(io::ErrorKind::IsADirectory)?;
    let dir = Dir::open(folder)?;
    // A link is replaced, not followed: we run as root, in a folder that a user can write.
    if dir.stat(name).is_ok_and(|found| !found.is_file() && !found.is_symlink()) {
        return Ok((None, dir.open_special(name)?));
    }
    Draft::create(dir, name).map(|(draft, file)| (Some(draft), file))
}

/// The descriptor that `path` stands for.
fn descriptor(path: &Path) -> Option<RawFd> {
    match path.to_str()? {
        "-" | "/dev/stdout" => Some(libc::STDOUT_FILENO),
        "/dev/stderr" => Some(libc::STDERR_FILENO),
        path => path.strip_prefix("/dev/fd/").or(path.strip_prefix("/proc/self/fd/"))?.parse().ok(),
    }
}

/// To open its path instead would fail for a socket, and write over the start of a `>>` file.
fn duplicate(number: RawFd) -> io::Result<File> {
    std::fs::symlink_metadata(format!("/proc/self/fd/{number}"))?;
    // SAFETY: the descriptor is open, as /proc has just shown, and no other thread closes any yet.
    Ok(unsafe { BorrowedFd::borrow_raw(number) }.try_clone_to_owned()?.into())
}
