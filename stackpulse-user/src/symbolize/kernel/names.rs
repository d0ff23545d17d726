//! Names for offsets in the kernel's images.

use std::sync::{Arc, Weak};

use rustc_hash::{FxHashMap, FxHashSet};

use super::image::KernelImage;
use super::kallsyms::{HIDDEN_CURE, Kallsyms};
use super::module_file::ModuleFile;
use super::modules::LoadedModule;
use super::naming::{CoreDwarf, combine};
use super::recorded::RecordedKernel;
use super::recorded_names::RecordedNames;
use super::running::RunningKernel;
use super::{depmod, kaslr, vmlinux};
use crate::elf::Elf;
use crate::model::Batch;
use crate::symbolize::debug_files::DebugFiles;
use crate::symbolize::query::Query;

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
    recorded: Option<RecordedNames>,
    /// Set when an image is first named, if a debug file from elsewhere could add something.
    pub wants_debug_file: bool,
}

struct Core {
    /// The symbols of the kernel's build, if it hides its own.
    system_map: Option<Kallsyms>,
    dwarf: Option<CoreDwarf>,
}

impl KernelNames {
    pub fn new(debug_files: Arc<DebugFiles>, lines: bool) -> Self {
        let (core, listed, index, modules, warned, recorded) = Default::default();
        Self {
            debug_files,
            lines,
            core,
            listed,
            index,
            modules,
            warned,
            recorded,
            wants_debug_file: false,
        }
    }

    /// Adds namings and notes to `out`.
    pub fn name(&mut self, image: &KernelImage, queries: &[Query], out: &mut Batch) {
        match image {
            KernelImage::Core(kernel) => self.name_in_core(kernel, queries, out),
            KernelImage::Module(module) => self.name_in_module(module, queries, out),
            KernelImage::RecordedCore(kernel) => {
                let names = self.recorded(kernel, &mut out.notes);
                names.name_in_core(queries, out);
                self.wants_debug_file = std::mem::take(&mut names.wants_vmlinux);
            }
            KernelImage::RecordedModule(kernel, module) => {
                self.recorded(kernel, &mut out.notes).name_in_module(module, queries, out);
            }
        }
    }

    fn recorded(&mut self, kernel: &RecordedKernel, notes: &mut Vec<String>) -> &mut RecordedNames {
        self.recorded.get_or_insert_with(|| {
            RecordedNames::open(kernel, &self.debug_files, self.lines, notes)
        })
    }

    fn name_in_core(&mut self, kernel: &RunningKernel, queries: &[Query], out: &mut Batch) {
        let Some(text) = kernel.text() else { return };
        let Core { system_map, dwarf } = self.core.get_or_insert_with(|| {
            let (vmlinux, notes) = (vmlinux::find(&self.debug_files), &mut out.notes);
            self.wants_debug_file = vmlinux.is_none() && (self.lines || text.is_hidden);
            Core {
                system_map: text.is_hidden.then(|| system_map(vmlinux.as_deref(), notes)),
                dwarf: vmlinux
                    .filter(|_| self.lines)
                    .and_then(|elf| CoreDwarf::open(&elf, "_stext", notes)),
            }
        });
        let function = |query: &Query| {
            let address = text.range.start + query.instruction().0;
            match system_map {
                Some(symbols) => symbols.find(address, None),
                None => kernel.function(address),
            }
        };
        let functions = queries.iter().map(function).collect();
        combine(queries, functions, dwarf.as_mut().map(|dwarf| dwarf.scopes(queries)), out);
    }

    fn name_in_module(&mut self, module: &Arc<LoadedModule>, queries: &[Query], out: &mut Batch) {
        self.modules.retain(|_, (module, _)| module.strong_count() > 0);
        let (_, file) = self.modules.entry(Arc::as_ptr(module) as usize).or_insert_with(|| {
            let index =
                self.index.get_or_insert_with(|| depmod::Index::of_kernel(&vmlinux::release()));
            let path = index.path(&module.name, &mut out.notes);
            let mut notes = Vec::new();
            let file = ModuleFile::open(module, path, &self.debug_files, self.lines, &mut notes);
            self.wants_debug_file = self.lines && !file.as_ref().is_some_and(ModuleFile::has_dwarf);
            if !notes.is_empty() && self.warned.insert(module.name.clone()) {
                out.notes.append(&mut notes);
            }
            (Arc::downgrade(module), file)
        });
        let addresses: Vec<_> =
            queries.iter().map(|query| module.address_of(query.instruction().0)).collect();
        let (mut functions, scopes) = match file {
            Some(file) => file.look_up(module, &addresses),
            None => (vec![None; queries.len()], None),
        };
        if functions.contains(&None) && self.listed.read_at_ns < module.seen_at_ns {
            self.listed = Kallsyms::of_running_kernel().unwrap_or(std::mem::take(&mut self.listed));
        }
        for (function, address) in functions.iter_mut().zip(addresses) {
            *function = function.take().or_else(|| self.listed.find(address, Some(&module.name)));
        }
        combine(queries, functions, scopes, out);
    }
}

fn system_map(vmlinux: Option<&Elf>, notes: &mut Vec<String>) -> Kallsyms {
    let (symbols, source) = kaslr::moved_symbols(vmlinux).unzip();
    let effect = source.map_or("kernel frames show as offsets".into(), |source| {
        format!("core kernel names come from {source}")
    });
    notes.push(format!("/proc/kallsyms hides its addresses, so {effect}; {HIDDEN_CURE}"));
    symbols.unwrap_or_default()
}
