//! Finds files before a target has mapped them, so that their probes miss no call.
//!
//! It looks where `execvp` and the dynamic linker would. A wrong guess does no harm: a probe in a file
//! that no target maps plants nothing, and the right file is found when it is mapped.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::file::{TargetFile, is_short_for};

const MAX_FILES: usize = 400;
/// Where dynamic linkers look by themselves, which is all that there is on a system without a cache.
const FOLDERS: [&str; 9] = [
    "/lib/x86_64-linux-gnu",
    "/usr/lib/x86_64-linux-gnu",
    "/lib/aarch64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
    "/lib64",
    "/usr/lib64",
    "/lib",
    "/usr/lib",
    "/usr/local/lib",
];

fn folders_in(variable: &str) -> Vec<PathBuf> {
    env::var_os(variable).map(|list| env::split_paths(&list).collect()).unwrap_or_default()
}

/// The paths in glibc's cache of libraries, which are among its texts in every format.
fn cached_libraries() -> Vec<PathBuf> {
    let cache = fs::read("/etc/ld.so.cache").unwrap_or_default();
    let paths = cache.split(|&byte| byte == 0).filter(|text| text.starts_with(b"/"));
    paths.map(|text| OsStr::from_bytes(text).into()).collect()
}

fn is_path(name: &Path) -> bool {
    name.as_os_str().as_bytes().contains(&b'/')
}

fn program(name: &Path) -> Option<TargetFile> {
    if is_path(name) {
        return TargetFile::at(name).ok();
    }
    folders_in("PATH").iter().find_map(|folder| TargetFile::at(&folder.join(name)).ok())
}

/// A command's program, the libraries that it needs, and those that are preloaded.
pub fn of_command(name: &Path) -> Vec<TargetFile> {
    let preloaded = env::var("LD_PRELOAD").unwrap_or_default();
    let preloaded =
        preloaded.split([':', ' ']).filter_map(|path| TargetFile::at(path.as_ref()).ok());
    with_libraries(program(name).into_iter().chain(preloaded).collect())
}

/// The files that the user can mean by `name`, and then the libraries that those need.
pub fn named(name: &Path) -> Vec<TargetFile> {
    let mut files: Vec<_> = TargetFile::at(name).into_iter().collect();
    if !is_path(name) {
        let listed =
            folders_in("LD_LIBRARY_PATH").into_iter().chain([".".into()]).flat_map(fs::read_dir);
        let libraries =
            listed.flatten().flatten().map(|entry| entry.path()).chain(cached_libraries());
        let libraries = libraries.filter(|path| is_short_for(name, path));
        files.extend(program(name).into_iter().chain(libraries.flat_map(|it| TargetFile::at(&it))));
    }
    let is_64_bit = |file: &TargetFile| file.elf.abi.is_some_and(|abi| abi.word() == 8);
    files.retain(|file| is_path(name) || is_64_bit(file));
    files.iter_mut().for_each(|file| file.names.push(name.into()));
    with_libraries(files)
}

fn with_libraries(mut files: Vec<TargetFile>) -> Vec<TargetFile> {
    let (cached, mut sought, mut next) = (cached_libraries(), Vec::new(), 0);
    let mut folders = folders_in("LD_LIBRARY_PATH");
    while let Some(user) = files.get(next).filter(|_| files.len() < MAX_FILES) {
        let (elf, origin) =
            (user.elf.clone(), user.path.parent().unwrap_or(&user.path).to_string_lossy());
        for list in elf.library_paths() {
            folders.extend(env::split_paths(
                &list.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin),
            ));
        }
        for name in elf.needed_libraries().into_iter().take(MAX_FILES) {
            if sought.contains(&name) {
                continue;
            }
            let own = folders.iter().map(|folder| folder.join(&name));
            let cached = cached.iter().filter(|path| path.ends_with(&name)).cloned();
            let usual = FOLDERS.map(|folder| Path::new(folder).join(&name));
            let paths = is_path(name.as_ref())
                .then(|| name.clone().into())
                .into_iter()
                .chain(own)
                .chain(cached);
            let mut found = paths.chain(usual).flat_map(|path| TargetFile::at(&path));
            files.extend(found.find(|file| file.elf.abi == elf.abi));
            sought.push(name);
        }
        next += 1;
    }
    files
}
