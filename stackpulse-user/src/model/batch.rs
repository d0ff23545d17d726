//! The unit in which a recording travels: from the recorder, into a spool and out of it.

use super::{Frame, Image, Loss, Naming, Sample, StackNode, Summary, Thread};

/// The next part of a recording. Definitions continue the ids of the batches before, and every id
/// refers to this batch or an earlier one. A frame's naming may come any number of batches later.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Batch {
    pub images: Vec<Image>,
    pub frames: Vec<Frame>,
    pub stacks: Vec<StackNode>,
    pub threads: Vec<Thread>,
    pub namings: Vec<Naming>,
    /// Roughly in time order.
    pub samples: Vec<Sample>,
    pub losses: Vec<Loss>,
    /// Warnings for the user, each a sentence with its cure.
    pub notes: Vec<String>,
    pub summary: Option<Summary>,
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Adds the batch that follows this one.
    pub fn append(&mut self, mut next: Self) {
        self.images.append(&mut next.images);
        self.frames.append(&mut next.frames);
        self.stacks.append(&mut next.stacks);
        self.threads.append(&mut next.threads);
        self.namings.append(&mut next.namings);
        self.samples.append(&mut next.samples);
        self.losses.append(&mut next.losses);
        self.notes.append(&mut next.notes);
        self.summary = next.summary.or(self.summary);
    }
}
