//! Leads each address of one sample to the file or the runtime that knows it.

use std::rc::Rc;

use super::interner::Interner;
use super::module::{Content, RuleContext};
use crate::model::{FrameId, RuntimeAddress, Truncation};
use crate::process::{Mapping, Mappings};
use crate::runtime::Instances;
use crate::runtime::interface::Location;
use crate::sys::worker::Pending;
use crate::unwind::{Code, Machine, Rule, Step};

/// The code of one process at one time.
pub struct CodeMap<'a> {
    pub mappings: &'a Mappings<Content>,
    pub runtimes: &'a Instances,
    pub tid: u32,
    pub time_ns: u64,
    pub rule_context: &'a RuleContext,
    pub interner: &'a mut Interner,
    /// Gets the frames at each address, before the walk has accepted that address.
    pub frames: &'a mut Vec<FrameId>,
    /// The walk has ended at an address that a worker is still busy with.
    pub is_pending: bool,
    /// The last frame's mapping, which is likely the next one's too.
    pub last: Option<&'a Mapping<Content>>,
}

/// An address, and the length of [`CodeMap::frames`] with its frames.
#[derive(Clone, Copy)]
pub struct Found {
    pub pc: RuntimeAddress,
    pub is_return: bool,
    pub is_generated: bool,
    pub end: usize,
}

impl Code for CodeMap<'_> {
    type Frame = Found;

    #[inline(always)]
    #[expect(clippy::inline_always, reason = "it runs for every frame")]
    fn at(
        &mut self,
        pc: RuntimeAddress,
        is_return: bool,
        machine: &mut Machine<'_>,
    ) -> Option<(Found, Rc<Step>)> {
        // A call can be the last instruction of its mapping, and a trampoline the first.
        let holds = |mapping: &&Mapping<Content>| (mapping.start..mapping.end).contains(&pc);
        let found = self.last.filter(holds).or_else(|| self.mappings.find(pc));
        let found = found.or_else(|| self.mappings.find(pc.instruction(is_return)));
        self.last = found.filter(|mapping| mapping.since_ns <= self.time_ns);
        let content = &self.last?.content;
        let is_generated = content.is_generated();

        let by_runtime = if self.runtimes.is_empty() {
            None
        } else {
            let may_be_shared = matches!(content, Content::Jit { may_be_shared: true });
            self.by_runtime(
                Location {
                    pc,
                    is_return,
                    is_generated,
                    may_be_shared,
                    tid: self.tid,
                    time_ns: self.time_ns,
                },
                machine,
            )
        };
        let step = match (by_runtime, content) {
            (Some(step), _) => step,
            (None, Content::File { module, bias }) => {
                let place = (bias.to_elf(pc), is_return);
                let known = module.rules.borrow().get(place);
                match known
                    .map_or_else(|| module.new_rule(place, self.rule_context, self.interner), Ok)
                {
                    Ok((frame, step)) => {
                        self.frames.push(frame);
                        step
                    }
                    Err(Pending) => self.stop(true),
                }
            }
            (None, Content::Jit { .. } | Content::NoCode) => return None,
        };
        Some((Found { pc, is_return, is_generated, end: self.frames.len() }, step))
    }

    fn peek(&mut self, word: RuntimeAddress, machine: &mut Machine<'_>) -> Option<Rc<Step>> {
        if self.mappings.find(word)?.content.is_generated() {
            return Some(Step::shared(Rule::UnprovenFramePointer));
        }
        let len = self.frames.len();
        let found = self.at(word, true, machine);
        self.frames.truncate(len);
        found.map(|(_, step)| step)
    }
}

impl CodeMap<'_> {
    #[inline(never)]
    fn by_runtime(&mut self, at: Location, machine: &mut Machine<'_>) -> Option<Rc<Step>> {
        let step = self.runtimes.step(at, machine, self.frames, self.interner);
        step.unwrap_or_else(|unready| Some(self.stop(unready.give_up().is_err())))
    }

    #[cold]
    fn stop(&mut self, is_pending: bool) -> Rc<Step> {
        self.is_pending = is_pending;
        Step::shared(Rule::Stop(Truncation::Stalled))
    }
}
