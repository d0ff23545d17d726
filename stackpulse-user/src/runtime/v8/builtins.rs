//! The code that V8 generates when it is built: its interpreter, its inline caches, and most of the
//! standard library. <https://v8.dev/blog/embedded-builtins>

use std::sync::Arc;

use object::elf::PT_GNU_EH_FRAME;

use crate::elf::{Elf, number};
use crate::model::ElfAddress;

/// They take one to three megabytes.
const LEN: std::ops::Range<u64> = 512 << 10..16 << 20;
/// Each starts at a multiple of this.
const ALIGNMENT: usize = 32;
/// The version, and the encodings that all linkers use.
const INDEX_START: &[u8] = &[1, 0x1b, 0x03, 0x3b];

/// Those that only lead from one function to the next.
const PLUMBING: [&str; 12] = [
    "AdaptorWith",
    "Baseline",
    "CEntry",
    "Call",
    "Construct",
    "DirectCEntry",
    "Interpreter",
    "JSBuiltinsConstruct",
    "JSConstruct",
    "JSEntry",
    "JSRunMicrotasksEntry",
    "ResumeGenerator",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Its frame is that of the function which it interprets.
    Interpreter,
    /// It runs one bytecode, or passes a call on. Views hide it.
    Plumbing,
    /// It takes an optimized frame apart, and builds others in its place.
    Deoptimizer,
    Other,
    /// The file is stripped.
    Unknown,
}

pub struct Builtin {
    offset: usize,
    pub name: Arc<str>,
    pub role: Role,
}

pub struct Builtins {
    pub start: ElfAddress,
    pub code: Vec<u8>,
    /// By their offsets. The first stands for those that have no symbol.
    all: Vec<Builtin>,
}

impl Builtins {
    pub fn read(elf: &Elf, symbols: Vec<(ElfAddress, Arc<str>)>) -> Option<Self> {
        let (start, end) = largest_gap(elf)?;
        let start = ElfAddress(start.0.checked_next_multiple_of(ALIGNMENT as u64)?);
        let len = Some(end - start).filter(|len| LEN.contains(len))?;
        Some(Self::new(start, elf.loaded(start, len).ok()?, symbols))
    }

    pub fn new(start: ElfAddress, code: Vec<u8>, symbols: Vec<(ElfAddress, Arc<str>)>) -> Self {
        let named = symbols.into_iter().map(|(address, name)| Builtin {
            offset: (address - start) as usize,
            role: role_of(name.trim_start_matches("Builtins_")),
            name,
        });
        let mut all = vec![Builtin { offset: 0, name: "[builtin]".into(), role: Role::Unknown }];
        all.extend(named);
        all.sort_by_key(|builtin| builtin.offset);
        Self { start, code, all }
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    /// The one at `offset`, and its number.
    pub fn at(&self, offset: usize) -> (usize, &Builtin) {
        let index = self.all.partition_point(|builtin| builtin.offset <= offset) - 1;
        (index, &self.all[index])
    }

    /// The offset of `page`, if that is a copy of some of them.
    pub fn find(&self, page: &[u8]) -> Option<usize> {
        let has_code = page.windows(2).any(|pair| pair[0] != pair[1]);
        let mut offsets = (0..self.code.len()).step_by(ALIGNMENT);
        has_code.then(|| offsets.find(|&offset| self.code[offset..].starts_with(page)))?
    }
}

fn role_of(name: &str) -> Role {
    let is_plumbing = PLUMBING.iter().any(|start| name.starts_with(start));
    match name {
        _ if name.starts_with("InterpreterEntryTrampoline") => Role::Interpreter,
        // The frames that the deoptimizer has built return to these.
        _ if name.contains("InterpreterEnterAt") => Role::Interpreter,
        _ if name.starts_with("DeoptimizationEntry") => Role::Deoptimizer,
        _ if is_plumbing || name.ends_with("Handler") => Role::Plumbing,
        _ => Role::Other,
    }
}

/// The builtins have no unwind entries, and a stripped file has no other sign of where they are.
fn largest_gap(elf: &Elf) -> Option<(ElfAddress, ElfAddress)> {
    let segment = elf.segment(PT_GNU_EH_FRAME)?;
    let index = elf.loaded(segment.address, segment.file_size.min(32 << 20)).ok()?;
    let table = index.strip_prefix(INDEX_START)?.get(8..)?;
    // Each entry has the start of a function and the address of its FDE, both from the index.
    let field = |entry: &[u8; 8], at: usize| {
        segment.address + i64::from(number(entry, at, 4).unwrap_or(0) as i32) as u64
    };
    let pairs = table.as_chunks::<8>().0.array_windows();
    let [last, next] = pairs.max_by_key(|[last, next]| field(next, 0) - field(last, 0))?;
    let len = number(&elf.loaded(field(last, 4), 16).ok()?, 12, 4)?;
    Some((field(last, 0) + len, field(next, 0)))
}
