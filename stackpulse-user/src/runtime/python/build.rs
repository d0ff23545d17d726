//! A file that holds the interpreter.

use std::ops::Range;

use stackpulse_common::runtime::python::Layout;

use super::layout::{LAYOUTS, PUBLISHED};
use super::version::Version;
use crate::elf::{Elf, number};
use crate::model::ElfAddress;
use crate::symbolize::{CodeFile, DebugFiles};

const EVALUATOR: &str = "_PyEval_EvalFrameDefault";
const TRAMPOLINE_CALLER: &str = "py_trampoline_evaluator";
/// Since 3.10, `_PyRuntime` has this section to itself, so that tools find it without symbols.
const RUNTIME_SECTION: &str = ".PyRuntime";
/// Since 3.13, `_PyRuntime` starts with this, then `PY_VERSION_HEX` and whether it is free-threaded.
const COOKIE: &[u8] = b"xdebugpy";
/// Functions that do nothing but lead from one Python frame to the next, or into C.
const PLUMBING: [&str; 12] = [
    "PyEval_EvalCode",
    "PyObject_Vectorcall",
    "PyVectorcall_Call",
    "_PyEval_EvalFrame",
    "_PyEval_Vector",
    "_PyFunction_Vectorcall",
    "_PyObject_VectorcallTstate",
    "_Py_VectorCallInstrumentation_StackRefSteal",
    "_Py_VectorCall_StackRefSteal",
    "call_function",
    "do_call_core",
    "method_vectorcall",
];
/// An evaluator that is built with tail calls has a function for each instruction.
const INSTRUCTION_PREFIX: &str = "_TAIL_CALL_";

/// What a native frame does for the interpreter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It is in another file.
    Foreign,
    Evaluator,
    Plumbing,
    /// The plumbing of `-X perf`.
    TrampolineCaller,
    Other,
}

pub struct Build {
    pub minor: u8,
    pub layout: Layout,
    /// Of `_PyRuntime`.
    pub runtime: ElfAddress,
    /// The executable segments.
    code: Vec<Range<ElfAddress>>,
    /// The functions that are not [`Role::Other`], by address.
    roles: Vec<(Range<ElfAddress>, Role)>,
}

impl Build {
    /// Whether it is worth reading the file's symbols.
    pub fn is_likely(file: &CodeFile) -> bool {
        let name = file.path.file_name().unwrap_or_default().as_encoded_bytes();
        name.strip_prefix(b"lib").unwrap_or(name).starts_with(b"python")
            || file.elf.as_ref().is_some_and(|elf| elf.section(RUNTIME_SECTION).is_some())
    }

    /// `None` if the file is no CPython. The error says what kind it is that we cannot read.
    pub fn read(file: &CodeFile, elf: &Elf) -> Option<Result<Self, String>> {
        let debug = elf.section(".symtab").is_none().then(|| DebugFiles::default().find(file));
        let debug = debug.flatten().filter(|debug| debug.elf.section(".symtab").is_some());
        let symbols = debug.as_ref().map_or(elf, |debug| &debug.elf);
        let [old_evaluator, evaluator, runtime, version, free_threaded, traced] = symbols
            .addresses_of([
                "PyEval_EvalFrameEx",
                EVALUATOR,
                "_PyRuntime",
                "Py_Version",
                "_Py_DecRefShared",
                "_Py_ForgetReference",
            ]);
        let section = elf.section(RUNTIME_SECTION).map(|section| section.address);
        old_evaluator.or(evaluator).or(section)?;
        let runtime = runtime.or(section);
        let head = runtime.and_then(|address| Some((address, elf.loaded(address, 24).ok()?)));
        let head = head.filter(|(_, bytes)| bytes.starts_with(COOKIE));
        let is_free_threaded = free_threaded.is_some()
            || head.as_ref().is_some_and(|(_, bytes)| number(bytes, 16, 8) != Some(0));
        let version = (version.or(head.map(|(address, _)| address + 8)))
            .and_then(|address| Version::at(elf, address))
            .or_else(|| Version::among(&elf.named_contents(".rodata")?));
        let Version { major, minor, is_early } = match version {
            Some(version) if (version.major, version.minor) >= (3, 10) => version,
            None if section.is_some() => return Some(Err("of an unknown version".into())),
            _ => return Some(Err("older than 3.10".into())),
        };
        let oddities = [
            (is_early, "an alpha or beta"),
            (elf.abi.is_none_or(|abi| abi.word() != 8), "a 32-bit build"),
            (is_free_threaded, "a free-threaded build"),
            (traced.is_some() && minor < 13, "a trace-refs build"),
        ];
        if let Some((_, oddity)) = oddities.iter().find(|(applies, _)| *applies) {
            return Some(Err(format!("{oddity} of {major}.{minor}")));
        }
        let known = LAYOUTS.iter().find(|(known, _)| (3, *known) == (major, minor));
        let build = known.zip(runtime).and_then(|(&(_, layout), runtime)| {
            let layout = if minor >= 13 { published(elf, runtime, layout)? } else { layout };
            let code = elf.segments.iter().filter(|segment| segment.is_executable);
            let code = code.map(|it| it.address..it.address + it.file_size).collect();
            Some(Self { minor, layout, runtime, code, roles: roles(symbols) })
        });
        Some(build.ok_or_else(|| format!("an unknown build of {major}.{minor}")))
    }

    /// Of the instruction at `address`.
    pub fn role(&self, address: ElfAddress) -> Role {
        let count = self.roles.partition_point(|(function, _)| function.start <= address);
        match self.roles[..count].last() {
            Some((function, role)) if function.contains(&address) => *role,
            _ if self.code.iter().any(|segment| segment.contains(&address)) => Role::Other,
            _ => Role::Foreign,
        }
    }
}

fn role_of(name: &[u8]) -> Option<Role> {
    // Compilers add suffixes such as `.cold` and `.lto_priv.0`.
    let name = name.split(|&byte| byte == b'.').next()?;
    let is_plumbing = PLUMBING.iter().any(|known| known.as_bytes() == name)
        || name.starts_with(INSTRUCTION_PREFIX.as_bytes());
    (name == EVALUATOR.as_bytes())
        .then_some(Role::Evaluator)
        .or((name == TRAMPOLINE_CALLER.as_bytes()).then_some(Role::TrampolineCaller))
        .or(is_plumbing.then_some(Role::Plumbing))
}

fn roles(elf: &Elf) -> Vec<(Range<ElfAddress>, Role)> {
    let mut starts = Vec::new();
    elf.each_symbol(|name, address, is_code| {
        starts.extend(role_of(name).filter(|_| is_code).map(|role| (address, role)));
    });
    starts.sort_unstable_by_key(|&(address, _)| address);
    let with_end = |(start, role)| Some((start..start + elf.symbol(start)?.size?, role));
    starts.into_iter().filter_map(with_end).collect()
}

/// `layout` with the offsets that the file itself gives.
fn published(elf: &Elf, runtime: ElfAddress, layout: Layout) -> Option<Layout> {
    let table = elf.loaded(runtime, 128).ok().filter(|table| table.starts_with(COOKIE))?;
    let [first, next, threads] = PUBLISHED.map(|at| number(&table, at, 8)?.try_into().ok());
    Some(Layout {
        runtime_interpreters: first?,
        interpreter_next: next?,
        interpreter_threads: threads?,
        ..layout
    })
}
