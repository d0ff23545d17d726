//! A file that holds the interpreter.

use std::ops::Range;

use stackpulse_common::runtime::python::Layout;

use super::layout::{LAYOUTS, PUBLISHED};
use crate::elf::{Elf, number};
use crate::model::ElfAddress;
use crate::symbolize::CodeFile;

const EVALUATOR: &str = "_PyEval_EvalFrameDefault";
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
            || file.elf.as_ref().is_some_and(|elf| elf.section(".PyRuntime").is_some())
    }

    /// `None` if the file is no CPython. The error says what kind it is that we cannot read.
    pub fn read(elf: &Elf) -> Option<Result<Self, String>> {
        let [evaluator, runtime, version, since_3_10, free_threaded, traced] = elf.addresses_of([
            "PyEval_EvalFrameEx",
            "_PyRuntime",
            "Py_Version",
            "PyGC_Enable",
            "_Py_DecRefShared",
            "_Py_ForgetReference",
        ]);
        evaluator?;
        let version = version.and_then(|address| elf.loaded(address, 4).ok());
        let (major, minor, level) = match version.as_deref() {
            Some(&[level, _micro, minor, major]) => (major, minor, level >> 4),
            None if since_3_10.is_some() => (3, 10, 0xf),
            _ => return Some(Err("older than 3.10".into())),
        };
        let oddities = [
            (level < 0xc, "an alpha or beta"),
            (elf.abi.is_none_or(|abi| abi.word() != 8), "a 32-bit build"),
            (free_threaded.is_some(), "a free-threaded build"),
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
            Some(Self { minor, layout, runtime, code, roles: roles(elf) })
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
    let table = elf.loaded(runtime, 128).ok().filter(|table| table.starts_with(b"xdebugpy"))?;
    let [first, next, threads] = PUBLISHED.map(|at| number(&table, at, 8)?.try_into().ok());
    Some(Layout {
        runtime_interpreters: first?,
        interpreter_next: next?,
        interpreter_threads: threads?,
        ..layout
    })
}
