//! A new file that takes the place of an old one only when there is something to put there.

use std::fs::{self, File};
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use tempfile::TempPath;

use crate::export::Format;
use crate::record::User;

pub struct OutputFile {
    pub file: File,
    path: PathBuf,
    /// Its name until [`Self::commit`]. A device or a pipe has none.
    draft: Option<TempPath>,
}

impl OutputFile {
    /// Only its owner can read it, and under sudo that is the user who called sudo. `-` is stdout.
    pub fn create(path: &Path) -> anyhow::Result<Self> {
        let (file, draft) = open(path).with_context(|| {
            format!("cannot write {}; choose another place with -o", path.display())
        })?;
        Ok(Self { file, path: path.into(), draft })
    }

    /// The same for a spool.
    pub fn create_spool(path: &Path) -> anyhow::Result<Self> {
        ensure!(
            Format::of(path).is_none(),
            "this command writes a spool; for {}, run `stackpulse-user export`",
            path.display()
        );
        let output = Self::create(path)?;
        ensure!(!output.file.is_terminal(), "a spool is binary; name a file with -o");
        Ok(output)
    }

    /// Whether it can be read back by its path.
    pub fn is_regular(&self) -> bool {
        self.draft.is_some()
    }

    /// Gives the file its name, and keeps what had that name as `NAME.old`.
    pub fn commit(&mut self) -> anyhow::Result<()> {
        let Some(draft) = self.draft.take() else { return Ok(()) };
        let old = self.path.with_added_extension("old");
        match fs::rename(&self.path, &old) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(error).with_context(|| {
                    format!("cannot keep the existing file as {}; move it away", old.display())
                })
            }
            _ => draft
                .persist(&self.path)
                .with_context(|| format!("cannot write {}", self.path.display())),
        }
    }
}

fn open(path: &Path) -> io::Result<(File, Option<TempPath>)> {
    if path == Path::new("-") {
        return Ok((io::stdout().as_fd().try_clone_to_owned()?.into(), None));
    }
    // Other links are replaced, not followed: we run as root, in a folder that a user can write.
    let is_in = |folder: &str| path.parent() == Some(Path::new(folder));
    if path.is_symlink() && ["/dev", "/dev/fd", "/proc/self/fd"].into_iter().any(is_in) {
        return Ok((File::options().write(true).open(path)?, None));
    }
    if fs::symlink_metadata(path).is_ok_and(|found| !found.is_file() && !found.is_symlink()) {
        let special = File::options().write(true).custom_flags(libc::O_NOFOLLOW).open(path)?;
        if !special.metadata()?.is_file() {
            return Ok((special, None));
        }
    }
    let folder =
        path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let create =
        |draft: &Path| File::options().write(true).create_new(true).mode(0o600).open(draft);
    let (file, draft) =
        tempfile::Builder::new().prefix(".stackpulse").make_in(folder, create)?.into_parts();
    User::give(&file);
    Ok((file, Some(draft)))
}
