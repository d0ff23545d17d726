//! A file that holds the interpreter.

use std::ops::Range;

use stackpulse_common::runtime::python::Layout;

use super::layouts::{self, ObjectLayout, TaskLayout, VERSIONS};
use super::version::Version;
use crate::elf::{Elf, number};
use crate::model::ElfAddress;
use crate::runtime::interpreter::{Role, Roles, function_at};

const EVALUATOR: &str = "_PyEval_EvalFrameDefault";
/// Every version exports it.
const OLD_EVALUATOR: &str = "PyEval_EvalFrameEx";
const TRAMPOLINE_CALLER: &str = "py_trampoline_evaluator";
/// Since 3.10, `_PyRuntime` has this section to itself, so that tools find it without symbols.
const RUNTIME_SECTION: &str = ".PyRuntime";
/// Since 3.13, `_PyRuntime` starts with this, then `PY_VERSION_HEX` and whether it is free-threaded.
const COOKIE: &[u8] = b"xdebugpy";
/// Functions that do nothing but lead from one Python frame to the next, or into C.
const PLUMBING: [&str; 11] = [
    "PyEval_EvalCode",
    "PyObject_Vectorcall",
    "PyVectorcall_Call",
    "_PyEval_EvalFrame",
    "_PyEval_Vector",
    "_PyFunction_Vectorcall",
    "_PyObject_VectorcallTstate",
    "call_function",
    "do_call_core",
    "method_vectorcall",
    TRAMPOLINE_CALLER,
];
/// An evaluator that is built with tail calls has a function for each instruction.
const INSTRUCTION_PREFIX: &str = "_TAIL_CALL_";

pub struct Build {
    pub minor: u8,
    pub layout: Layout,
    pub objects: ObjectLayout,
    pub tasks: TaskLayout,
    /// Of `_PyRuntime`.
    pub runtime: ElfAddress,
    pub roles: Roles,
    /// The function that calls the trampolines of `-X perf`. Empty without its symbol.
    pub trampoline_caller: Range<ElfAddress>,
}

impl Build {
    /// Whether it is worth reading the file's symbols.
    pub fn is_likely(elf: &Elf) -> bool {
        elf.section(RUNTIME_SECTION).is_some() || elf.may_export(OLD_EVALUATOR)
    }

    /// `None` if the file is no CPython. The error says what kind it is that we cannot read.
    pub fn read(elf: &Elf, symbols: &Elf) -> Option<Result<Self, String>> {
        let [old_evaluator, evaluator, runtime, version, free_threaded, traced, caller] = symbols
            .addresses_of([
                OLD_EVALUATOR,
                EVALUATOR,
                "_PyRuntime",
                "Py_Version",
                "_Py_DecRefShared",
                "_Py_ForgetReference",
                TRAMPOLINE_CALLER,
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
            None if section.is_some() => {
                return Some(Err("a CPython of an unknown version".into()));
            }
            _ => return Some(Err("older than 3.10".into())),
        };
        let oddities = [
            (is_early, "an alpha or beta"),
            (elf.abi.is_none_or(|abi| abi.word() != 8), "a 32-bit build"),
            (traced.is_some() && minor < 13, "a trace-refs build"),
        ];
        let name = format!("{major}.{minor}{}", if is_free_threaded { "t" } else { "" });
        if let Some((_, oddity)) = oddities.iter().find(|(applies, _)| *applies) {
            return Some(Err(format!("{oddity} of CPython {name}")));
        }
        let Some(column) = VERSIONS.iter().position(|&known| known == name) else {
            return Some(Err(format!("CPython {name}")));
        };
        let build = runtime.and_then(|runtime| {
            let (mut layout, mut objects) = (layouts::layout(column), layouts::objects(column));
            let mut tasks = layouts::tasks(column);
            if minor >= 13 {
                let table = elf.loaded(runtime, 256).ok()?;
                take_published(&table, column, &mut layout, &mut objects, &mut tasks)?;
            }
            let roles = Roles::read(elf, symbols, role_of);
            let trampoline_caller = caller.and_then(|start| function_at(symbols, start));
            let trampoline_caller = trampoline_caller.unwrap_or(runtime..runtime);
            Some(Self { minor, layout, objects, tasks, runtime, roles, trampoline_caller })
        });
        Some(build.ok_or_else(|| format!("an unknown build of CPython {name}")))
    }
}

fn role_of(name: &[u8]) -> Option<Role> {
    let is_plumbing = PLUMBING.iter().any(|known| known.as_bytes() == name)
        || name.starts_with(INSTRUCTION_PREFIX.as_bytes())
        || is_call_helper(name);
    (name == EVALUATOR.as_bytes())
        .then_some(Role::Evaluator)
        .or(is_plumbing.then_some(Role::Plumbing))
}

/// From 3.15 on, the evaluator calls through functions such as `_Py_BuiltinCallFast_StackRef`.
fn is_call_helper(name: &[u8]) -> bool {
    (name.ends_with(b"_StackRef") || name.ends_with(b"_StackRefSteal"))
        && name.windows(4).any(|part| part == b"Call")
}

/// Replaces offsets by those of the `table` at the start of `_PyRuntime`.
fn take_published(
    table: &[u8],
    column: usize,
    layout: &mut Layout,
    objects: &mut ObjectLayout,
    tasks: &mut TaskLayout,
) -> Option<()> {
    let places = layouts::published(column);
    for (offset, place) in [
        (&mut layout.runtime_interpreters, places.published_interpreters),
        (&mut layout.interpreter_next, places.published_next),
        (&mut layout.interpreter_threads, places.published_threads),
        (&mut layout.interpreter_gil, places.published_gil),
        (&mut objects.interpreter_modules, places.published_modules),
        (&mut tasks.thread_size, places.published_thread_size),
    ] {
        *offset = number(table, place, 8)?.try_into().ok()?;
    }
    table.starts_with(COOKIE).then_some(())
}
