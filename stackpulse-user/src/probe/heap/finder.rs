//! Chooses for each file how its allocations are seen: by its own USDT probes, by those of the library
//! that we preload, by probes on its allocator's functions, or on HotSpot's slow path.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytemuck::Zeroable;
use object::elf::PT_INTERP;
use stackpulse_common::heap::Operands;

use super::functions::{Role, marks_allocator};
use super::notes;
use crate::probe::code::{Code, Function};
use crate::source::bpf::probes::{Finder, Found, Site, TargetFile};
use crate::source::bpf::triggers::heap::{OperandTable, Program};
use crate::symbolize::DebugFiles;

const PROVIDER: &str = "otel_memory";
const CURE: &str =
    "give its debug file with --symbol-dir, or use --mode resident, which needs no names";

/// From JDK 8u262 on. Their signatures change with the release, but the places of their arguments do not.
const SLOW_PATHS: [(&str, Program); 4] = [
    ("_ZN11AllocTracer27send_allocation_in_new_tlabE", Program::NewTlab),
    ("_ZN11AllocTracer28send_allocation_outside_tlabE", Program::OutsideTlab),
    ("_ZN11AllocTracer33send_allocation_in_new_tlab_eventE11KlassHandleP", Program::NewTlab),
    ("_ZN11AllocTracer34send_allocation_outside_tlab_eventE11KlassHandleP", Program::OutsideTlab),
];

/// What the targets are.
pub enum Search {
    /// Only JVMs, whose native allocations are left out. A command's `libjvm.so` may be known before it runs.
    Java(Option<PathBuf>),
    /// A command that has loaded the library at this path, and its descendants.
    Launched(PathBuf),
    /// The processes that were named, and their descendants.
    Attached,
    /// Any number of programs that have nothing to do with each other.
    Everything,
}

pub struct AllocatorFinder {
    pub search: Search,
    pub operands: Arc<OperandTable>,
    pub debug_files: Arc<DebugFiles>,
}

impl Finder for AllocatorFinder {
    fn find(&self, file: &Arc<TargetFile>, known: &[Arc<TargetFile>]) -> Result<Found, String> {
        let code = Code::new(file, &self.debug_files);
        let found = match self.search {
            _ if file.elf.may_export("gHotSpotVMStructs") => self.in_hotspot(&code),
            Search::Java(_) => Ok(Found::default()),
            _ if self.has_own_probes(file) => self.in_own_probes(&code),
            Search::Launched(_) | Search::Attached
                if known.iter().any(|it| self.has_own_probes(it)) =>
            {
                Ok(Found::default())
            }
            _ if self.is_preload(file) => Ok(in_preload(&code)),
            _ => self.in_functions(&code, known),
        };
        let problem = |why| format!("cannot see the allocations of {}: {why}", file.path.display());
        let mut found = match found.map_err(problem) {
            Err(note) if matches!(self.search, Search::Everything) => {
                Found { sites: Vec::new(), notes: vec![note] }
            }
            other => other?,
        };
        found.notes.extend(notes::of_runtime(&file.elf));
        Ok(found)
    }

    fn explain_absence(&self, known: &[Arc<TargetFile>]) -> Result<Option<String>, String> {
        // A launcher has yet to load its JVM, and Go's heap is read without probes.
        if matches!(self.search, Search::Attached) && !known.iter().any(|file| file.elf.is_go) {
            return Err(format!(
                "--mode heap finds no allocator in the target; if it is stripped, {CURE}"
            ));
        }
        Ok(None)
    }

    fn file_name(&self) -> Option<&Path> {
        match &self.search {
            Search::Java(Some(library)) | Search::Launched(library) => Some(library),
            _ => None,
        }
    }
}

impl AllocatorFinder {
    fn is_preload(&self, file: &TargetFile) -> bool {
        matches!(&self.search, Search::Launched(own) if own.file_name() == file.path.file_name())
    }

    fn has_own_probes(&self, file: &TargetFile) -> bool {
        !self.is_preload(file)
            && file.elf.usdt_notes().iter().any(|it| it.provider == PROVIDER && it.name == "alloc")
    }

    fn in_own_probes(&self, code: &Code<'_>) -> Result<Found, String> {
        let mut sites = Vec::new();
        for (name, program, count) in
            [("alloc", Program::OwnAlloc, 3), ("free", Program::OwnFree, 1)]
        {
            for usdt in code.usdt(PROVIDER, name) {
                let problem = |why| format!("its {PROVIDER} probes cannot be read: {why}");
                let mut operands = Operands::zeroed();
                for (number, operand) in operands.iter_mut().enumerate().take(count) {
                    *operand = usdt.argument(number).map_err(problem)?;
                }
                let cookie = self.operands.cookie(operands).map_err(problem)?;
                sites.push(Site { cookie, ..usdt.site(program as usize) });
            }
        }
        let path = code.file.path.display();
        let note = format!(
            "{path} samples its allocations itself, so its {PROVIDER} probes are all that is recorded of it"
        );
        Ok(Found { sites, notes: vec![note] })
    }

    fn in_hotspot(&self, code: &Code<'_>) -> Result<Found, String> {
        let program = |name: &[u8]| SLOW_PATHS.iter().find(|it| name.starts_with(it.0.as_bytes()));
        let mut sites = Vec::new();
        for function in
            code.functions_where(|name| !name.contains(&b'.') && program(name).is_some())
        {
            let place = code.place(code.entry(&function)?);
            sites.extend(program(function.name.as_bytes()).map(|it| place.site(it.1 as usize)));
        }
        if sites.is_empty() {
            return Err(format!("it has no names for HotSpot's AllocTracer; {CURE}"));
        }
        let note = match self.search {
            Search::Java(_) => {
                "a JVM does not tell which objects it frees, so there is no stream `live`; --mode resident shows what grows"
            }
            _ => {
                "a JVM does not tell which objects it frees, so those are only in `allocated`, and `live` has just its native memory"
            }
        };
        Ok(Found { sites, notes: vec![note.into()] })
    }

    fn in_functions(&self, code: &Code<'_>, known: &[Arc<TargetFile>]) -> Result<Found, String> {
        let TargetFile { elf, path, .. } = &*code.file;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let (is_launched, is_library) =
            (matches!(self.search, Search::Launched(_)), name.contains(".so"));
        let is_stood_in_for = is_launched
            && is_library
            && ["malloc", "mallocx", "mi_malloc"].iter().any(|name| elf.may_export(name));
        // Python has a copy of mimalloc for its objects, which it calls by other names.
        if is_stood_in_for
            || name.starts_with("ld-linux")
            || elf.may_export("PyObject_Malloc") && !elf.may_export("malloc")
        {
            return Ok(Found::default());
        }
        let mut has_allocator = false;
        let functions = code.functions_where(|name| {
            let name = str::from_utf8(name).unwrap_or_default();
            has_allocator |= marks_allocator(name);
            Role::of(name).is_some()
        });
        let mut found = Found::default();
        if has_allocator {
            functions.iter().try_for_each(|it| add_function(code, it, known, &mut found))?;
        } else if !is_library && !elf.is_go {
            // BusyBox is mostly what starts the program that is meant.
            if is_launched && elf.segment(PT_INTERP).is_none() && name != "busybox" {
                return Err(format!(
                    "it is static, and has no function named malloc; if it is stripped, {CURE}"
                ));
            }
            found.notes.extend(notes::nameless_allocator(elf).map(|allocator| {
                format!("{} has {allocator} in it but no names, so what that allocates is missing; {CURE}", path.display())
            }));
        }
        Ok(found)
    }
}

fn in_preload(code: &Code<'_>) -> Found {
    let sites = |name, program: Program| {
        code.usdt(PROVIDER, name).into_iter().map(move |usdt| usdt.site(program as usize))
    };
    let sites = sites("alloc", Program::PreloadAlloc).chain(sites("free", Program::PreloadFree));
    Found { sites: sites.collect(), notes: Vec::new() }
}

/// A free that went unseen would look like a leak, so that is an error. An allocation is only missing.
fn add_function(
    code: &Code<'_>,
    function: &Function,
    known: &[Arc<TargetFile>],
    found: &mut Found,
) -> Result<(), String> {
    let Some(Role { allocates, frees }) = Role::of(&function.name) else { return Ok(()) };
    let problem = |why| format!("{} cannot be probed: {why}", function.name);
    if frees {
        let entry = code.cheapest_entry(function).map_err(problem)?;
        found.sites.push(code.place(entry).site(Program::Free as usize));
    }
    let Some(program) = allocates else { return Ok(()) };
    match code.entry(function).and_then(|entry| Ok((entry, code.exits(function, known)?))) {
        Ok((entry, exits)) => {
            found.sites.push(code.place(entry).site(program as usize));
            found.sites.extend(exits.returns.iter().map(|it| it.site(Program::Return as usize)));
            if program == Program::Calloc || function.name.contains("zalloc") {
                found
                    .sites
                    .extend(exits.jumps.iter().map(|it| it.site(Program::Clearing as usize)));
            }
            if exits.returns.is_empty() {
                found.notes.push(format!(
                    "in {}, {} ends in a jump that cannot be followed, so what it allocates is missing \
                     unless that leads to another allocator; --mode resident shows what grows",
                    code.file.path.display(),
                    function.name
                ));
            }
            log::debug!(
                "{} has {} returns and {} jumps",
                function.name,
                exits.returns.len(),
                exits.jumps.len()
            );
        }
        Err(why) => found.notes.push(format!("in {}, {}", code.file.path.display(), problem(why))),
    }
    Ok(())
}
