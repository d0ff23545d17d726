//! Names for the kernel of a perf.data, which need not be the one that runs.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::kallsyms::{Kallsyms, fields};
use super::{Function, Modules, combine, release, scopes, vmlinux};
use crate::elf::Elf;
use crate::model::{Batch, BuildId, Region};
use crate::symbolize::dwarf::Dwarf;
use crate::symbolize::{DebugFiles, Query, perf_cache};
use crate::sys::root::open_regular;

const CORE: &str = "[kernel.kallsyms]";
const MAX_LIST: u64 = 256 << 20;
const MAX_MAPPINGS: usize = 10_000;

/// The user's source of symbols.
#[derive(Clone)]
pub enum KernelFile {
    /// A copy of `/proc/kallsyms`, or a `System.map`.
    List(PathBuf),
    Vmlinux(PathBuf),
}

pub struct RecordedKernel {
    pub release: Option<String>,
    pub file: Option<KernelFile>,
    /// The core and the modules.
    pub mappings: Vec<Region>,
}

impl RecordedKernel {
    pub fn add(&mut self, region: &Region) {
        if self.mappings.len() < MAX_MAPPINGS {
            self.mappings.push(region.clone());
        }
    }

    /// The core's mapping, whose `offset` is the address of the symbol that is returned too.
    fn core(&self) -> Option<(&Region, &str)> {
        let mut mappings = self.mappings.iter();
        mappings.find_map(|region| Some((region, region.path.to_str()?.strip_prefix(CORE)?)))
    }

    pub fn build_id(&self) -> Option<&BuildId> {
        self.core()?.0.file.build_id.as_ref()
    }

    /// Without a build ID, two of the release, the place and the exact length must agree.
    fn is_running(&self, list: &List) -> bool {
        if let Some(id) = self.build_id() {
            return vmlinux::build_id().as_ref() == Some(id);
        }
        let Some((core, _)) = self.core() else { return false };
        let end = core.end.0.wrapping_sub(list.shift);
        let (same_place, same_len) = (list.shift == 0, list.ends.contains(&Some(end)));
        match &self.release {
            Some(recorded) => *recorded == release() && (same_place || same_len),
            None => same_place && same_len,
        }
    }
}

/// A list of symbols, and how the recorded addresses relate to its own.
struct List {
    symbols: Kallsyms,
    /// A recorded address less the list's.
    shift: u64,
    text: Option<u64>,
    /// `_etext` and `_edata`. The version of perf decides where its mapping ends.
    ends: [Option<u64>; 2],
}

impl List {
    fn read(path: &Path, kernel: &RecordedKernel) -> Option<Self> {
        let mut bytes = Vec::new();
        std::fs::File::open(path).ok()?.take(MAX_LIST).read_to_end(&mut bytes).ok()?;
        Self::parse(&bytes, kernel)
    }

    fn of_vmlinux(elf: &Elf, kernel: &RecordedKernel) -> Option<Self> {
        Self::parse(vmlinux::system_map(elf, |name| name.starts_with('_')).as_bytes(), kernel)
    }

    fn parse(bytes: &[u8], kernel: &RecordedKernel) -> Option<Self> {
        let (core, anchor) = kernel.core()?;
        let (names, mut found) = ([anchor, "_stext", "_etext", "_edata"], [None; 4]);
        for (address, _, name) in
            bytes.split(|&byte| byte == b'\n').filter(|line| line.len() < 32).filter_map(fields)
        {
            for (slot, _) in found.iter_mut().zip(names).filter(|(_, own)| own.as_bytes() == name) {
                *slot = Some(address);
            }
        }
        let [anchor, text, ends @ ..] = found;
        let shift = core.offset.0.wrapping_sub(anchor?);
        Some(Self { symbols: Kallsyms::parse(bytes, 0)?, shift, text, ends })
    }
}

/// A module whose symbols the list has.
struct Module {
    name: String,
    recorded: std::ops::Range<u64>,
    /// Where the list has its start.
    base: u64,
}

#[derive(Default)]
pub struct RecordedNames {
    list: Option<List>,
    modules: Vec<Module>,
    /// vmlinux's DWARF, and a recorded address less its own.
    dwarf: Option<(Dwarf, u64)>,
}

impl RecordedNames {
    pub fn open(
        kernel: &RecordedKernel,
        debug_files: &DebugFiles,
        lines: bool,
        notes: &mut Vec<String>,
    ) -> Self {
        Self::find(kernel, debug_files, lines).unwrap_or_else(|problem| {
            notes.push(format!("kernel frames show as addresses: {problem}"));
            Self::default()
        })
    }

    fn find(
        kernel: &RecordedKernel,
        debug_files: &DebugFiles,
        lines: bool,
    ) -> Result<Self, String> {
        kernel.core().filter(|(core, _)| core.offset.0 != 0).ok_or(
            "perf could not see where the kernel was; record as root, or set kernel.kptr_restrict to 0",
        )?;
        let unusable =
            |path: &Path| format!("{} has no addresses of kernel symbols", path.display());
        let (mut image, mut is_running) = (None, false);
        let list = match &kernel.file {
            Some(KernelFile::List(path)) => {
                List::read(path, kernel).ok_or_else(|| unusable(path))?
            }
            Some(KernelFile::Vmlinux(path)) => {
                let elf = open_regular(path).ok().and_then(|file| Elf::open(file).ok());
                let elf = image.insert(elf.ok_or_else(|| unusable(path))?.into());
                let elf: &std::sync::Arc<Elf> = elf;
                if let Some(id) = kernel.build_id().filter(|&id| elf.build_id.as_ref() != Some(id))
                {
                    return Err(format!("{} is not the kernel with build ID {id}", path.display()));
                }
                List::of_vmlinux(elf, kernel).ok_or_else(|| unusable(path))?
            }
            None => {
                let running = List::read(Path::new("/proc/kallsyms"), kernel);
                let running = running.filter(|list| kernel.is_running(list));
                is_running = running.is_some();
                image = is_running.then(|| vmlinux::find(debug_files)).flatten();
                let cached =
                    || List::read(&perf_cache(kernel.build_id()?)?.join("kallsyms"), kernel);
                running.or_else(cached).ok_or(
                    "the recorded kernel is not the running one, or /proc/kallsyms hides its addresses; \
                     give --kallsyms, --system-map or --vmlinux",
                )?
            }
        };
        let dwarf = image.filter(|_| lines).and_then(|elf| {
            let text = list.text?.wrapping_add(list.shift);
            Some((
                Dwarf::open(&elf, None).ok()?,
                text.wrapping_sub(elf.addresses_of(["_stext"])[0]?.0),
            ))
        });
        let loaded = is_running.then(Modules::of_running_kernel);
        let module = |region: &Region| {
            let name = module_name(&region.path)?;
            let base = match &loaded {
                Some(loaded) => loaded.base_of(&name, region.file.build_id.as_ref())?,
                // Modules move with each boot, so only a list of the recorded boot has them right.
                None => (list.shift == 0).then_some(region.start.0)?,
            };
            Some(Module { name, recorded: region.start.0..region.end.0, base })
        };
        let modules = kernel.mappings.iter().filter_map(module).collect();
        Ok(Self { list: Some(list), modules, dwarf })
    }

    pub fn name(&mut self, queries: &[Query], out: &mut Batch) {
        let functions = queries.iter().map(|query| self.function(query.instruction().0)).collect();
        let scopes = self.dwarf.as_mut().map(|(dwarf, shift)| {
            scopes(dwarf, queries.iter().map(|query| query.instruction().0.wrapping_sub(*shift)))
        });
        combine(queries, functions, scopes, out);
    }

    fn function(&self, address: u64) -> Option<Function> {
        let list = self.list.as_ref()?;
        let (owner, shift) = if (list.text?..list.ends[0]?)
            .contains(&address.wrapping_sub(list.shift))
        {
            (None, list.shift)
        } else {
            // A module's length is the sum of parts that lie apart, so ranges can overlap.
            let holders = self.modules.iter().filter(|module| module.recorded.contains(&address));
            let module = holders.max_by_key(|module| module.recorded.start)?;
            (Some(&*module.name), module.recorded.start.wrapping_sub(module.base))
        };
        let (name, start) = list.symbols.find(address.wrapping_sub(shift), owner)?;
        Some((name, start.wrapping_add(shift)))
    }
}

/// From `[zram]` or `/lib/modules/6.1/kernel/dm-mod.ko.xz`.
fn module_name(path: &Path) -> Option<String> {
    let name = path.file_name()?.to_str().filter(|name| !name.starts_with(CORE))?;
    let bare = name.strip_prefix('[').and_then(|name| name.strip_suffix(']'));
    Some(bare.or_else(|| Some(name.split_once(".ko")?.0))?.replace('-', "_"))
}
