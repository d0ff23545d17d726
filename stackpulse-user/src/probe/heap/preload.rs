//! The library in `preload`, as a file that a command can load.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::StatVfsMountFlags;
use tempfile::TempDir;

pub(super) const LIBRARY: &[u8] =
    include_bytes!(concat!(env!("OUT_DIR"), "/libstackpulse-heap.so"));
const NAME: &str = "libstackpulse-heap.so";

/// The file goes with this value.
#[derive(Debug)]
pub struct Preload(TempDir);

impl Preload {
    /// A descriptor's path would not do: many programs close all that they inherit.
    pub fn write() -> io::Result<Self> {
        // A daemon keeps the path after the file is gone, so first come those where only root can make it anew.
        let folders: [PathBuf; 5] = [
            "/run".into(),
            "/var/cache".into(),
            std::env::temp_dir(),
            "/tmp".into(),
            "/var/tmp".into(),
        ];
        let mut result =
            Err(io::Error::other("set TMPDIR to a folder from which all may run code"));
        for folder in folders.iter().filter(|folder| is_fit(folder)) {
            result = result.or_else(|_| Self::write_in(folder));
        }
        result
    }

    fn write_in(folder: &Path) -> io::Result<Self> {
        // Whatever the umask, nobody may put a link in the file's place.
        let mut builder = tempfile::Builder::new();
        builder.prefix("stackpulse-").permissions(Permissions::from_mode(0o700));
        let preload = Self(builder.tempdir_in(folder)?);
        fs::write(preload.path(), LIBRARY)?;
        // The command may run as any user.
        fs::set_permissions(preload.path(), Permissions::from_mode(0o644))?;
        fs::set_permissions(preload.0.path(), Permissions::from_mode(0o755))?;
        Ok(preload)
    }

    pub fn path(&self) -> PathBuf {
        self.0.path().join(NAME)
    }

    /// What a command needs in its environment.
    pub fn environment(&self) -> [(&'static str, OsString); 2] {
        let before_own = |variable, mut value: OsString| {
            std::env::var_os(variable).into_iter().for_each(|own| value.extend([":".into(), own]));
            (variable, value)
        };
        // Without that option, a program with AddressSanitizer ends if its library is not the first.
        [
            before_own("LD_PRELOAD", self.path().into()),
            before_own("ASAN_OPTIONS", "verify_asan_link_order=0".into()),
        ]
    }
}

/// Whether any user can load code from there, by a path that `LD_PRELOAD` can hold.
fn is_fit(folder: &Path) -> bool {
    let is_open = |it: &Path| it.metadata().is_ok_and(|it| it.permissions().mode() & 1 != 0);
    folder.is_absolute()
        && !folder.as_os_str().as_encoded_bytes().iter().any(|byte| b" :$".contains(byte))
        && folder.ancestors().all(is_open)
        && rustix::fs::statvfs(folder)
            .is_ok_and(|it| !it.f_flag.contains(StatVfsMountFlags::NOEXEC))
}
