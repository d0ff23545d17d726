//! The definitions of a recording, gathered from its batches.

use super::batch::Batch;
use super::frame::{Frame, Image, Naming};
use super::ids::{FrameId, StackId};
use super::label::LabelSet;
use super::sample::{Link, StackNode, Thread};

/// What ids refer to. It grows with distinct stacks, not with samples.
#[derive(Clone, Debug, Default)]
pub struct Tables {
    pub images: Vec<Image>,
    pub frames: Vec<Frame>,
    pub stacks: Vec<StackNode>,
    pub threads: Vec<Thread>,
    pub label_sets: Vec<LabelSet>,
    pub links: Vec<Link>,
    namings: Vec<Option<Naming>>,
}

impl Tables {
    /// Moves the definitions out of `batch`, and leaves the rest there.
    pub fn absorb(&mut self, batch: &mut Batch) {
        self.images.append(&mut batch.images);
        self.frames.append(&mut batch.frames);
        self.stacks.append(&mut batch.stacks);
        self.threads.append(&mut batch.threads);
        self.label_sets.append(&mut batch.label_sets);
        self.links.append(&mut batch.links);
        self.namings.resize(self.frames.len(), None);
        for naming in batch.namings.drain(..) {
            let index = naming.frame.index();
            self.namings[index] = Some(naming);
        }
    }

    /// The frame's names, which are never empty.
    pub fn naming(&self, frame: FrameId) -> Option<&Naming> {
        self.any_naming(frame).filter(|naming| !naming.symbols.is_empty())
    }

    /// Also one that has no names, and only says where the frame's function starts.
    pub fn any_naming(&self, frame: FrameId) -> Option<&Naming> {
        self.namings[frame.index()].as_ref()
    }

    /// A stack's frames, from the leaf to the root.
    pub fn walk(&self, stack: StackId) -> impl Iterator<Item = FrameId> {
        let node = |id: StackId| self.stacks[id.index()];
        std::iter::successors(Some(node(stack)), move |callee| callee.caller.map(node))
            .map(|node| node.frame)
    }
}
