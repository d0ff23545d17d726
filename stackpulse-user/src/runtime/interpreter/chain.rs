//! Puts an interpreter's frames between the native ones.
//!
//! One call of the evaluator runs a group of frames, of which the outermost is flagged as its
//! entry. Each group stands just inside the native frame of its call.

use stackpulse_common::runtime::interpreter::{Link, LinkFlags};

use super::codes::{Codes, Description};
use super::links::{Links, Text};
use super::roles::Role;
use crate::model::{FrameId, Truncation};
use crate::runtime::interface::{FrameSink, Interleaved, Native, Outcome};

/// The native frames of a sample, and whether they reach its root.
type Unwound<'a> = (&'a [Native], Outcome);

/// The interpreter's side of a sample, from its leaf. It is kept for its allocations.
#[derive(Default)]
pub struct Chain {
    frames: Vec<FrameId>,
    /// Why outer frames are missing.
    pub(super) truncation: Option<Truncation>,
    /// Where in `frames` each group ends.
    pub(super) ends: Vec<usize>,
    /// The groups whose entry is a [`LinkFlags::DESTRUCTOR`].
    destructors: Vec<usize>,
    /// Each [`Link::anchor`], and whether its link ends the chain.
    anchors: Vec<(u64, bool)>,
    /// The place in `frames` of each function in C, and its address.
    pub(super) builtins: Vec<(usize, u64)>,
    /// The index of the native frame of each call of the evaluator. It is past the last for a call
    /// that unwinding did not reach.
    pub(super) calls: Vec<usize>,
    /// How many of the innermost groups have no call: they are about to start, or have just ended.
    pub(super) lone_groups: usize,
    /// The same for calls without a group.
    pub(super) lone_calls: usize,
}

impl Chain {
    /// Reads a sample's links. `describe` gets the `N` texts of each function that is new.
    pub fn read<D: Description, const N: usize>(
        &mut self,
        mut links: Links<'_>,
        codes: &mut Codes<D>,
        mut describe: impl FnMut(&Link, [Text<'_>; N]) -> Option<D>,
        sink: &mut dyn FrameSink,
    ) {
        self.frames.clear();
        self.ends.clear();
        self.destructors.clear();
        self.anchors.clear();
        self.builtins.clear();
        codes.trim();
        // The frames after this many have come in the reverse order.
        let mut in_order = 0;
        self.truncation = loop {
            let Some(link) = links.link() else { break Some(Truncation::StackLimit) };
            let has = |flags| link.flags.intersects(flags);
            if !has(LinkFlags::OUTER_FIRST | LinkFlags::BROKEN) {
                self.frames[in_order..].reverse();
            }
            if has(LinkFlags::DESCRIBED) {
                let Some(texts) = links.texts() else { break Some(Truncation::Unreadable) };
                codes.describe(link.key, || describe(&link, texts), sink);
            }
            if has(LinkFlags::FUNCTION)
                && let Some(frame) = codes.frame(&link, sink)
            {
                self.builtins
                    .extend(has(LinkFlags::BUILTIN).then_some((self.frames.len(), link.anchor)));
                self.frames.push(frame);
            }
            if link.anchor != 0 && !has(LinkFlags::BUILTIN) {
                self.anchors.push((link.anchor, has(LinkFlags::END)));
            }
            if !has(LinkFlags::OUTER_FIRST | LinkFlags::BROKEN) {
                in_order = self.frames.len();
            }
            if has(LinkFlags::EXTENDS_GROUP) && self.grouped() < self.frames.len() {
                self.ends.pop();
                self.ends.push(self.frames.len());
            }
            if has(LinkFlags::ENTRY) {
                self.destructors.extend(has(LinkFlags::DESTRUCTOR).then_some(self.ends.len()));
                self.ends.push(self.frames.len());
            }
            if has(LinkFlags::IN_TRANSITION) {
                break Some(Truncation::InTransition);
            }
            if has(LinkFlags::END | LinkFlags::BROKEN) {
                // Only functions in C run outside of any call of the evaluator.
                let outside = self.builtins.iter().filter(|(frame, _)| *frame >= self.grouped());
                let is_whole =
                    has(LinkFlags::END) && self.grouped() + outside.count() == self.frames.len();
                break (!is_whole).then_some(Truncation::Unreadable);
            }
        };
        // A reversed run that was cut short lacks its inner frames.
        self.frames.truncate(in_order.max(self.grouped()));
    }

    /// How many of the frames are in groups whose entry was reached.
    fn grouped(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    /// Finds each group's call as the native frame that holds the next anchor. That needs no symbol.
    pub fn place_by_anchors(
        &mut self,
        (natives, outcome): Unwound<'_>,
        role: impl Fn(usize) -> Role,
    ) {
        self.calls.clear();
        for &(anchor, is_last) in &self.anchors {
            let from = self.calls.last().map_or(0, |last| last + 1);
            let holds =
                |&index: &usize| (natives[index].sp..natives[index + 1].sp).contains(&anchor);
            let mut holders = (from..natives.len().saturating_sub(1)).filter(holds).peekable();
            if holders.peek().is_some() {
                // Greenlet keeps an anchor in a frame of its own.
                self.calls.extend(holders.find(|&index| role(index) != Role::Foreign));
            } else if !(is_last && outcome.is_ok()) {
                // But a greenlet's last anchor is in its creator's frame, beyond its root.
                self.calls.push(natives.len());
            }
        }
        self.set_lone(self.truncation.is_none());
    }

    /// Takes the native frames of [`Role::Evaluator`] for the calls, one for each group.
    pub fn place_by_evaluators(
        &mut self,
        (natives, outcome): Unwound<'_>,
        role: impl Fn(usize) -> Role,
    ) {
        self.calls.clear();
        self.calls.extend((0..natives.len()).filter(|&index| role(index) == Role::Evaluator));
        let are_whole = self.truncation.is_none() && outcome.is_ok();
        for &group in self.destructors.iter().filter(|_| are_whole) {
            // The destructor's caller is freeing the variables of its last frame, which is unlinked.
            if self.calls.len() > self.ends.len().max(group + 1) {
                self.calls.remove(group + 1);
            }
        }
        self.set_lone(are_whole);
        if are_whole && self.ends.len().abs_diff(self.calls.len()) > 1 {
            // No order would be more than a guess, so all frames follow the innermost call.
            self.ends.clear();
            self.calls.clear();
            self.truncation = Some(Truncation::Unreadable);
        } else if outcome.is_err() {
            self.calls.resize(self.calls.len().max(self.ends.len()), natives.len());
        }
    }

    /// An evaluator is called and links its frame one after the other, so the innermost of either
    /// may have no partner. That shows only if all of both `are_counted`.
    fn set_lone(&mut self, are_counted: bool) {
        let (groups, calls) = (self.ends.len(), self.calls.len());
        self.lone_groups = usize::from(are_counted && groups == calls + 1);
        self.lone_calls = usize::from(are_counted && calls == groups + 1);
    }

    /// Whether the native frame with that index was found to be a call of the evaluator.
    pub fn is_call(&self, index: usize) -> bool {
        self.calls.binary_search(&index).is_ok()
    }

    /// Adds all frames to `out`, from the leaf on, and says whether they reach the root.
    pub fn weave(
        &self,
        (natives, outcome): Unwound<'_>,
        role: impl Fn(usize) -> Role,
        out: &mut Vec<Interleaved>,
    ) -> Outcome {
        let starts = std::iter::once(0).chain(self.ends.iter().copied());
        let groups = starts.zip(&self.ends).map(|(start, &end)| &self.frames[start..end]);
        let calls = self.calls.iter().skip(self.lone_calls);
        let mut groups = groups.skip(self.lone_groups).zip(calls).peekable();
        let add = |group: &[FrameId], out: &mut Vec<Interleaved>| {
            out.extend(group.iter().copied().map(Interleaved::Frame));
        };
        for (index, native) in natives.iter().enumerate() {
            if let Some((group, _)) = groups.next_if(|&(_, &call)| call == index) {
                add(group, out);
                out.push(Interleaved::Evaluator(*native));
                continue;
            }
            out.push(match role(index) {
                Role::Redundant => continue,
                Role::Evaluator if self.truncation.is_some() && groups.peek().is_none() => break,
                // One that has frames which we do not know must not vanish.
                Role::Evaluator if index > 0 && !self.is_call(index) => {
                    Interleaved::Frame(native.frame)
                }
                Role::Evaluator | Role::Plumbing => Interleaved::Evaluator(*native),
                Role::Foreign | Role::Other => Interleaved::Frame(native.frame),
            });
        }
        if outcome.is_err() {
            groups.for_each(|(group, _)| add(group, out));
        }
        add(&self.frames[self.grouped()..], out);
        self.truncation.map_or(outcome, Err)
    }
}
