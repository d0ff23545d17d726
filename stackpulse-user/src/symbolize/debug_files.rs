//! Finds the files that hold a program's debug information. Each is checked to be the right one.
//!
//! The places are gdb's: <https://sourceware.org/gdb/current/onlinedocs/gdb.html/Separate-Debug-Files.html>.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::code_file::CodeFile;
use super::debuginfod::{Artifact, Cache};
use crate::elf::{self, Elf, number};
use crate::model::{BuildId, until_nul};
use crate::sys::root::open_regular;

const DEBUG_TREE: &str = "/usr/lib/debug";
/// Bounds the search of the symbol folders.
const MAX_ENTRIES: usize = 100_000;

#[derive(Default)]
pub struct DebugFiles {
    symbol_dirs: Vec<PathBuf>,
    /// All files in those folders that have a build ID.
    index: OnceLock<FxHashMap<BuildId, Vec<PathBuf>>>,
}

#[derive(Clone)]
pub struct Found {
    pub elf: Arc<Elf>,
    pub path: PathBuf,
}

/// A file that is there, and of no use.
struct Rejected {
    path: PathBuf,
    cause: String,
}

type Candidate = Result<Found, Rejected>;

impl Found {
    fn checked(self, is_same_build: impl Fn(&Elf) -> bool) -> Candidate {
        if is_same_build(&self.elf) {
            Ok(self)
        } else {
            Err(Rejected { path: self.path, cause: "it is of another build".into() })
        }
    }
}

pub fn has_dwarf(elf: &Elf) -> bool {
    elf.section(".debug_info").is_some()
}

impl DebugFiles {
    pub fn new(symbol_dirs: &[PathBuf]) -> Self {
        Self { symbol_dirs: symbol_dirs.into(), index: OnceLock::new() }
    }

    pub fn find(&self, file: &CodeFile) -> Option<Found> {
        self.search(file, &mut Vec::new())
    }

    /// The separate debug file of `file`: one with DWARF if possible, or else one with symbols. If
    /// there is none, `notes` gets the first that was in the right place and could not be used.
    pub fn search(&self, file: &CodeFile, notes: &mut Vec<String>) -> Option<Found> {
        let by_id = file.build_id.iter().flat_map(|id| self.by_build_id(file, id));
        let (mut with_symbols, mut rejected) = (None, None);
        for candidate in by_id.chain(self.by_link(file)) {
            match candidate {
                Ok(found) if has_dwarf(&found.elf) => return Some(found),
                Ok(found) if found.elf.section(".symtab").is_some() => {
                    with_symbols.get_or_insert(found);
                }
                // A link may have the program's own name.
                Err(unusable) if unusable.path != file.path => _ = rejected.get_or_insert(unusable),
                _ => {}
            }
        }
        if let (None, Some(Rejected { path, cause })) = (&with_symbols, rejected) {
            notes.push(format!(
                "{} is not used for {}: {cause}; install the debug file of this build",
                path.display(),
                file.path.display()
            ));
        }
        with_symbols
    }

    /// The files with that build ID, wherever such files are kept.
    pub fn with_build_id<'a>(
        &'a self,
        near: &'a CodeFile,
        id: &'a BuildId,
    ) -> impl Iterator<Item = Found> + 'a {
        self.by_build_id(near, id).flatten()
    }

    fn by_build_id<'a>(
        &'a self,
        near: &'a CodeFile,
        id: &'a BuildId,
    ) -> impl Iterator<Item = Candidate> + 'a {
        let hex = id.to_string();
        let (head, tail) = hex.split_at(hex.len().min(2));
        let trees = [Path::new(DEBUG_TREE)]
            .into_iter()
            .chain(self.symbol_dirs.iter().map(PathBuf::as_path));
        let linked = trees.map(|tree| tree.join(format!(".build-id/{head}/{tail}.debug")));
        let paths: Vec<PathBuf> =
            linked.chain([Cache::find().path(id, Artifact::DebugInfo)]).collect();
        let indexed =
            std::iter::once_with(|| self.index().get(id).cloned().unwrap_or_default()).flatten();
        candidates(near, paths.into_iter().chain(indexed))
            .map(move |found| found?.checked(|elf| elf.build_id.as_ref() == Some(id)))
    }

    fn by_link<'a>(&'a self, file: &'a CodeFile) -> impl Iterator<Item = Candidate> + 'a {
        let link = file
            .elf
            .as_ref()
            .and_then(|elf| elf.named_contents(".gnu_debuglink"))
            .unwrap_or_default();
        let name = until_nul(&link);
        let checksum = number(&link, (name.len() + 1).next_multiple_of(4), 4);
        let mut paths = Vec::new();
        if let (Some(name), Some(folder)) = (as_path(name).file_name(), file.path.parent()) {
            let mut folders = vec![folder.to_owned(), folder.join(".debug")];
            for tree in [Path::new(DEBUG_TREE)]
                .into_iter()
                .chain(self.symbol_dirs.iter().map(PathBuf::as_path))
            {
                // `/lib` is `/usr/lib` now, but the debug tree may have either.
                let nested =
                    ["/", "/usr"].into_iter().filter_map(|top| folder.strip_prefix(top).ok());
                folders.extend(nested.map(|folder| tree.join(folder)).chain([tree.to_owned()]));
            }
            paths.extend(folders.iter().map(|folder| folder.join(name)));
        }
        let is_same_build = move |elf: &Elf| match (&file.build_id, &elf.build_id) {
            (Some(ours), Some(theirs)) => ours == theirs,
            _ => elf.crc32().is_ok_and(|crc| Some(crc.into()) == checksum),
        };
        candidates(file, paths).map(move |found| found?.checked(is_same_build))
    }

    /// The file to which dwz moved what `debug` shares with others.
    pub fn supplement(&self, file: &CodeFile, debug: &Found) -> Option<Arc<Elf>> {
        let (path, id) = supplement_link(&debug.elf)?;
        // A relative path starts where the debug file really is, not at its link in `.build-id`.
        let folders =
            [Some(debug.path.clone()), debug.path.canonicalize().ok()].into_iter().flatten();
        let beside = folders.filter_map(|debug| Some(debug.parent()?.join(&path)));
        let mut found = open_each(file, beside.chain(self.elsewhere(file, &path)))
            .chain(self.with_build_id(file, &id));
        let own_id = |elf: &Elf| elf.build_id.clone().or_else(|| Some(supplement_link(elf)?.1));
        found
            .find(|found| own_id(&found.elf).as_ref() == Some(&id) && found.path != debug.path)
            .map(|found| found.elf)
    }

    /// Files that may be the `.dwo` or `.dwp` at `path`. The caller checks the unit's id.
    pub fn split<'a>(
        &'a self,
        file: &'a CodeFile,
        path: &Path,
    ) -> impl Iterator<Item = Arc<Elf>> + use<'a> {
        let paths: Vec<PathBuf> =
            [path.to_owned()].into_iter().chain(self.elsewhere(file, path)).collect();
        open_each(file, paths).map(|found| found.elf)
    }

    /// Where a file that was built at `path` may have been copied.
    fn elsewhere(&self, file: &CodeFile, path: &Path) -> Vec<PathBuf> {
        let folders =
            file.path.parent().into_iter().chain(self.symbol_dirs.iter().map(PathBuf::as_path));
        folders.filter_map(|folder| Some(folder.join(path.file_name()?))).collect()
    }

    fn index(&self) -> &FxHashMap<BuildId, Vec<PathBuf>> {
        self.index.get_or_init(|| {
            let mut index = FxHashMap::<BuildId, Vec<PathBuf>>::default();
            let (mut folders, mut room) = (self.symbol_dirs.clone(), MAX_ENTRIES);
            while let Some(folder) = folders.pop() {
                for entry in std::fs::read_dir(folder).into_iter().flatten().flatten().take(room) {
                    room -= 1;
                    if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                        folders.push(entry.path());
                    } else if let Some(id) = open_regular(entry.path())
                        .ok()
                        .and_then(|file| Elf::open(file).ok()?.build_id.clone())
                    {
                        index.entry(id).or_default().push(entry.path());
                    }
                }
            }
            index
        })
    }
}

/// The path and the id of a file's supplement, in GNU's form or DWARF 5's.
pub fn supplement_link(elf: &Elf) -> Option<(PathBuf, BuildId)> {
    let gnu = elf.named_contents(".gnu_debugaltlink").map(|link| (link, 0, 1));
    let (link, before, between) =
        gnu.or_else(|| Some((elf.named_contents(".debug_sup")?, 3, 2)))?;
    let path = until_nul(link.get(before..)?);
    let id = link.get(before + path.len() + between..).filter(|id| (2..=64).contains(&id.len()))?;
    Some((as_path(path).into(), BuildId(id.into())))
}

pub fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// The ELF files at `paths`, in the root of `near` and in ours.
pub fn open_each(
    near: &CodeFile,
    paths: impl IntoIterator<Item = PathBuf>,
) -> impl Iterator<Item = Found> {
    candidates(near, paths).flatten()
}

fn candidates(
    near: &CodeFile,
    paths: impl IntoIterator<Item = PathBuf>,
) -> impl Iterator<Item = Candidate> {
    paths.into_iter().flat_map(|path| {
        let in_root = near.root.as_ref().map(|root| root.open(&path));
        in_root.into_iter().chain([open_regular(&path)]).filter_map(move |file| {
            let is_absent = match &file {
                // An empty file in debuginfod's cache records that no server has it.
                Ok(file) => file.metadata().is_ok_and(|it| it.len() == 0),
                // A folder that we may not search is no sign of a file in it.
                Err(error) => error.kind() != ErrorKind::PermissionDenied || !path.exists(),
            };
            (!is_absent).then(|| match file.map_err(elf::Error::from).and_then(Elf::open) {
                Ok(elf) => Ok(Found { elf: Arc::new(elf), path: path.clone() }),
                Err(error) => Err(Rejected { path: path.clone(), cause: error.to_string() }),
            })
        })
    })
}
