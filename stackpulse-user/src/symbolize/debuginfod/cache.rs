//! The folder in which all debuginfod clients keep what they fetch, as `BUILD_ID/ARTIFACT`.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Seek};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::model::BuildId;
use crate::symbolize::caches::path_variable;

/// The files at the top of the cache that hold its settings, in seconds, and their defaults.
type Control = (&'static str, u64);
/// Its time of change is that of the last cleaning.
const CLEAN_INTERVAL: Control = ("cache_clean_interval_s", 24 * 3600);
const MAX_UNUSED_AGE: Control = ("max_unused_age_s", 7 * 24 * 3600);
const MISS_LIFETIME: Control = ("cache_miss_s", 600);

#[derive(Clone, Copy)]
pub enum Artifact<'a> {
    DebugInfo,
    Executable,
    /// By its absolute path.
    Source(&'a str),
}

impl Artifact<'_> {
    /// The end of its URL.
    pub fn url_path(self) -> String {
        const ESCAPED: &AsciiSet =
            &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
        match self {
            Self::Source(path) => format!("source{}", utf8_percent_encode(path, ESCAPED)),
            _ => self.name(),
        }
    }

    /// In the cache. elfutils names sources by a hash of its own, so those are not shared.
    fn name(self) -> String {
        match self {
            Self::DebugInfo => "debuginfo".into(),
            Self::Executable => "executable".into(),
            Self::Source(path) => {
                let name: String =
                    path.rsplit('/').next().unwrap_or(path).chars().take(50).collect();
                format!("source-{:08x}-{name}", crc32fast::hash(path.as_bytes()))
            }
        }
    }
}

pub struct Cache(PathBuf);

impl Cache {
    /// The one that the environment names. It need not exist.
    pub fn find() -> Self {
        Self(path_variable("DEBUGINFOD_CACHE_PATH").unwrap_or_else(|| {
            let home = path_variable("HOME").unwrap_or_else(|| "/".into());
            let caches = path_variable("XDG_CACHE_HOME").unwrap_or_else(|| home.join(".cache"));
            let deprecated = home.join(".debuginfod_client_cache");
            if deprecated.exists() { deprecated } else { caches.join("debuginfod_client") }
        }))
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// An empty file there says that no server had it.
    pub fn path(&self, id: &BuildId, artifact: Artifact<'_>) -> PathBuf {
        self.0.join(id.to_string()).join(artifact.name())
    }

    /// Makes the folder, and cleans it if that is due.
    pub(super) fn prepare(&self) -> io::Result<()> {
        make_private_folder(&self.0)?;
        let (interval, stamp) = (self.setting(CLEAN_INTERVAL), self.0.join(CLEAN_INTERVAL.0));
        if is_older(fs::metadata(&stamp).and_then(|it| it.modified()), interval) {
            let _ = File::open(stamp).and_then(|file| file.set_modified(SystemTime::now()));
            self.clean(self.setting(MAX_UNUSED_AGE))?;
        }
        Ok(())
    }

    /// Whether it has the file, or knows from a recent query that no server does.
    pub(super) fn has_answer(&self, id: &BuildId, artifact: Artifact<'_>) -> bool {
        fs::metadata(self.path(id, artifact))
            .is_ok_and(|it| it.len() > 0 || !is_older(it.modified(), self.setting(MISS_LIFETIME)))
    }

    /// Other clients see all of the file or nothing. Without `contents` it records a miss.
    pub(super) fn store(
        &self,
        id: &BuildId,
        artifact: Artifact<'_>,
        contents: Option<&File>,
    ) -> io::Result<()> {
        let folder = self.0.join(id.to_string());
        make_private_folder(&folder)?;
        let mut file = tempfile::Builder::new()
            .prefix(&format!("{}.", artifact.name()))
            .tempfile_in(folder)?;
        if let Some(mut contents) = contents {
            contents.rewind()?;
            io::copy(&mut contents, file.as_file_mut())?;
            file.as_file().set_permissions(Permissions::from_mode(0o400))?;
        }
        file.persist(self.path(id, artifact))?;
        Ok(())
    }

    /// A missing file is made, so that the user sees what can be set.
    fn setting(&self, (name, default): Control) -> Duration {
        let path = self.0.join(name);
        let text = fs::read_to_string(&path).unwrap_or_default();
        if text.is_empty() {
            let _ = fs::write(path, default.to_string());
        }
        Duration::from_secs(text.trim().parse().unwrap_or(default))
    }

    /// Deletes only what a client has put there, and follows no link.
    fn clean(&self, max_age: Duration) -> io::Result<()> {
        const PREFIXES: [&str; 5] = ["debuginfo", "executable", "source", "section-", "hdr"];
        for folder in fs::read_dir(&self.0)?.flatten() {
            let is_id = folder.file_name().as_encoded_bytes().iter().all(u8::is_ascii_hexdigit);
            let Some(status) = folder.metadata().ok().filter(|it| is_id && it.is_dir()) else {
                continue;
            };
            for file in fs::read_dir(folder.path()).into_iter().flatten().flatten() {
                let name = file.file_name();
                if PREFIXES.iter().any(|it| name.as_encoded_bytes().starts_with(it.as_bytes()))
                    && is_older(file.metadata().and_then(|it| it.accessed()), max_age)
                {
                    let _ = fs::remove_file(file.path());
                }
            }
            // It fails unless the folder is empty. A new one is about to get its file.
            if is_older(status.modified(), max_age) {
                let _ = fs::remove_dir(folder.path());
            }
        }
        Ok(())
    }
}

/// The files may be those of private programs.
fn make_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn is_older(time: io::Result<SystemTime>, age: Duration) -> bool {
    time.is_ok_and(|time| time.elapsed().unwrap_or_default() >= age)
}
