//! The samples of a live stream, which tell what was taken and what was given back.

use std::collections::BTreeMap;

use super::coded::coded_enum;
use super::ids::{LabelSetId, StackId, StreamId, ThreadId};
use super::sample::Sample;

coded_enum! {
    /// What a sample does to the amount that its thread, stack and labels hold. One that takes away
    /// repeats the fields of the one that it undoes.
    Change("change") {
        Acquired = 1, "acquired";
        Released = 2, "released";
        /// Released as its process exited, or started another program.
        Exited = 3, "exited";
        /// Acquired before this spool began.
        Carried = 4, "carried";
        /// Released as the kernel killed its process for lack of memory.
        Killed = 5, "killed";
    }
}

impl Change {
    /// 1 if it adds, -1 if it takes away, and 0 if we cannot tell.
    pub fn sign(self) -> i64 {
        match self {
            Self::Acquired | Self::Carried => 1,
            Self::Released | Self::Exited | Self::Killed => -1,
            Self::Unknown(_) => 0,
        }
    }
}

impl Sample {
    /// What it adds to the total of its stream.
    pub fn signed_weight(&self) -> i64 {
        i64::try_from(self.weight).unwrap_or(i64::MAX) * self.change.map_or(1, Change::sign)
    }
}

/// The CPU, the weight and the count come last.
type Item = (StreamId, StackId, ThreadId, Option<LabelSetId>, u32, u64, u32);

/// What the live streams of a recording hold after some of its samples.
#[derive(Clone, Default)]
pub struct Inventory(BTreeMap<Item, u32>);

impl Inventory {
    /// Passes over the samples of other streams.
    pub fn apply<'a>(&mut self, samples: impl IntoIterator<Item = &'a Sample>) {
        for it in samples {
            let Some(change) = it.change else { continue };
            let item = (it.stream, it.stack, it.thread, it.labels, it.cpu, it.weight, it.count);
            let copies = self.0.entry(item).or_default();
            *copies = copies.saturating_add_signed(change.sign() as i32);
            if *copies == 0 {
                self.0.remove(&item);
            }
        }
    }

    /// A sample for each thing that is held.
    pub fn samples(&self, time_ns: u64, change: Change) -> impl Iterator<Item = Sample> {
        self.0.iter().flat_map(move |(&item, &copies)| {
            let (stream, stack, thread, labels, cpu, weight, count) = item;
            let plain = Sample::new(stream, time_ns, thread, stack, weight);
            let sample = Sample { cpu, count, labels, change: Some(change), ..plain };
            std::iter::repeat_n(sample, copies as usize)
        })
    }
}
