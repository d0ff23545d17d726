//! Opens and parses mapped files. It only runs on workers.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use rustc_hash::FxHashMap;

use super::host::{LastRoot, MappedRegion, System};
use crate::elf::{self, Elf, Member};
use crate::model::{FileId, Region};
use crate::process::Class;
use crate::runtime::interface::{FileFacts, Runtime};
use crate::symbolize::CodeFile;
use crate::sys::sync::lock;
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

    /// If not, the region may be in an archive that follows the file's own contents.
    pub fn holds(&self, region: &Region) -> bool {
        let biases = |elf: &Arc<Elf>| elf.biases(region.start, region.offset, region.size()).next();
        self.file.elf.as_ref().and_then(biases).is_some()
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
        let parse = || Elf::open(file.try_clone()?);
        let whole = self.parse_once(id.clone(), region, root.clone(), parse);
        let is_found = whole.as_ref().is_ok_and(|(_, loaded)| loaded.holds(region));
        let Some(member) = (!is_found).then(|| Member::at(&file, region.offset)).flatten() else {
            return whole;
        };
        // No expected id has a generation, so the member is never taken for its archive.
        let id = FileId { generation: member.bytes.start, ..id };
        let region = Region { path: member.path_in(&region.path), ..region.clone() };
        self.parse_once(id, &region, root.clone(), || Elf::open_member(file, &member))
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
        let table = Table::new(elf).map(|table| table.of_file(&file.path));
        let new = Arc::new(LoadedFile { file, table, facts });

        let mut loaded = self.lock();
        if loaded.len() == loaded.capacity() {
            loaded.retain(|_, file| file.strong_count() > 0);
        }
        loaded.insert(id.clone(), Arc::downgrade(&new));
        Ok((id, new))
    }

    fn lock(&self) -> MutexGuard<'_, FxHashMap<FileId, Weak<LoadedFile>>> {
        lock(&self.loaded)
    }
}
