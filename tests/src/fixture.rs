//! Programs for the tests to profile. Each is built once, beside the program under test.
//!
//! A fixture is a folder with a `build.sh`, or one C file. Guests have no compiler: they get what
//! [`build_all`] made.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::process::build_folder;
use crate::{in_guest, succeed};

const SOURCES: &str = env!("CARGO_MANIFEST_DIR");
/// What is copied beside every fixture.
const SHARED: [&str; 4] = ["burn.h", "chain.c", "variant.h", "variants.sh"];

/// The built folder of `tests/cases/NAME`, `tests/workloads/NAME` or `tests/workloads/NAME.c`.
/// Its program is called `run`, unless a `build.sh` has it otherwise.
pub fn built(name: &str) -> PathBuf {
    let folder = build_folder().join("fixtures");
    if !in_guest() {
        build(name, &folder, &|_| {});
    }
    folder.join(name)
}

/// The names of all fixtures.
pub fn names() -> Vec<String> {
    let entries =
        ["cases", "workloads"].into_iter().flat_map(|it| list(&Path::new(SOURCES).join(it)));
    let is_program = |path: &Path| {
        path.extension().is_some_and(|it| it == "c") && !SHARED.iter().any(|it| path.ends_with(it))
    };
    let fixtures = entries.filter(|path| path.is_dir() || is_program(path));
    fixtures.filter_map(|path| Some(path.file_stem()?.to_str()?.to_owned())).collect()
}

/// Builds every fixture for this host, and returns the folder that holds them.
pub fn build_all() -> PathBuf {
    names().iter().for_each(|name| drop(built(name)));
    build_folder().join("fixtures")
}

/// Builds a fixture into `folder`, unless that is up to date. `adjust` can point to other tools.
pub fn build(name: &str, folder: &Path, adjust: &dyn Fn(&mut Command)) {
    let places =
        [format!("cases/{name}"), format!("workloads/{name}"), format!("workloads/{name}.c")];
    let source = places.iter().map(|it| Path::new(SOURCES).join(it)).find(|it| it.exists());
    let source = source.unwrap_or_else(|| panic!("there is no fixture {name}"));
    let mut files = if source.is_dir() { list(&source) } else { vec![source.clone()] };
    files.extend(SHARED.map(|name| Path::new(SOURCES).join("cases").join(name)));
    let mut hasher = DefaultHasher::new();
    files.iter().for_each(|file| fs::read(file).expect("a source file").hash(&mut hasher));
    let version = hasher.finish().to_string();

    let (out, stamp) = (folder.join(name), folder.join(format!(".{name}")));
    let is_current = || fs::read_to_string(&stamp).is_ok_and(|found| found == version);
    // A user who may not write here can still use what is built.
    if is_current() {
        return;
    }
    fs::create_dir_all(folder).expect("a folder for fixtures");
    let lock = File::options().append(true).create(true).open(&stamp).expect("a stamp");
    lock.lock().expect("a lock");
    if is_current() {
        return;
    }
    let _ = fs::remove_dir_all(&out);
    fs::create_dir(&out).expect("a folder for the fixture");
    succeed(Command::new("cp").args(files).arg(&out));
    let plain = format!("gcc -O2 -g -fomit-frame-pointer -pthread {name}.c -o run");
    let mut bash = Command::new("bash");
    bash.args(["-c", if source.is_dir() { "bash build.sh" } else { &plain }]).current_dir(&out);
    adjust(bash.env("GOCACHE", folder.with_file_name("go-cache")));
    succeed(&mut bash);
    fs::write(&stamp, &version).expect("a stamp");
}

fn list(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).expect("a folder of sources").flatten();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}
