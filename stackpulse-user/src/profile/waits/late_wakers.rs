//! Gives its waker to all of a long wait, whose first pieces are written before it has one.

use rustc_hash::FxHashMap;

use super::intervals::Piece;
use crate::model::{Sample, State, ThreadId};

/// By thread, the pieces of the wait that is not over.
#[derive(Default)]
pub struct LateWakers(FxHashMap<ThreadId, Vec<Sample>>);

impl LateWakers {
    /// The samples that are settled by now.
    pub fn pass(&mut self, samples: &[Sample]) -> Vec<Sample> {
        let mut settled = Vec::with_capacity(samples.len());
        for sample in samples {
            let piece = Piece::of(sample, 0);
            let is_blocked =
                matches!(sample.state, State::Sleeping | State::DiskWait | State::GilWait);
            if !is_blocked || !piece.stands_for_itself() {
                settled.push(*sample);
                continue;
            }
            let open = self.0.entry(sample.thread).or_default();
            let goes_on =
                |last: &Sample| last.state == sample.state && Piece::of(last, 0).leads_to(&piece);
            if !open.last().is_some_and(goes_on) {
                settled.append(open);
            }
            open.push(*sample);
            if sample.link.is_some() {
                settled.extend(open.drain(..).map(|it| Sample { link: sample.link, ..it }));
            }
        }
        settled
    }

    pub fn finish(self) -> Vec<Sample> {
        self.0.into_values().flatten().collect()
    }
}
