//! Mapped files. Each is opened and parsed once, for all processes.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::host::{Host, LastRoot, Sighting};
use super::rule_cache::RuleCache;
use crate::elf::{self, Elf};
use crate::model::{ElfAddress, FileId, LoadBias};
use crate::process::Class;
use crate::symbolize::CodeFile;
use crate::unwind::Table;

/// A file that nothing maps is kept for the next process, but not for ever: our descriptor keeps its
/// blocks, and its mount, in use.
const IDLE_NS: u64 = 60_000_000_000;
const MAX_IDLE: usize = 256;

pub struct Module {
    pub file: Arc<CodeFile>,
    /// `None` if it cannot be unwound.
    pub table: Option<Table>,
    /// Why it has no table, until the user is told.
    pub problem: Cell<Option<String>>,
    pub known: RefCell<RuleCache>,
    last_mapped_ns: Cell<u64>,
}

/// What a mapping holds.
#[derive(Clone)]
pub enum Content {
    /// If the file is unreadable, `bias` gives its file offsets in place of ELF addresses.
    File {
        module: Rc<Module>,
        bias: LoadBias,
    },
    Jit,
    NoCode,
}

impl PartialEq for Content {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File { module, bias }, Self::File { module: other, bias: others }) => {
                Rc::ptr_eq(module, other) && bias == others
            }
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}

#[derive(Default)]
pub struct Modules {
    by_id: FxHashMap<FileId, Rc<Module>>,
}

impl Modules {
    pub fn content(
        &mut self,
        host: &mut impl Host,
        sighting: Sighting<'_>,
        root: &mut LastRoot,
    ) -> Content {
        let region = sighting.region;
        let module = match Class::of(region) {
            Class::Jit => return Content::Jit,
            Class::JitDump | Class::Special => return Content::NoCode,
            Class::Vdso => {
                let id = FileId { inode: u64::from(region.is_below_4_gib()), ..FileId::default() };
                self.get_or_parse(id, sighting, None, || Elf::from_bytes(host.vdso(sighting)?))
            }
            Class::File => self.file(host, sighting, root),
        };
        let found = module.and_then(|module| {
            let bias = module
                .file
                .elf
                .as_ref()
                .and_then(|elf| elf.bias(region.start, region.offset, region.size()));
            module.last_mapped_ns.set(sighting.time_ns);
            Ok(Content::File { bias: bias.ok_or(elf::Error::Corrupt("list of segments"))?, module })
        });
        found.unwrap_or_else(|error| match error {
            // Some runtimes map their code twice from a memfd, to write it and to run it.
            elf::Error::NotElf => Content::Jit,
            error => {
                let file =
                    CodeFile { elf: None, path: region.path.clone(), build_id: None, root: None };
                let module = Rc::new(Module::new(file, None, error.to_string()));
                Content::File {
                    module,
                    bias: LoadBias::between(ElfAddress(region.offset.0), region.start),
                }
            }
        })
    }

    fn file(
        &mut self,
        host: &mut impl Host,
        sighting: Sighting<'_>,
        root: &mut LastRoot,
    ) -> elf::Result<Rc<Module>> {
        // While we hold a file open, no other gets its inode number.
        if let Some(module) = self.get(&FileId { generation: 0, ..sighting.region.file.clone() }) {
            return Ok(module);
        }
        let (file, id) = host.open(sighting, root)?;
        self.get_or_parse(id, sighting, root.clone(), || Elf::open(file))
    }

    fn get(&self, id: &FileId) -> Option<Rc<Module>> {
        self.by_id
            .get(id)
            .filter(|module| module.file.elf.as_ref().is_some_and(|elf| !elf.has_changed()))
            .cloned()
    }

    fn get_or_parse(
        &mut self,
        id: FileId,
        sighting: Sighting<'_>,
        root: LastRoot,
        parse: impl FnOnce() -> elf::Result<Elf>,
    ) -> elf::Result<Rc<Module>> {
        if let Some(module) = self.get(&id) {
            return Ok(module);
        }
        let elf = Arc::new(parse()?);
        let (path, build_id) = (sighting.region.path.clone(), elf.build_id.clone());
        let file = CodeFile { elf: Some(elf.clone()), path, build_id, root };
        let module =
            Rc::new(Module::new(file, Table::new(elf), "it is for another architecture".into()));
        self.by_id.insert(id, module.clone());
        Ok(module)
    }

    /// Closes the files that nothing has mapped for a while. A deleted one has no next process to
    /// wait for.
    pub fn sweep(&mut self, now_ns: u64) {
        let is_idle = |module: &Rc<Module>| Rc::strong_count(module) == 1;
        self.by_id.retain(|_, module| {
            !(is_idle(module) && module.file.elf.as_ref().is_some_and(|elf| elf.is_deleted()))
        });
        let mut times: Vec<u64> = self
            .by_id
            .values()
            .filter(|module| is_idle(module))
            .map(|module| module.last_mapped_ns.get())
            .collect();
        times.sort_unstable_by(|one, other| other.cmp(one));
        let limit = now_ns.saturating_sub(IDLE_NS).max(times.get(MAX_IDLE).copied().unwrap_or(0));
        self.by_id.retain(|_, module| !is_idle(module) || module.last_mapped_ns.get() > limit);
    }
}

impl Module {
    fn new(file: CodeFile, table: Option<Table>, problem: String) -> Self {
        let problem = Cell::new(table.is_none().then_some(problem));
        Self {
            file: Arc::new(file),
            table,
            problem,
            known: RefCell::default(),
            last_mapped_ns: Cell::new(0),
        }
    }
}
