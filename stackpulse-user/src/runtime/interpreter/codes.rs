//! The functions of one language in all processes, by the keys that BPF gives them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;
use stackpulse_common::runtime::interpreter::{Link, MEMO_SLOTS, memo_slot};

use crate::model::{FrameId, FrameKind, Symbol};
use crate::runtime::interface::FrameSink;
use crate::sys::budget;
use crate::sys::shared::LazyShared;

/// When a generation has grown to about this size, the one before it goes.
const GENERATION_BYTES: usize = 16 << 20;
/// Roughly what an entry of a map takes.
const ENTRY_BYTES: usize = 128;

/// What a runtime makes of the texts of a function.
pub trait Description {
    /// The image of all its frames, such as `[python]`.
    const IMAGE: &str;

    /// The name, the file and the line at a [`Link::instruction`].
    fn symbol(&self, instruction: i32) -> Symbol;

    /// Whether the language's own backtraces leave its frames out.
    fn is_hidden(&self) -> bool {
        false
    }

    /// How much it holds on the heap.
    fn bytes(&self) -> usize;
}

struct Code<D> {
    /// It may come with a later sample.
    description: Option<D>,
    /// By instruction.
    frames: FxHashMap<i32, FrameId>,
}

impl<D: Description> Code<D> {
    fn bytes(&self) -> usize {
        self.description.as_ref().map_or(0, D::bytes) + ENTRY_BYTES * (1 + self.frames.len())
    }
}

struct Generations<D> {
    young: FxHashMap<u64, Code<D>>,
    /// Samples that are still in the rings may rely on these.
    old: FxHashMap<u64, Code<D>>,
    young_bytes: usize,
}

impl<D: Description> Generations<D> {
    /// The code with that key, which is young from now on, and the size of its generation.
    fn touch(&mut self, key: u64) -> (&mut Code<D>, &mut usize) {
        let code = self.young.entry(key).or_insert_with(|| {
            let new = || Code { description: None, frames: FxHashMap::default() };
            let code = self.old.remove(&key).unwrap_or_else(new);
            self.young_bytes += code.bytes();
            code
        });
        (code, &mut self.young_bytes)
    }
}

pub struct Codes<D> {
    memo: Arc<LazyShared>,
    generations: Generations<D>,
    /// So that all processes, and all instructions of a line, share a frame.
    by_symbol: FxHashMap<Symbol, FrameId>,
}

impl<D: Description> Codes<D> {
    pub fn new(memo: Arc<LazyShared>) -> Self {
        forget_all(&memo);
        let (young, old, by_symbol) = Default::default();
        Self { memo, generations: Generations { young, old, young_bytes: 0 }, by_symbol }
    }

    /// The frame of a link, unless the language itself hides it.
    pub(super) fn frame(&mut self, link: &Link, sink: &mut dyn FrameSink) -> Option<FrameId> {
        let (code, young_bytes) = self.generations.touch(link.key);
        if code.description.as_ref().is_some_and(D::is_hidden) {
            return None;
        }
        Some(*code.frames.entry(link.instruction).or_insert_with(|| {
            *young_bytes += ENTRY_BYTES;
            let Some(description) = &code.description else {
                return sink.add(FrameKind::Interpreted, D::IMAGE, link.first_line.into(), false);
            };
            *self.by_symbol.entry(description.symbol(link.instruction)).or_insert_with_key(|it| {
                let frame = sink.add(FrameKind::Interpreted, D::IMAGE, it.line.into(), false);
                sink.set_name(frame, it.clone(), None);
                frame
            })
        }))
    }

    /// Learns the function with that key, and tells BPF not to describe it again. If `describe`
    /// gives `None`, the next sample of the function brings its texts again.
    pub(super) fn describe(
        &mut self,
        key: u64,
        describe: impl FnOnce() -> Option<D>,
        sink: &mut dyn FrameSink,
    ) {
        let (code, young_bytes) = self.generations.touch(key);
        if code.description.is_none() {
            let Some(description) = describe() else { return };
            for (&instruction, &frame) in &code.frames {
                sink.set_name(frame, description.symbol(instruction), None);
            }
            *young_bytes += description.bytes();
            code.description = Some(description);
        }
        if let Some(memo) = self.memo.get() {
            memo.word(8 * memo_slot(key) as usize).store(key, Relaxed);
        }
    }

    /// Starts a new generation if it is time to.
    pub(super) fn trim(&mut self) {
        let Generations { young, old, young_bytes } = &mut self.generations;
        if *young_bytes > GENERATION_BYTES.min(budget::share(64)) {
            forget_all(&self.memo);
            (*old, *young_bytes) = (std::mem::take(young), 0);
            self.by_symbol.clear();
        }
    }
}

/// Has BPF describe all functions again.
fn forget_all(memo: &LazyShared) {
    let Some(memo) = memo.get() else { return };
    (0..MEMO_SLOTS as usize).for_each(|slot| memo.word(8 * slot).store(0, Relaxed));
}
