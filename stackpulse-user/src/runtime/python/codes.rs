//! The code objects of all processes, by the keys that BPF gives them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;
use stackpulse_common::FromBytes;
use stackpulse_common::runtime::python::{Link, MEMO_SLOTS, Text, memo_slot};

use super::import_roots::ImportRoots;
use super::lines;
use crate::model::{FrameId, FrameKind, Symbol};
use crate::runtime::interface::FrameSink;
use crate::sys::shared::LazyShared;

/// When a generation has grown to about this size, the one before it goes.
const GENERATION_BYTES: usize = 16 << 20;
/// Roughly what an entry of a map takes.
const ENTRY_BYTES: usize = 128;
const IMAGE: &str = "[python]";

/// The texts of a code object, as BPF copied them.
#[derive(Clone, Copy)]
pub struct Texts<'a>([(u32, &'a [u8]); 3]);

impl<'a> Texts<'a> {
    pub fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        let mut take = || {
            let Text { len, unit } = Text::take(bytes)?;
            Some((unit, &bytes.split_off(..(len as usize).next_multiple_of(8))?[..len as usize]))
        };
        Some(Self([take()?, take()?, take()?]))
    }
}

struct Description {
    name: Arc<str>,
    file: Arc<str>,
    minor: u8,
    first_line: u32,
    lines: Box<[u8]>,
}

impl Description {
    fn new(
        Texts([name, file, (_, lines)]): Texts<'_>,
        (minor, roots): (u8, &ImportRoots),
        first_line: u32,
    ) -> Option<Self> {
        let (name, file) = (string(name)?, string(file)?);
        let module = roots.module_path(&file);
        Some(Self {
            // Readers add the name of a file that is in no package.
            name: if module.contains('/') { format!("{name} ({module})").into() } else { name },
            file,
            minor,
            first_line,
            lines: lines.into(),
        })
    }

    fn symbol(&self, instruction: i32) -> Symbol {
        let line = lines::line(self.minor, &self.lines, self.first_line, instruction);
        Symbol {
            file: Some(self.file.clone()),
            line,
            start_line: self.first_line,
            ..Symbol::named(self.name.clone())
        }
    }

    /// From 3.13 on, a frame of this code lies under each inlined call of `__init__`.
    fn is_trampoline(&self) -> bool {
        self.first_line == 0 && self.name == self.file
    }
}

/// Latin-1, UCS-2 or UCS-4.
fn string((unit, bytes): (u32, &[u8])) -> Option<Arc<str>> {
    let character = |bytes: &[u8]| {
        let code = bytes.iter().rfold(0, |code, &byte| code << 8 | u32::from(byte));
        char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER)
    };
    let characters = || bytes.chunks_exact(unit as usize).map(character).collect::<String>().into();
    matches!(unit, 1 | 2 | 4).then(characters)
}

#[derive(Default)]
struct Code {
    /// It may come with a later sample.
    description: Option<Description>,
    /// By instruction.
    frames: FxHashMap<i32, FrameId>,
}

impl Code {
    fn bytes(&self) -> usize {
        let texts =
            self.description.as_ref().map(|it| it.name.len() + it.file.len() + it.lines.len());
        texts.unwrap_or(0) + ENTRY_BYTES * (1 + self.frames.len())
    }
}

pub struct Codes {
    memo: Arc<LazyShared>,
    young: FxHashMap<u64, Code>,
    /// Samples that are still in the rings may rely on these.
    old: FxHashMap<u64, Code>,
    young_bytes: usize,
    /// So that all processes, and all instructions of a line, share a frame.
    by_symbol: FxHashMap<Symbol, FrameId>,
}

impl Codes {
    pub fn new(memo: Arc<LazyShared>) -> Self {
        forget_all(&memo);
        let (young, old, by_symbol) = Default::default();
        Self { memo, young, old, young_bytes: 0, by_symbol }
    }

    /// The frame of a link, unless Python itself hides it.
    pub fn frame(&mut self, link: &Link, sink: &mut dyn FrameSink) -> Option<FrameId> {
        let Self { young, old, young_bytes, by_symbol, .. } = self;
        let code = young_code(young, old, young_bytes, link.key);
        if code.description.as_ref().is_some_and(Description::is_trampoline) {
            return None;
        }
        Some(*code.frames.entry(link.instruction).or_insert_with(|| {
            *young_bytes += ENTRY_BYTES;
            let Some(description) = &code.description else {
                return sink.add(FrameKind::Interpreted, IMAGE, link.first_line.into(), false);
            };
            *by_symbol.entry(description.symbol(link.instruction)).or_insert_with_key(|symbol| {
                let frame = sink.add(FrameKind::Interpreted, IMAGE, symbol.line.into(), false);
                sink.set_name(frame, symbol.clone(), None);
                frame
            })
        }))
    }

    /// Learns the code of a link, and tells BPF not to describe it again. `process` has the
    /// interpreter's minor version.
    pub fn describe(
        &mut self,
        link: &Link,
        texts: Texts<'_>,
        process: (u8, &ImportRoots),
        sink: &mut dyn FrameSink,
    ) {
        let code = young_code(&mut self.young, &mut self.old, &mut self.young_bytes, link.key);
        if code.description.is_none() {
            let Some(description) = Description::new(texts, process, link.first_line) else {
                return;
            };
            for (&instruction, &frame) in &code.frames {
                sink.set_name(frame, description.symbol(instruction), None);
            }
            code.description = Some(description);
            self.young_bytes += code.bytes();
        }
        if let Some(memo) = self.memo.get() {
            memo.word(8 * memo_slot(link.key) as usize).store(link.key, Relaxed);
        }
    }

    /// Starts a new generation if it is time to.
    pub fn trim(&mut self) {
        if self.young_bytes > GENERATION_BYTES {
            forget_all(&self.memo);
            (self.old, self.young_bytes) = (std::mem::take(&mut self.young), 0);
            self.by_symbol.clear();
        }
    }
}

/// Has BPF describe all code again.
fn forget_all(memo: &LazyShared) {
    let Some(memo) = memo.get() else { return };
    (0..MEMO_SLOTS as usize).for_each(|slot| memo.word(8 * slot).store(0, Relaxed));
}

fn young_code<'a>(
    young: &'a mut FxHashMap<u64, Code>,
    old: &mut FxHashMap<u64, Code>,
    young_bytes: &mut usize,
    key: u64,
) -> &'a mut Code {
    young.entry(key).or_insert_with(|| {
        let code = old.remove(&key).unwrap_or_default();
        *young_bytes += code.bytes();
        code
    })
}
