//! Opens and parses mapped files. It only runs on workers.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use rustc_hash::FxHashMap;

use super::host::{LastRoot, MappedRegion, System};
use crate::elf::{self, Elf};
use crate::model::{FileId, Region};
use crate::process::Class;
use crate::runtime::interface::{FileFacts, Runtime};
use crate::symbolize::CodeFile;
use crate::unwind::Table;

/// What is read of a file when it is first mapped.
pub struct LoadedFile {
    pub file: Arc<CodeFile>,
    /// `None` if it cannot be unwound.
    pub table: Option<Table>,
    pub facts: FileFacts,
}

impl LoadedFile {
    /// A file of which only the path is known.
    pub fn unread(region: &Region) -> Self {
        let file = CodeFile { elf: None, path: region.path.clone(), build_id: None, root: None };
        Self { file: Arc::new(file), table: None, facts: FileFacts::default() }
    }

    pub fn is_unchanged(&self) -> bool {
        self.file.elf.as_ref().is_some_and(|elf| !elf.has_changed())
    }
}

/// What a region's file is known by before it is opened. While we hold a file open, no other gets
/// its inode number.
pub fn expected_id(region: &Region) -> FileId {
    match Class::of(region) {
        Class::Vdso => FileId { inode: u64::from(region.is_below_4_gib()), ..FileId::default() },
        _ => FileId { generation: 0, ..region.file.clone() },
    }
}

pub struct Loader {
    system: Arc<dyn System>,
    runtimes: &'static [Runtime],
    /// On overlayfs and btrfs a file's id is not the expected one, so only opening it shows that we
    /// have it already.
    loaded: Mutex<FxHashMap<FileId, Weak<LoadedFile>>>,
}

impl Loader {
    pub fn new(system: Arc<dyn System>, runtimes: &'static [Runtime]) -> Self {
        Self { system, runtimes, loaded: Mutex::default() }
    }

    pub fn load(
        &self,
        mapped: MappedRegion<'_>,
        root: &mut LastRoot,
    ) -> elf::Result<(FileId, Arc<LoadedFile>)> {
        let region = mapped.region;
        if Class::of(region) == Class::Vdso {
            let parse = || Elf::from_bytes(self.system.vdso(mapped)?);
            return self.parse_once(expected_id(region), region, None, parse);
        }
        let (file, id) = self.system.open(mapped, root)?;
        self.parse_once(id, region, root.clone(), || Elf::open(file))
    }

    fn parse_once(
        &self,
        id: FileId,
        region: &Region,
        root: LastRoot,
        parse: impl FnOnce() -> elf::Result<Elf>,
    ) -> elf::Result<(FileId, Arc<LoadedFile>)> {
        let known = self.lock().get(&id).and_then(Weak::upgrade);
        if let Some(known) = known.filter(|known| known.is_unchanged()) {
            return Ok((id, known));
        }
        let elf = Arc::new(parse()?);
        let (path, build_id) = (region.path.clone(), elf.build_id.clone());
        let file = Arc::new(CodeFile { elf: Some(elf.clone()), path, build_id, root });
        // The parsers of other crates run on hostile data. A panic costs one file its runtimes.
        let inspect = AssertUnwindSafe(|| crate::runtime::inspect(self.runtimes, &file));
        let facts = catch_unwind(inspect).unwrap_or_default();
        let new = Arc::new(LoadedFile { file, table: Table::new(elf), facts });

        let mut loaded = self.lock();
        if loaded.len() == loaded.capacity() {
            loaded.retain(|_, file| file.strong_count() > 0);
        }
        loaded.insert(id.clone(), Arc::downgrade(&new));
        Ok((id, new))
    }

    fn lock(&self) -> MutexGuard<'_, FxHashMap<FileId, Weak<LoadedFile>>> {
        self.loaded.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
