//! Defines anew, in a renewed recording, what some samples of the one before refer to.

use rustc_hash::FxHashMap;

use super::interner::Interner;
use crate::model::{Frame, FrameId, Naming, Sample, StackId, Tables, ThreadId};
use crate::runtime::interface::FrameSink;

pub struct Adoption<'a> {
    tables: &'a Tables,
    interner: &'a mut Interner,
    frames: FxHashMap<FrameId, FrameId>,
    stacks: FxHashMap<StackId, StackId>,
    threads: FxHashMap<ThreadId, ThreadId>,
}

impl<'a> Adoption<'a> {
    pub fn new(tables: &'a Tables, interner: &'a mut Interner) -> Self {
        let (frames, stacks, threads) = Default::default();
        Self { tables, interner, frames, stacks, threads }
    }

    /// Gives `sample` the new ids. `None` if the tables lack it, as those of a failed sink do.
    pub fn adopt(&mut self, sample: &mut Sample) -> Option<()> {
        let Self { tables, interner, threads, .. } = self;
        let thread = tables.threads.get(sample.thread.index())?;
        sample.thread =
            *threads.entry(sample.thread).or_insert_with(|| interner.thread(thread.clone()));
        if let Some(labels) = &mut sample.labels {
            *labels = interner.labels(tables.label_sets.get(labels.index())?);
        }
        sample.stack = self.stack(sample.stack)?;
        Some(())
    }

    fn stack(&mut self, old: StackId) -> Option<StackId> {
        if !self.stacks.contains_key(&old) {
            self.tables.stacks.get(old.index())?;
            let frames: Vec<FrameId> = self.tables.walk(old).map(|it| self.frame(it)).collect();
            self.stacks.insert(old, self.interner.stack(&frames)?);
        }
        Some(self.stacks[&old])
    }

    fn frame(&mut self, old: FrameId) -> FrameId {
        let Self { tables, interner, frames, .. } = self;
        *frames.entry(old).or_insert_with(|| match tables.frames[old.index()] {
            Frame::Truncated(reason) => interner.truncated(reason),
            Frame::Code { kind, image, address, is_return, tier } => {
                let image = &tables.images[image.index()];
                let image = interner.image(&image.path, image.build_id.clone());
                let frame = interner.frame(kind, image, address, is_return);
                tier.inspect(|&tier| interner.set_tier(frame, tier));
                let naming = tables.any_naming(old).map(|it| Naming { frame, ..it.clone() });
                interner.batch.namings.extend(naming);
                frame
            }
        })
    }
}
