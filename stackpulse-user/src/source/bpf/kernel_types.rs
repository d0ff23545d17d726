//! Finds the BTF that describes the running kernel.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::error::Error;
use crate::sys::btf::Btf;

/// Where distributions put a `vmlinux`, before and after its release. libbpf looks in these too.
const PLACES: [(&str, &str); 4] = [
    ("/boot/vmlinux-", ""),
    ("/lib/modules/", "/build/vmlinux"),
    ("/usr/lib/debug/boot/vmlinux-", ""),
    ("/usr/lib/debug/lib/modules/", "/vmlinux"),
];

pub struct KernelTypes {
    pub btf: Btf,
    /// Where they are from, unless from the kernel itself.
    pub file: Option<PathBuf>,
}

impl KernelTypes {
    /// The kernel's own cannot be wrong, so `file` is read only if there are none.
    pub fn find(file: Option<&Path>) -> Result<Self, Error> {
        let absent = match Btf::of_kernel() {
            Ok(btf) => return Ok(Self { btf, file: None }),
            Err(error) if error.kind() == ErrorKind::NotFound => error,
            Err(error) => return Err(Error::NoBtf(error)),
        };
        if let Some(path) = file {
            return Self::read(path.into()).map_err(|error| Error::BtfFile(path.into(), error));
        }
        let system = rustix::system::uname();
        let release = system.release().to_string_lossy();
        let mut paths = PLACES.iter().map(|(start, end)| format!("{start}{release}{end}"));
        paths.find_map(|path| Self::read(path.into()).ok()).ok_or(Error::NoBtf(absent))
    }

    fn read(path: PathBuf) -> io::Result<Self> {
        Ok(Self { btf: Btf::of_file(&path)?, file: Some(path) })
    }
}
