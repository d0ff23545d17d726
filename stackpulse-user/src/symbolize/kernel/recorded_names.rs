//! Names for the kernel of a perf.data.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use super::kallsyms::{Kallsyms, fields};
use super::modules::Modules;
use super::naming::{CoreDwarf, combine};
use super::recorded::{KernelFile, RecordedCore, RecordedKernel, RecordedModule};
use super::vmlinux;
use crate::elf::{self, Elf};
use crate::model::{Batch, RuntimeAddress};
use crate::symbolize::caches::perf_cache;
use crate::symbolize::debug_files::DebugFiles;
use crate::symbolize::query::Query;
use crate::sys::root::open_regular;

const MAX_LIST: u64 = 256 << 20;

/// A list of symbols, which may be of another boot than the recording.
struct List {
    symbols: Kallsyms,
    /// Where it has the core's start.
    start: RuntimeAddress,
    /// The core is where it was in the recording.
    is_same_place: bool,
    /// The core is as long as it was in the recording.
    is_same_len: bool,
}

impl List {
    fn read(path: &Path, core: &RecordedCore) -> Result<Self, String> {
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| file.take(MAX_LIST).read_to_end(&mut bytes));
        read.map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        Self::parse(&bytes, core).ok_or_else(|| has_no_addresses(path))
    }

    fn of_vmlinux(elf: &Elf, core: &RecordedCore) -> Option<Self> {
        Self::parse(vmlinux::system_map(elf, |name| name.starts_with('_')).as_bytes(), core)
    }

    fn parse(bytes: &[u8], core: &RecordedCore) -> Option<Self> {
        // The version of perf decides at which of the last two its mapping ends.
        let (names, mut found) = ([&*core.start_symbol, "_etext", "_edata"], [None; 3]);
        let short_lines = bytes.split(|&byte| byte == b'\n').filter(|line| line.len() < 32);
        for (address, _, name) in short_lines.filter_map(fields) {
            if let Some(index) = names.iter().position(|own| own.as_bytes() == name) {
                found[index] = Some(RuntimeAddress(address));
            }
        }
        let [Some(start), ends @ ..] = found else { return None };
        Some(Self {
            symbols: Kallsyms::parse(bytes, 0)?,
            start,
            is_same_place: start == core.range.start,
            is_same_len: ends.contains(&Some(start + (core.range.end - core.range.start))),
        })
    }

    /// Whether this list of the running kernel is one of `kernel`. Without a build ID, two of the
    /// release, the place and the exact length must agree.
    fn describes(&self, kernel: &RecordedKernel) -> bool {
        match (kernel.build_id(), &kernel.release) {
            (Some(id), _) => vmlinux::build_id().as_ref() == Some(id),
            (None, Some(release)) => {
                *release == vmlinux::release() && (self.is_same_place || self.is_same_len)
            }
            (None, None) => self.is_same_place && self.is_same_len,
        }
    }
}

fn has_no_addresses(path: &Path) -> String {
    format!("{} has no addresses of kernel symbols", path.display())
}

#[derive(Default)]
pub struct RecordedNames {
    list: Option<List>,
    /// The modules of the running kernel, if `list` is its own.
    loaded: Option<Modules>,
    dwarf: Option<CoreDwarf>,
    pub wants_vmlinux: bool,
}

impl RecordedNames {
    pub fn open(
        kernel: &RecordedKernel,
        debug_files: &DebugFiles,
        lines: bool,
        notes: &mut Vec<String>,
    ) -> Self {
        let Some(core) = &kernel.core else { return Self::default() };
        match Self::find(kernel, core, debug_files) {
            Ok((names, image)) => {
                let open = |elf: Arc<Elf>| CoreDwarf::open(&elf, &core.start_symbol, notes);
                let wants_vmlinux = lines && image.is_none() && kernel.file.is_none();
                Self { dwarf: image.filter(|_| lines).and_then(open), wants_vmlinux, ..names }
            }
            Err(problem) => {
                notes.push(format!("kernel frames show as offsets: {problem}"));
                Self { wants_vmlinux: kernel.file.is_none(), ..Self::default() }
            }
        }
    }

    /// Also returns the vmlinux, if there is one.
    fn find(
        kernel: &RecordedKernel,
        core: &RecordedCore,
        debug_files: &DebugFiles,
    ) -> Result<(Self, Option<Arc<Elf>>), String> {
        let (list, loaded, image) = match &kernel.file {
            Some(KernelFile::List(path)) => (List::read(path, core)?, None, None),
            Some(KernelFile::Vmlinux(path)) => {
                let elf = open_regular(path).map_err(elf::Error::from).and_then(Elf::open);
                let elf = elf.map_err(|error| format!("cannot use {}: {error}", path.display()))?;
                if let Some(id) = kernel.build_id().filter(|&id| elf.build_id.as_ref() != Some(id))
                {
                    return Err(format!("{} is not the kernel with build ID {id}", path.display()));
                }
                let list = List::of_vmlinux(&elf, core).ok_or_else(|| has_no_addresses(path))?;
                (list, None, Some(Arc::new(elf)))
            }
            None => match List::read(Path::new("/proc/kallsyms"), core) {
                Ok(list) if list.describes(kernel) => {
                    (list, Some(Modules::of_running_kernel()), vmlinux::find(debug_files))
                }
                _ => {
                    let folder = kernel.build_id().and_then(perf_cache);
                    let cached = folder.and_then(|it| List::read(&it.join("kallsyms"), core).ok());
                    let problem = "the recorded kernel is not the running one, or /proc/kallsyms \
                                   hides its addresses; give --kallsyms, --system-map or --vmlinux";
                    let image =
                        kernel.build_id().and_then(|id| vmlinux::with_build_id(id, debug_files));
                    let list = cached.or_else(|| List::of_vmlinux(image.as_ref()?, core));
                    (list.ok_or(problem)?, None, image)
                }
            },
        };
        Ok((Self { list: Some(list), loaded, ..Self::default() }, image))
    }

    pub fn name_in_core(&mut self, queries: &[Query], out: &mut Batch) {
        let Some(List { symbols, start, .. }) = &self.list else { return };
        let function = |query: &Query| symbols.find(*start + query.instruction().0, None);
        let functions = queries.iter().map(function).collect();
        combine(queries, functions, self.dwarf.as_mut().map(|dwarf| dwarf.scopes(queries)), out);
    }

    pub fn name_in_module(&self, module: &RecordedModule, queries: &[Query], out: &mut Batch) {
        let Some(list) = &self.list else { return };
        let base = match &self.loaded {
            Some(loaded) => loaded.base_of(&module.name, module.build_id.as_ref()),
            // Modules move with each boot, so only a list of the recorded boot has them right.
            None => list.is_same_place.then_some(module.range.start),
        };
        let function =
            |query: &Query| list.symbols.find(base? + query.instruction().0, Some(&module.name));
        combine(queries, queries.iter().map(function).collect(), None, out);
    }
}
