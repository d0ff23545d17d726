//! Which generated code is at which address.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use crate::model::{Abi, ElfAddress, FrameId, Symbol};
use crate::runtime::interface::FrameSink;
use crate::symbolize::{CodeFile, Query};
use crate::unwind::{Rule, Table, loose_rule};

/// The memory that one process's index may take, and roughly what a piece takes besides its texts.
const MAX_BYTES: usize = 256 << 20;
const PIECE_BYTES: usize = 128;

/// Where in the source the code from `offset` on comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    pub offset: u32,
    pub number: u32,
    pub file: Arc<str>,
}

/// The `.eh_frame` of one function.
pub struct Unwinding {
    pub eh_frame: Box<[u8]>,
    /// The addresses that it was made for: the function's, which may move later, and its own.
    pub function: u64,
    pub address: u64,
}

#[derive(Clone)]
pub enum Code {
    /// The lines are sorted.
    Function { name: Arc<str>, lines: Option<Arc<[Line]>>, unwinding: Option<Arc<Unwinding>> },
    /// A part of an ELF file whose addresses are the run-time ones.
    Object(Arc<(Arc<CodeFile>, Table)>),
}

impl Code {
    fn bytes(&self) -> usize {
        let Self::Function { name, lines, unwinding } = self else { return PIECE_BYTES };
        let files =
            lines.as_deref().unwrap_or_default().chunk_by(|a, b| Arc::ptr_eq(&a.file, &b.file));
        let lines = files.map(|it| size_of_val(it) + it[0].file.len()).sum::<usize>();
        PIECE_BYTES + name.len() + lines + unwinding.as_ref().map_or(0, |it| it.eh_frame.len())
    }
}

#[derive(Clone)]
pub struct Change {
    pub time_ns: u64,
    /// Otherwise the time is only one before which it had not been announced.
    pub is_exact: bool,
    /// Never empty.
    pub range: Range<u64>,
    pub action: Action,
}

#[derive(Clone)]
pub enum Action {
    /// The change's range may be only a part of the code.
    Load {
        code: Code,
        start: u64,
    },
    Unload,
}

/// Tells apart the pieces of code that have been at one address.
pub type CodeId = u64;

/// Code, and where it is.
#[derive(Clone)]
pub struct Placed {
    pub id: CodeId,
    code: Code,
    start: u64,
    /// Of this piece, if later code has taken a part.
    end: u64,
}

impl Placed {
    pub fn name(&self, frame: FrameId, (pc, is_return): (u64, bool), sink: &mut dyn FrameSink) {
        match &self.code {
            Code::Function { name, lines, .. } => {
                let (offset, lines) = (pc - self.start, lines.as_deref().unwrap_or_default());
                let is_before =
                    |line: &Line| u64::from(line.offset) + u64::from(is_return) <= offset;
                let line = lines.get(lines.partition_point(is_before).saturating_sub(1));
                let symbol = Symbol {
                    file: line.map(|line| line.file.clone()),
                    line: line.map_or(0, |line| line.number),
                    ..Symbol::named(name.clone())
                };
                sink.set_name(frame, symbol, offset.try_into().ok());
            }
            Code::Object(object) => {
                sink.look_up(
                    &object.0,
                    Query { frame, address: ElfAddress(pc), is_return, function: None },
                );
            }
        }
    }

    /// What the code's own unwind tables say.
    pub fn rule(&self, abi: Abi, (pc, is_return): (u64, bool)) -> Option<Rule> {
        let instruction = ElfAddress(pc).instruction(is_return);
        match &self.code {
            // A JIT links its objects at their run-time addresses.
            Code::Object(object) => object.1.stated_rule(instruction),
            Code::Function { unwinding, .. } => {
                let Unwinding { eh_frame, function, address } = unwinding.as_deref()?;
                let unmoved = function.wrapping_add(instruction.0 - self.start);
                loose_rule(abi, (eh_frame, *address), unmoved)
            }
        }
    }

    pub fn is_object(&self) -> bool {
        matches!(self.code, Code::Object(_))
    }

    fn is_function(&self, range: Range<u64>, code: &Code) -> bool {
        matches!((&self.code, code), (Code::Function { name: own, .. }, Code::Function { name, lines: None, unwinding: None })
            if own == name && (self.start..self.end) == range)
    }
}

#[derive(Clone, Default)]
pub struct Index {
    /// By their starts. They do not overlap.
    pieces: BTreeMap<u64, Placed>,
    bytes: usize,
    last_id: CodeId,
    /// How many loads found it full.
    pub dropped: u64,
}

impl Index {
    /// The code that a frame is in. A return address belongs to the instruction before it.
    pub fn at(&self, (pc, is_return): (u64, bool)) -> Option<&Placed> {
        self.find(pc.wrapping_sub(is_return.into()))
    }

    pub fn find(&self, address: u64) -> Option<&Placed> {
        let (_, piece) = self.pieces.range(..=address).next_back()?;
        (address < piece.end).then_some(piece)
    }

    /// Returns whether the change's range now holds something else.
    pub fn apply(&mut self, Change { range, action, .. }: &Change) -> bool {
        let Action::Load { ref code, start } = *action else {
            self.clear(range);
            return true;
        };
        // A map that is written anew repeats most of itself, and a jitdump of the same code says more.
        if self.find(range.start).is_some_and(|it| it.is_function(start..range.end, code)) {
            return false;
        }
        self.clear(range);
        if self.bytes >= MAX_BYTES {
            self.dropped += 1;
        } else {
            self.last_id += 1;
            let piece = Placed { id: self.last_id, code: code.clone(), start, end: range.end };
            self.add(range.start, piece);
        }
        true
    }

    /// Keeps the objects, which cannot be read again.
    pub fn forget_functions(&mut self) {
        self.pieces.retain(|_, piece| piece.is_object());
        self.bytes = self.pieces.values().map(|piece| piece.code.bytes()).sum();
    }

    fn add(&mut self, address: u64, piece: Placed) {
        self.bytes += piece.code.bytes();
        self.pieces.insert(address, piece);
    }

    fn clear(&mut self, range: &Range<u64>) {
        while let Some((&start, piece)) = self.pieces.range_mut(..range.end).next_back()
            && piece.end > range.start
        {
            let after = (piece.end > range.end).then(|| piece.clone());
            if start < range.start {
                piece.end = range.start;
            } else {
                self.bytes -= piece.code.bytes();
                self.pieces.remove(&start);
            }
            if let Some(piece) = after {
                self.add(range.end, piece);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_load_owns_each_address() {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut index, mut owners) = (Index::default(), [None; 40]);
            for turn in 0..20 {
                let start = rng.u64(..30);
                let range = start..start + rng.u64(1..10);
                let code =
                    Code::Function { name: turn.to_string().into(), lines: None, unwinding: None };
                let (action, owner) = if rng.u8(..4) == 0 {
                    (Action::Unload, None)
                } else {
                    (Action::Load { code, start }, Some(start))
                };
                owners[start as usize..range.end as usize].fill(owner);
                let change = Change { time_ns: 0, is_exact: true, range, action };
                assert!(index.apply(&change));
                assert_eq!(std::array::from_fn(|at| Some(index.find(at as u64)?.start)), owners);
            }
        }
    }
}
