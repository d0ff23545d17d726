//! A new file that takes the place of an old one only when there is something to put there.
//!
//! The old one becomes `NAME.old`. What had that name is given up only because the user has written
//! to `NAME` once more. Wherever that is not so, the old file gets the first free `NAME.old.N`.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::model::RecordingId;
use crate::source::perf_data;
use crate::spool;
use crate::sys::dir::Dir;
use crate::sys::name_lock::NameLock;

pub struct Draft {
    dir: Dir,
    name: OsString,
    /// Its name until [`Self::commit`]. It has none where the file system allows that, as NFS does
    /// not, so that no crash or signal leaves it behind.
    hidden: Option<OsString>,
    /// The files that the new one is made from.
    inputs: Vec<Metadata>,
    _lock: Option<NameLock>,
}

impl Draft {
    pub fn create(dir: Dir, name: &OsStr) -> io::Result<(Self, File)> {
        let lock = match NameLock::take(&dir, name) {
            Ok(None) => return Err(io::Error::other("another stackpulse is writing it")),
            // We may write to a folder that we cannot read, and so cannot lock.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => None,
            lock => lock?,
        };
        let (file, hidden) = if let Ok(file) = dir.create_unnamed() {
            (file, None)
        } else {
            let hidden = hidden_name();
            (dir.create(&hidden)?, Some(hidden))
        };
        Ok((Self { dir, name: name.into(), hidden, inputs: Vec::new(), _lock: lock }, file))
    }

    /// Another in the same folder, whose name has this `extension` added.
    pub fn sibling(&self, extension: &str) -> io::Result<(Self, File)> {
        let name = Path::new(&self.name).with_added_extension(extension);
        Self::create(self.dir.try_clone()?, name.as_os_str())
    }

    pub fn protect(&mut self, input: &Path) {
        self.inputs.extend(fs::metadata(input));
    }

    /// Whether the file that will be replaced is a recording.
    pub fn replaces_recording(&self) -> bool {
        self.is_recording(&self.name)
    }

    /// Gives `file` its name. Returns where the old file is now, if there was one.
    pub fn commit(&mut self, file: &File) -> io::Result<Option<PathBuf>> {
        let is_unnamed = self.hidden.is_none();
        let hidden = self.hidden.get_or_insert_with(hidden_name).clone();
        if is_unnamed {
            self.dir.name_file(file, &hidden)?;
        }
        let old = match self.dir.stat(&self.name) {
            Ok(found) if found.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
            Ok(found) => (found.len() > 0).then(|| self.name_for_old()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        old.iter().try_for_each(|old| self.dir.rename(&self.name, old))?;
        self.dir.rename(&hidden, &self.name).inspect_err(|_| {
            let _ = old.as_ref().map(|old| self.dir.rename(old, &self.name));
        })?;
        self.hidden = None;
        Ok(old.map(|old| self.dir.path().join(old)))
    }

    fn name_for_old(&self) -> OsString {
        let with = |ending: &str| Path::new(&self.name).with_added_extension(ending).into();
        let mut old: OsString = with("old");
        let is_needed = self.is_input(&self.name)
            || self.is_input(&old)
            || self.is_recording(&old) && !self.is_recording(&self.name)
            || self.dir.stat(&old).is_ok_and(|found| found.is_dir())
            || NameLock::is_taken(&self.dir, &old);
        let mut number = 0;
        while is_needed && self.dir.stat(&old).is_ok() {
            number += 1;
            old = with(&format!("old.{number}"));
        }
        old
    }

    /// An input that is named by a link is also found by that link's name.
    fn is_input(&self, name: &OsStr) -> bool {
        let id = |file: &Metadata| (file.dev(), file.ino());
        let found = [self.dir.stat(name), fs::metadata(self.dir.path().join(name))];
        found.iter().flatten().any(|file| self.inputs.iter().any(|input| id(input) == id(file)))
    }

    fn is_recording(&self, name: &OsStr) -> bool {
        let mut head = [0; 8];
        match self.dir.open_file(name).and_then(|mut file| file.read_exact(&mut head)) {
            Ok(()) => spool::is_spool(&head) || perf_data::is_perf_data(&head),
            // Root's recordings are for root's eyes only.
            Err(error) => error.kind() == io::ErrorKind::PermissionDenied,
        }
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = self.hidden.as_ref().map(|hidden| self.dir.remove(hidden));
    }
}

fn hidden_name() -> OsString {
    format!(".stackpulse-{}", RecordingId::random()).into()
}
