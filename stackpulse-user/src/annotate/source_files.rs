//! Which files a listing may show. The paths come from a spool, and so from whoever wrote that or
//! the program in it, while the listing may end up in a bug report or a build's log.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::sys::root::Root;

/// Where packages keep their headers and interpreted code.
const INSTALLED: [&str; 6] =
    ["/usr/include", "/usr/lib", "/usr/lib64", "/usr/src", "/usr/local/include", "/usr/local/lib"];
/// In lower case. A script counts by its `#!`, and a C++ header by the folder `include`.
const EXTENSIONS: &str = "ada adb ads asm c c++ cc cjs cl clj cob cp cpp cppm cr cs cts cu cuh cxx d \
    dart def di erl ex exs f f03 f08 f77 f90 f95 for fs ftn go groovy h h++ hh hpp hs hxx inc inl \
    ipp ispc ixx java jl js jsx kt kts l ll lpp lua m mjs ml mli mll mly mm mts nim odin pas php pl \
    pm pp pxd pxi py pyw pyx r rb rl rs s scala sv swift sx tcc tpp ts tsx txx v vala y ypp yy zig";

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("not found here; see --source-dir")]
    Missing,
    #[error("cannot be read: {0}")]
    Unreadable(#[from] io::Error),
    #[error("outside the current folder or hidden, so not read; name its folder with --source-dir")]
    Outside,
    #[error("no source file by its name, so not read")]
    NoSource,
}

/// Tries ever shorter tails of `path` in each of the `folders`.
pub fn find_in(folders: &[PathBuf], path: &Path) -> Option<File> {
    let parts: Vec<_> = path.iter().filter(|&part| part != "/").collect();
    let mut tails = (0..parts.len()).map(|skipped| parts[skipped..].iter().collect::<PathBuf>());
    tails.find_map(|tail| folders.iter().find_map(|it| open_below(it, &it.join(&tail)).ok()))
}

/// Opens `path` itself, if it is below one of `folders`, the current folder or those of packages.
pub fn open(folders: &[PathBuf], path: &Path) -> Result<File, Refusal> {
    // Services and containers start in the root folder, without anybody's choosing it.
    let current = std::env::current_dir().ok().filter(|it| it.parent().is_some());
    let all = folders.iter().chain(&current).map(PathBuf::as_path).chain(INSTALLED.map(Path::new));
    let mut attempts = all.map(|folder| open_below(folder, path));
    attempts.find(|it| !matches!(it, Err(Refusal::Outside))).unwrap_or(Err(Refusal::Outside))
}

pub fn open_below(folder: &Path, path: &Path) -> Result<File, Refusal> {
    let real = path.canonicalize().map_err(|_| Refusal::Missing)?;
    let inner = folder.canonicalize().ok().and_then(|folder| real.strip_prefix(folder).ok());
    let is_hidden = |part: &OsStr| part.as_encoded_bytes().starts_with(b".");
    let inner = inner.filter(|it| !it.iter().any(is_hidden)).ok_or(Refusal::Outside)?;
    // This also holds if a link is put in the path just now.
    let file = Root::at(folder)?.open(inner)?;
    if file.metadata()?.len() == 0 {
        return Err(Refusal::Missing);
    }
    if is_source(&real, &file) { Ok(file) } else { Err(Refusal::NoSource) }
}

fn is_source(path: &Path, file: &File) -> bool {
    let mut head = [0; 2];
    match path.extension() {
        Some(own) => EXTENSIONS.split_whitespace().any(|it| own.eq_ignore_ascii_case(it)),
        None if path.iter().any(|part| part == "include") => true,
        None => file.read_exact_at(&mut head, 0).is_ok() && head == *b"#!",
    }
}
