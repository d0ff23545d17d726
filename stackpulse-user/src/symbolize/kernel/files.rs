//! Where the files of a kernel and its modules are installed.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::depmod;
use crate::elf::{self, Compression, Elf, inflate};
use crate::sys::root::open_regular;

const MAX_PACKED_LEN: u64 = 256 << 20;

pub fn vmlinux_paths(release: &str) -> Vec<PathBuf> {
    const PLACES: [&str; 5] = [
        "/usr/lib/debug/boot/vmlinux-{}",
        "/usr/lib/debug/lib/modules/{}/vmlinux",
        "/usr/lib/debug/usr/lib/modules/{}/vmlinux",
        "/lib/modules/{}/build/vmlinux",
        "/boot/vmlinux-{}",
    ];
    PLACES.iter().map(|place| place.replace("{}", release).into()).collect()
}

/// Those that may have debug information come first.
pub fn module_paths(release: &str, name: &str) -> Vec<PathBuf> {
    match depmod::Index::of_kernel(release).path(name, &mut Vec::new()) {
        Some(path) => [debug_tree_paths(&path), vec![path]].concat(),
        None => vec![format!("/lib/modules/{release}/{name}.ko").into()],
    }
}

/// Distributions keep a debug file under the module's own path, with no link that leads to it.
pub fn debug_tree_paths(module: &Path) -> Vec<PathBuf> {
    let plain = if module.extension().is_some_and(|last| last == "ko") {
        module.into()
    } else {
        module.with_extension("")
    };
    let paths = ["/usr/lib/debug", "/usr/lib/debug/usr"]
        .map(|tree| Path::new(tree).join(plain.strip_prefix("/").unwrap_or(&plain)));
    paths.into_iter().flat_map(|path| [path.with_added_extension("debug"), path]).collect()
}

/// A module may be compressed. It is then decompressed in memory.
pub fn read_file(path: &Path) -> elf::Result<Elf> {
    let file = open_regular(path)?;
    let compression = match path.extension().and_then(|extension| extension.to_str()) {
        Some("xz") => Compression::Xz,
        Some("gz") => Compression::Gzip,
        Some("zst") => Compression::Zstd,
        _ => return Elf::open(file),
    };
    let mut packed = Vec::new();
    file.take(MAX_PACKED_LEN).read_to_end(&mut packed)?;
    Elf::from_bytes(inflate(compression, &packed, None)?)
}
