//! Names the futexes that are in a file's variables.

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use crate::elf::{self, Elf};
use crate::model::{ElfAddress, RuntimeAddress};
use crate::pipeline::module::Content;
use crate::pipeline::program::Process;
use crate::symbolize::{CodeFile, DebugFiles, demangle};
use crate::sys::worker::{Caller, Calls, Pending};

/// Beyond this many we start afresh.
const MAX_NAMES: usize = 1 << 14;
/// The tables of this many files are kept, each with its file open.
const MAX_TABLES: usize = 8;

/// A file, or its debug file, with the variables of that.
type Table = OnceLock<(Arc<Elf>, elf::Variables)>;
/// By the file's path and inode.
type FileKey = (Arc<std::path::Path>, u64);

pub struct Variables {
    debug_files: Arc<DebugFiles>,
    names: FxHashMap<(FileKey, ElfAddress), Arc<str>>,
    tables: FxHashMap<FileKey, Arc<Table>>,
    lookups: Calls<(FileKey, ElfAddress), Option<String>>,
}

impl Variables {
    pub fn new(caller: &Caller, debug_files: Arc<DebugFiles>) -> Self {
        let (names, tables) = Default::default();
        Self { debug_files, names, tables, lookups: Calls::new(caller.clone()) }
    }

    /// `name`, `name+0xOFFSET`, or without a symbol `file+0xADDRESS`. `None` on a heap or a stack.
    pub fn name(&mut self, process: &Process, futex: u64) -> Result<Option<Arc<str>>, Pending> {
        let found = process.mappings.contents().find_map(|content| {
            let Content::File { module, bias } = content else { return None };
            let (elf, address) =
                (module.loaded.file.elf.as_ref()?, bias.to_elf(RuntimeAddress(futex)));
            let mut data = elf.loads().filter(|it| it.is_writable);
            data.any(|it| address - it.address < it.memory_size).then_some((module, elf, address))
        });
        let Some((module, elf, address)) = found else { return Ok(None) };
        let (file, region) = (module.loaded.file.clone(), &module.region);
        let key = ((region.path.as_path().into(), region.file.inode), address);
        if let Some(name) = self.names.get(&key) {
            return Ok(Some(name.clone()));
        }
        if self.names.len() == MAX_NAMES {
            self.names.clear();
        }
        if self.tables.len() == MAX_TABLES && !self.tables.contains_key(&key.0) {
            self.tables.clear();
        }
        let (table, debug_files) =
            (self.tables.entry(key.0.clone()).or_default().clone(), self.debug_files.clone());
        let look_up = move || look_up(&file, &table, &debug_files, address);
        let name = self.lookups.get(key.clone(), elf.lane(), look_up);
        let name = name.or_else(|unready| unready.give_up().map(|()| None))?.unwrap_or_else(|| {
            format!("{}+{:#x}", region.path.file_name().unwrap_or_default().display(), address.0)
        });
        Ok(Some(self.names.entry(key).or_insert(name.into()).clone()))
    }

    /// Forgets the abandoned calls.
    pub fn sweep(&mut self) {
        self.lookups.sweep();
    }
}

fn look_up(
    file: &CodeFile,
    table: &Table,
    debug_files: &DebugFiles,
    address: ElfAddress,
) -> Option<String> {
    let own = file.elf.clone()?;
    let (elf, variables) = table.get_or_init(|| {
        let debug = own.section(".symtab").is_none().then(|| debug_files.find(file)).flatten();
        let elf = debug.map_or(own, |it| it.elf);
        let variables = elf::Variables::read(&elf);
        (elf, variables)
    });
    let (name, offset) = variables.at(elf, address)?;
    let name = demangle(&name);
    Some(if offset == 0 { name } else { format!("{name}+{offset:#x}") })
}
