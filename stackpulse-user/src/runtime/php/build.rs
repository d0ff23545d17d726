//! A file that holds the Zend engine: the CLI, FPM, Apache's module or a program that embeds it.

use std::ops::Range;

use memchr::memmem;
use stackpulse_common::runtime::php::Layout;

use super::layouts::{VERSIONS, layout};
use crate::elf::Elf;
use crate::model::{Abi, ElfAddress};
use crate::runtime::interpreter::{Role, Roles, function_at};
use crate::unwind::{BorrowedFrame, Table};

const EVALUATOR: &str = "execute_ex";
/// The functions that call the evaluator, unless an extension hooks it, which turns the JIT off.
const CALLERS: [&str; 3] = ["zend_execute", "zend_call_function", "zend_generator_resume"];
/// An evaluator that is larger holds the instructions' handlers, and jumps from one to the next. That
/// is the hybrid VM, which GCC builds. Others are a short loop that calls each handler.
const MAX_LOOP: u64 = 4096;
/// The version follows this in the read-only data. Only 8.3 and later have a symbol for it.
const VERSION_PREFIX: &[u8] = b"X-Powered-By: PHP/";
/// The file is searched in pieces of this size, since it can have many megabytes of tables.
const PIECE: u64 = 256 << 10;
const MAX_PIECES: usize = 1024;

pub struct Build {
    pub layout: Layout,
    /// Of `executor_globals`.
    pub globals: ElfAddress,
    pub roles: Roles,
    /// The evaluator's, if the JIT's code runs in it.
    pub jit_frame: Option<BorrowedFrame>,
    /// The functions of [`CALLERS`].
    pub callers: Vec<Range<ElfAddress>>,
}

impl Build {
    /// Whether it is worth reading the file's symbols. Extensions need this one.
    pub fn is_likely(elf: &Elf) -> bool {
        elf.may_export("zend_execute_ex")
    }

    /// `None` if the file is no PHP. The error says what kind it is that we cannot read.
    pub fn read(elf: &Elf, symbols: &Elf, table: &Table) -> Option<Result<Self, String>> {
        let [evaluator, globals, file_getter, a, b, c] = symbols.addresses_of([
            EVALUATOR,
            "executor_globals",
            "zend_get_executed_filename_ex",
            CALLERS[0],
            CALLERS[1],
            CALLERS[2],
        ]);
        let function = |start: Option<ElfAddress>| function_at(symbols, start?);
        let evaluator = function(evaluator)?;
        let Some(version) = version(elf) else {
            return Some(Err("an unknown version of PHP".into()));
        };
        let Some(layout) = VERSIONS.iter().position(|known| *known == version).map(layout) else {
            return Some(Err(format!("PHP {version}")));
        };
        let refuse = |kind: &str| Some(Err(format!("{kind} build of PHP {version}")));
        if elf.abi.is_none_or(|abi| abi.word() != 8) {
            return refuse("a 32-bit");
        }
        let Some(globals) = globals else { return refuse("a thread-safe") };
        if !function(file_getter).is_some_and(|it| loads_member(elf, &it, layout.function_file)) {
            return refuse("an unknown");
        }

        let frame = BorrowedFrame::of(table, &evaluator);
        let mut roles = Roles::read_hiding_unnamed(elf, symbols, role_of);
        if symbols.section(".symtab").is_none() {
            let cold = frame.map(|frame| frame.cold_parts(elf, table, &evaluator));
            roles = roles.with_evaluator(cold.unwrap_or_default());
        }
        let jit_frame = frame.filter(|_| evaluator.end - evaluator.start > MAX_LOOP);
        let callers = [a, b, c].into_iter().filter_map(function).collect();
        Some(Ok(Self { layout, globals, roles, jit_frame, callers }))
    }
}

fn role_of(name: &[u8]) -> Option<Role> {
    // A built-in function's own frame has its name, as the line has that of an instruction.
    const PREFIXES: [&str; 7] = [
        "ZEND_",
        "zif_",
        "zim_",
        "zend_call_",
        "zend_leave_helper",
        "zend_user_it_",
        "zend_fiber_",
    ];
    let name = str::from_utf8(name).ok()?;
    let is_plumbing = PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || name.starts_with("zend_generator_")
        || name.contains("_helper_SPEC")
        || CALLERS.contains(&name);
    (name == EVALUATOR).then_some(Role::Evaluator).or(is_plumbing.then_some(Role::Plumbing))
}

/// Such as `8.2`.
fn version(elf: &Elf) -> Option<String> {
    let mut segments: Vec<_> = elf.loads().collect();
    segments.sort_by_key(|segment| segment.is_executable);
    let pieces = segments.into_iter().flat_map(|segment| {
        (0..segment.file_size).step_by(PIECE as usize).map(|offset| segment.address + offset)
    });
    pieces.take(MAX_PIECES).find_map(|start| {
        let bytes = elf.loaded(start, PIECE + 64).ok()?;
        let text = &bytes[memmem::find(&bytes, VERSION_PREFIX)? + VERSION_PREFIX.len()..];
        let mut parts = text.split(|&byte| byte == b'.');
        let mut number = || str::from_utf8(parts.next()?).ok()?.parse::<u8>().ok();
        Some(format!("{}.{}", number()?, number()?))
    })
}

/// Whether `function` loads a word at `offset`, which is over 127, from a register. The member that
/// moves most between versions so shows a build whose structures are not those of its version.
fn loads_member(elf: &Elf, function: &Range<ElfAddress>, offset: u8) -> bool {
    /// `LDR Xt, [Xn, #imm]`, whose registers are the lowest 10 bits.
    const LDR: u32 = 0xf940_0000;
    const MOV: u8 = 0x8b;
    let len = (function.end - function.start).min(1024);
    let code = elf.loaded(function.start, len).unwrap_or_default();
    if elf.abi == Some(Abi::Aarch64) {
        let mut instructions = code.as_chunks().0.iter().copied().map(u32::from_le_bytes);
        return instructions.any(|it| it >> 10 == LDR >> 10 | u32::from(offset / 8));
    }
    code.windows(6).any(|it| it[0] == MOV && it[2..] == u32::from(offset).to_le_bytes())
}
