//! Names for the running kernel and its modules.

mod depmod;
mod kallsyms;
mod kaslr;
mod module_file;
mod modules;
mod recorded;
mod vmlinux;

use std::path::Path;
use std::sync::{Arc, Weak};

use rustc_hash::{FxHashMap, FxHashSet};

pub use kallsyms::are_addresses_visible;
pub use modules::{LoadedModule, Modules};
pub use recorded::{KernelFile, RecordedKernel, RecordedNames};
pub use vmlinux::{build_id, find as find_vmlinux};

use super::dwarf::{Dwarf, Scope};
use super::file::offset;
use super::{DebugFiles, Query};
use crate::elf::Elf;
use crate::model::{Batch, ElfAddress, Naming, Symbol};
use crate::sys::ksym::Resolver;
use kallsyms::Kallsyms;
use module_file::ModuleFile;

/// Everything here is read when the first frame needs it, and lives no longer than the recording.
pub struct KernelNames {
    debug_files: Arc<DebugFiles>,
    lines: bool,
    core: Option<Core>,
    /// For the modules that have no file.
    listed: Kallsyms,
    index: Option<depmod::Index>,
    modules: FxHashMap<usize, (Weak<LoadedModule>, Option<ModuleFile>)>,
    /// The modules whose files we have warned about. One may be loaded again and again.
    warned: FxHashSet<String>,
}

struct Core {
    /// If the kernel hides its addresses, it is not asked for names. These stand in.
    moved: Option<Kallsyms>,
    /// vmlinux's DWARF, and how far the kernel has moved from its addresses.
    dwarf: Option<(Dwarf, u64)>,
}

/// A function's name and address, from a symbol table.
type Function = (String, u64);

impl KernelNames {
    pub fn new(debug_files: Arc<DebugFiles>, lines: bool) -> Self {
        let (listed, modules, warned) = Default::default();
        Self { debug_files, lines, core: None, listed, index: None, modules, warned }
    }

    fn core(&mut self, notes: &mut Vec<String>) -> &mut Core {
        self.core.get_or_insert_with(|| {
            let (vmlinux, visible_text) =
                (vmlinux::find(&self.debug_files), kallsyms::running_text());
            let moved = visible_text.is_none().then(|| moved_symbols(vmlinux.as_deref(), notes));
            let dwarf = vmlinux.filter(|_| self.lines).and_then(|elf| {
                let text = visible_text.or_else(|| moved.as_ref()?.text())?;
                let shift = text.wrapping_sub(elf.addresses_of(["_stext"])[0]?.0);
                let tell = |error: &_| notes.push(format!("vmlinux gives no lines: {error}"));
                Some((Dwarf::open(&elf, None).inspect_err(tell).ok()?, shift))
            });
            Core { moved, dwarf }
        })
    }

    pub fn name_core(&mut self, resolver: Option<&Resolver>, queries: &[Query], out: &mut Batch) {
        let Core { moved, dwarf } = self.core(&mut out.notes);
        let function = |query: &Query| match moved {
            Some(symbols) => symbols.find(query.instruction().0, None),
            None => resolver?.function(query.instruction().0),
        };
        let functions = queries.iter().map(function).collect();
        let scopes = dwarf.as_mut().map(|(dwarf, shift)| {
            scopes(dwarf, queries.iter().map(|query| query.instruction().0.wrapping_sub(*shift)))
        });
        combine(queries, functions, scopes, out);
    }

    pub fn name_in_module(
        &mut self,
        module: &Arc<LoadedModule>,
        queries: &[Query],
        out: &mut Batch,
    ) {
        self.modules.retain(|_, (module, _)| module.strong_count() > 0);
        let (_, file) = self.modules.entry(Arc::as_ptr(module) as usize).or_insert_with(|| {
            let index = self.index.get_or_insert_with(depmod::Index::of_running_kernel);
            let path = index.path(&module.name, &mut out.notes);
            let mut notes = Vec::new();
            let file = ModuleFile::open(module, path, &self.debug_files, self.lines, &mut notes);
            if !notes.is_empty() && self.warned.insert(module.name.clone()) {
                out.notes.append(&mut notes);
            }
            (Arc::downgrade(module), file)
        });
        let (mut functions, scopes) = match file {
            Some(file) => file.look_up(module, queries),
            None => (vec![None; queries.len()], None),
        };
        if functions.contains(&None) {
            if self.listed.read_at_ns < module.seen_at_ns {
                self.listed =
                    Kallsyms::of_running_kernel().unwrap_or(std::mem::take(&mut self.listed));
            }
            for (function, query) in
                functions.iter_mut().zip(queries).filter(|(function, _)| function.is_none())
            {
                *function = self.listed.find(query.instruction().0, Some(&module.name));
            }
        }
        combine(queries, functions, scopes, out);
    }
}

fn moved_symbols(vmlinux: Option<&Elf>, notes: &mut Vec<String>) -> Kallsyms {
    let (symbols, source) = kaslr::moved_symbols(vmlinux).unzip();
    let effect = source.map_or("kernel frames show as addresses".into(), |source| {
        format!("core kernel names come from {source}")
    });
    notes.push(format!(
        "/proc/kallsyms hides its addresses, so {effect}; \
         set kernel.kptr_restrict to 0 or 1, and run as root or with CAP_SYSLOG"
    ));
    symbols.unwrap_or_default()
}

fn scopes(dwarf: &mut Dwarf, addresses: impl Iterator<Item = u64>) -> Vec<Vec<Scope>> {
    dwarf.scopes(&addresses.collect::<Vec<u64>>(), &|_| Box::new(std::iter::empty()), Path::new(""))
}

/// DWARF's name comes first: the kernel's symbols are those of wrappers, copies and aliases.
fn combine(
    queries: &[Query],
    functions: Vec<Option<Function>>,
    scopes: Option<Vec<Vec<Scope>>>,
    out: &mut Batch,
) {
    let mut all_scopes = scopes.unwrap_or_default().into_iter();
    for (query, function) in queries.iter().zip(functions) {
        let Some((name, start)) = function else {
            all_scopes.next();
            continue;
        };
        let mut scopes = all_scopes.next().unwrap_or_default();
        // The padding before a function makes no calls. What looked like a return address is that
        // function's first instruction, at which an interrupt came.
        let (name, offset) = match name.strip_prefix("__pfx_") {
            Some(name) => {
                scopes.clear();
                (name, Some(0))
            }
            None => (&*name, offset(query, ElfAddress(start))),
        };
        if scopes.is_empty() {
            scopes.push(Scope::default());
        }
        scopes[0].name.get_or_insert_with(|| super::demangle::demangle(name).into());
        let symbols: Vec<Symbol> = scopes.into_iter().filter_map(Scope::into_symbol).collect();
        out.namings.push(Naming { frame: query.frame, offset, symbols });
    }
}

pub fn release() -> String {
    rustix::system::uname().release().to_string_lossy().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_that_was_interrupted_at_its_start_keeps_its_own_name() {
        let frame = crate::model::FrameId(0);
        let query = Query { frame, address: ElfAddress(0x110), is_return: true, function: None };
        let mut out = Batch::default();
        combine(&[query], vec![Some(("__pfx_vfs_read".into(), 0x100))], None, &mut out);
        let Naming { offset, symbols, .. } = &out.namings[0];
        assert_eq!((&*symbols[0].function, *offset), ("vfs_read", Some(0)));
    }
}
