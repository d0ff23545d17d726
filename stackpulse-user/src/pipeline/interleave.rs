//! The way of a sample that has an interpreter's frames besides its native ones.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::code_map::CodeMap;
use crate::model::{FrameId, RuntimeAddress, StackUse, Truncation, UserContext};
use crate::runtime::{Native, Woven};
use crate::unwind::{Code, Step, walk};

/// Beyond this many we start afresh.
const MAX_FOLDED: usize = 1 << 16;

#[derive(Default)]
pub struct Interleaver {
    /// For a native frame, the same place as a frame of the evaluator.
    folded: FxHashMap<FrameId, FrameId>,
    /// These two are only kept for their allocations.
    natives: Vec<Native>,
    woven: Vec<Woven>,
}

/// Also tells where each frame was.
struct Located<'a, 'b>(&'a mut CodeMap<'b>);

impl Code for Located<'_, '_> {
    type Frame = Native;

    fn at(&mut self, pc: RuntimeAddress, is_return: bool) -> Option<(Native, Rc<Step>)> {
        let (frame, step) = self.0.at(pc, is_return)?;
        Some((Native { frame, pc, is_return, sp: 0 }, step))
    }
}

impl Interleaver {
    /// Adds the user frames to `frames`, from the leaf on.
    pub fn walk(
        &mut self,
        context: &UserContext<'_>,
        sites: &mut CodeMap<'_>,
        frames: &mut Vec<FrameId>,
    ) -> (Result<(), Truncation>, StackUse) {
        let Self { folded, natives, woven } = self;
        natives.clear();
        let (outcome, used) =
            walk(context, &mut Located(sites), |native, sp| natives.push(Native { sp, ..native }));
        let outcome =
            sites.runtimes.weave(context.interpreted, (natives, outcome), woven, sites.interner);
        if folded.len() > MAX_FOLDED {
            folded.clear();
        }
        frames.extend(woven.drain(..).map(|frame| match frame {
            Woven::Frame(frame) => frame,
            Woven::Folded(native) => *folded.entry(native.frame).or_insert_with(|| {
                sites.evaluator(native.pc, native.is_return).unwrap_or(native.frame)
            }),
        }));
        (outcome, used)
    }
}
