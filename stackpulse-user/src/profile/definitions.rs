//! The definitions of a spool that is made from others. Each is written once, however many of
//! those have it, and only if a sample needs it.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::interner::Interner;
use crate::model::{
    Batch, Frame, FrameId, Image, ImageId, LabelSet, LabelSetId, Link, LinkId, Naming, Sample,
    StackId, StackNode, Symbol, Tables, Thread, ThreadId,
};

type Names = (Option<u32>, Vec<Symbol>);

#[derive(Default)]
pub struct Definitions {
    /// Those that are yet to be written.
    pub batch: Batch,
    images: Interner<Image>,
    frames: Interner<(Frame, Option<Names>)>,
    stacks: Interner<StackNode>,
    threads: Interner<Thread>,
    label_sets: Interner<LabelSet>,
    links: Interner<Link>,
}

/// The id of `value`. If that is new, `value` is added to `new`.
fn define<T: Clone + Eq + Hash>(known: &mut Interner<T>, new: &mut Vec<T>, value: T) -> u32 {
    let count = known.len();
    let id = known.intern(value);
    new.extend_from_slice(&known[count..]);
    id
}

/// From the ids of one recording to those of the new spool.
pub struct Ids<'a> {
    pub new: &'a mut Definitions,
    tables: &'a Tables,
    /// Each sample gets these, unless it has their keys.
    labels: LabelSet,
    frames: FxHashMap<FrameId, FrameId>,
    stacks: FxHashMap<StackId, StackId>,
    threads: FxHashMap<ThreadId, ThreadId>,
    label_sets: FxHashMap<Option<LabelSetId>, Option<LabelSetId>>,
}

impl<'a> Ids<'a> {
    pub fn new(tables: &'a Tables, labels: LabelSet, new: &'a mut Definitions) -> Self {
        let (frames, stacks, threads, label_sets) = Default::default();
        Self { new, tables, labels, frames, stacks, threads, label_sets }
    }

    pub fn sample(&mut self, sample: Sample) -> Sample {
        let link = sample.link.map(|id| {
            let link = self.tables.links[id.index()];
            let link =
                Link { thread: self.thread(link.thread), stack: self.stack(link.stack), ..link };
            LinkId::new(define(&mut self.new.links, &mut self.new.batch.links, link))
        });
        let (thread, stack) = (self.thread(sample.thread), self.stack(sample.stack));
        Sample { thread, stack, labels: self.label_set(sample.labels), link, ..sample }
    }

    fn thread(&mut self, id: ThreadId) -> ThreadId {
        let Definitions { threads, batch, .. } = &mut *self.new;
        let thread = || self.tables.threads[id.index()].clone();
        *self
            .threads
            .entry(id)
            .or_insert_with(|| ThreadId(define(threads, &mut batch.threads, thread())))
    }

    fn label_set(&mut self, id: Option<LabelSetId>) -> Option<LabelSetId> {
        let Definitions { label_sets, batch, .. } = &mut *self.new;
        *self.label_sets.entry(id).or_insert_with(|| {
            let own = id.map_or(&[][..], |id| self.tables.label_sets[id.index()].pairs());
            let set: LabelSet = self.labels.pairs().iter().chain(own).cloned().collect();
            let is_needed = !set.pairs().is_empty();
            is_needed.then(|| LabelSetId::new(define(label_sets, &mut batch.label_sets, set)))
        })
    }

    fn stack(&mut self, leaf: StackId) -> StackId {
        let nodes = &self.tables.stacks;
        let path = std::iter::successors(Some(leaf), |id| nodes[id.index()].caller);
        let mut unknown: Vec<_> = path.take_while(|id| !self.stacks.contains_key(id)).collect();
        while let Some(id) = unknown.pop() {
            let StackNode { caller, frame } = nodes[id.index()];
            let node =
                StackNode { caller: caller.map(|it| self.stacks[&it]), frame: self.frame(frame) };
            self.stacks.insert(
                id,
                StackId(define(&mut self.new.stacks, &mut self.new.batch.stacks, node)),
            );
        }
        self.stacks[&leaf]
    }

    fn frame(&mut self, id: FrameId) -> FrameId {
        let Definitions { images, frames, batch, .. } = &mut *self.new;
        *self.frames.entry(id).or_insert_with(|| {
            let mut frame = self.tables.frames[id.index()];
            if let Frame::Code { image, .. } = &mut frame {
                let file = self.tables.images[image.index()].clone();
                *image = ImageId(define(images, &mut batch.images, file));
            }
            let names = self.tables.any_naming(id).map(|it| (it.offset, it.symbols.clone()));
            let mut new = Vec::new();
            let id = FrameId(define(frames, &mut new, (frame, names)));
            if let Some((frame, names)) = new.pop() {
                batch.frames.push(frame);
                batch.namings.extend(names.map(|(offset, symbols)| Naming {
                    frame: id,
                    offset,
                    symbols,
                }));
            }
            id
        })
    }
}
