//! The user frames of a sample: native ones, its runtimes', and an interpreter's between them.

use rustc_hash::FxHashMap;

use super::code_map::{CodeMap, Found};
use super::interner::Interner;
use super::module::{Content, RuleContext};
use super::program::Process;
use crate::model::{
    FrameId, RawSample, RuntimeAddress, StackUse, Truncation, UserContext, UserStack,
};
use crate::runtime::Instances;
use crate::runtime::interface::{Interleaved, Native, Outcome};
use crate::sys::worker::Pending;
use crate::unwind::{follow, visit_one, walk};

/// Beyond this many we start afresh.
const MAX_EVALUATOR_FRAMES: usize = 1 << 16;

pub struct Unwinder {
    rule_context: RuleContext,
    /// For a native frame, the same place as a frame of an interpreter's evaluator.
    evaluator_frames: FxHashMap<FrameId, FrameId>,
    /// These three are only kept for their allocations.
    found: Vec<(Found, u64)>,
    natives: Vec<Native>,
    interleaved: Vec<Interleaved>,
}

impl Unwinder {
    pub fn new(rule_context: RuleContext) -> Self {
        let (evaluator_frames, found, natives, interleaved) = Default::default();
        Self { rule_context, evaluator_frames, found, natives, interleaved }
    }

    /// Adds the user frames to `frames`, from the leaf on, and says whether they reach the root.
    pub fn unwind(
        &mut self,
        sample: &RawSample<'_>,
        process: &Process,
        interner: &mut Interner,
        frames: &mut Vec<FrameId>,
    ) -> Result<(Outcome, StackUse), Pending> {
        let (start, mut end) = (frames.len(), frames.len());
        let mut code = CodeMap {
            mappings: &process.mappings,
            runtimes: &process.state.runtimes,
            tid: sample.tid,
            time_ns: sample.time_ns,
            rule_context: &self.rule_context,
            interner,
            frames,
            is_pending: false,
            last: None,
        };
        self.found.clear();
        let (mut outcome, used) = match sample.user {
            UserStack::None => (Ok(()), StackUse::default()),
            UserStack::Missing(reason) => (Err(reason), StackUse::default()),
            UserStack::Chain { addresses, are_calls, end: reason } => {
                let visit = |found: Found| end = found.end;
                (follow(addresses, are_calls, reason, &mut code, visit), StackUse::default())
            }
            UserStack::Copied(context) => walk(context, &mut code, |found, sp| {
                end = found.end;
                if !context.interpreted.is_empty() {
                    self.found.push((found, sp));
                }
            }),
        };
        let is_pending = code.is_pending;
        frames.truncate(if is_pending { start } else { end });
        if is_pending {
            return Err(Pending);
        }
        if let UserStack::Copied(context) = sample.user {
            if !context.interpreted.is_empty() {
                self.take_natives(frames, start);
                outcome = self.interleave(context, outcome, process, interner, frames);
            }
            outcome = context.outcome(outcome);
        }
        Ok((outcome, used))
    }

    /// Adds the frames at one address of a stack that a runtime has unwound itself.
    pub fn add_frames_at(
        &self,
        (pc, is_return): (RuntimeAddress, bool),
        time_ns: u64,
        process: &Process,
        interner: &mut Interner,
        frames: &mut Vec<FrameId>,
    ) -> Result<Outcome, Pending> {
        let mut code = CodeMap {
            mappings: &process.mappings,
            runtimes: &Instances::default(),
            tid: 0,
            time_ns,
            rule_context: &self.rule_context,
            interner,
            frames,
            is_pending: false,
            last: None,
        };
        let found = visit_one(pc, is_return, &mut code);
        if code.is_pending { Err(Pending) } else { Ok(found.map(drop).ok_or(Truncation::Unmapped)) }
    }

    /// Moves the frames from `start` on to `self.natives`, each with its place.
    fn take_natives(&mut self, frames: &mut Vec<FrameId>, start: usize) {
        self.natives.clear();
        for &(Found { pc, is_return, is_generated, end }, sp) in &self.found {
            let own = frames[start + self.natives.len()..end].iter();
            self.natives.extend(own.map(|&frame| Native {
                frame,
                pc,
                is_return,
                is_generated,
                sp,
            }));
        }
        frames.truncate(start);
    }

    fn interleave(
        &mut self,
        context: &UserContext<'_>,
        outcome: Outcome,
        process: &Process,
        interner: &mut Interner,
        frames: &mut Vec<FrameId>,
    ) -> Outcome {
        let Self { evaluator_frames, natives, interleaved, .. } = self;
        let runtimes = &process.state.runtimes;
        let outcome =
            runtimes.interleave(context.interpreted, (natives, outcome), interleaved, interner);
        if evaluator_frames.len() > MAX_EVALUATOR_FRAMES {
            evaluator_frames.clear();
        }
        let mut new_frame = |Native { frame, pc, is_return, .. }: Native| match process
            .mappings
            .find(pc)
            .map(|mapping| &mapping.content)
        {
            Some(Content::File { module, bias }) => {
                module.evaluator_frame((bias.to_elf(pc), is_return), interner)
            }
            _ => frame,
        };
        frames.extend(interleaved.drain(..).map(|frame| match frame {
            Interleaved::Frame(frame) => frame,
            Interleaved::Evaluator(native) => {
                *evaluator_frames.entry(native.frame).or_insert_with(|| new_frame(native))
            }
        }));
        outcome
    }
}
