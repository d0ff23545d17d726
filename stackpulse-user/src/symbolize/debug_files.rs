//! Finds the files that hold a program's debug information. Each is checked to be the right one.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::caches::debuginfod_cache;
use super::code_file::CodeFile;
use crate::elf::{Elf, number};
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

pub fn has_dwarf(elf: &Elf) -> bool {
    elf.section(".debug_info").is_some()
}

impl DebugFiles {
    pub fn new(symbol_dirs: &[PathBuf]) -> Self {
        Self { symbol_dirs: symbol_dirs.into(), index: OnceLock::new() }
    }

    /// The separate debug file of `file`: one with DWARF if possible, or else one with symbols.
    pub fn find(&self, file: &CodeFile) -> Option<Found> {
        let by_id = file.build_id.iter().flat_map(|id| self.with_build_id(file, id));
        let mut with_symbols = None;
        for found in by_id.chain(self.by_link(file)) {
            if has_dwarf(&found.elf) {
                return Some(found);
            }
            with_symbols = with_symbols.or(found.elf.section(".symtab").is_some().then_some(found));
        }
        with_symbols
    }

    /// The files with that build ID, wherever such files are kept.
    pub fn with_build_id<'a>(
        &'a self,
        near: &'a CodeFile,
        id: &'a BuildId,
    ) -> impl Iterator<Item = Found> + 'a {
        let hex = id.to_string();
        let (head, tail) = hex.split_at(hex.len().min(2));
        let trees = [Path::new(DEBUG_TREE)]
            .into_iter()
            .chain(self.symbol_dirs.iter().map(PathBuf::as_path));
        let linked = trees.map(|tree| tree.join(format!(".build-id/{head}/{tail}.debug")));
        let paths: Vec<PathBuf> = linked.chain(debuginfod_cache(id)).collect();
        let indexed =
            std::iter::once_with(|| self.index().get(id).cloned().unwrap_or_default()).flatten();
        open_each(near, paths.into_iter().chain(indexed))
            .filter(|found| found.elf.build_id.as_ref() == Some(id))
    }

    fn by_link<'a>(&'a self, file: &'a CodeFile) -> impl Iterator<Item = Found> + 'a {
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
        open_each(file, paths).filter(move |found| match (&file.build_id, &found.elf.build_id) {
            (Some(ours), Some(theirs)) => ours == theirs,
            _ => found.elf.crc32().is_ok_and(|crc| Some(crc.into()) == checksum),
        })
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
    paths.into_iter().flat_map(|path| {
        let files = near
            .root
            .as_ref()
            .map(|root| root.open(&path))
            .into_iter()
            .chain([open_regular(&path)]);
        files.filter_map(move |file| {
            Some(Found { elf: Arc::new(Elf::open(file.ok()?).ok()?), path: path.clone() })
        })
    })
}
