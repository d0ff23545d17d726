//! The unit in which a recording travels: from the recorder, into a spool and out of it.

use super::frame::{Frame, Image, Naming};
use super::label::LabelSet;
use super::sample::{Link, Loss, PeriodChange, Sample, StackNode, Thread};
use super::summary::Summary;

/// The next part of a recording. Definitions continue the ids of the batches before, and every id
/// refers to this batch or an earlier one. A frame's naming may come any number of batches later.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Batch {
    pub images: Vec<Image>,
    pub frames: Vec<Frame>,
    pub stacks: Vec<StackNode>,
    pub threads: Vec<Thread>,
    pub label_sets: Vec<LabelSet>,
    pub links: Vec<Link>,
    pub namings: Vec<Naming>,
    /// Roughly in time order.
    pub samples: Vec<Sample>,
    pub periods: Vec<PeriodChange>,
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
        self.label_sets.append(&mut next.label_sets);
        self.links.append(&mut next.links);
        self.namings.append(&mut next.namings);
        self.samples.append(&mut next.samples);
        self.periods.append(&mut next.periods);
        self.losses.append(&mut next.losses);
        self.notes.append(&mut next.notes);
        self.summary = next.summary.or(self.summary);
    }
}
