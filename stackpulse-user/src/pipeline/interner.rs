//! Gives ids to frames, stacks and threads, and gathers the new ones in a batch.

use std::cmp::Ordering;
use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::model::{
    Batch, BuildId, Frame, FrameId, FrameKind, Gil, Image, ImageId, LabelSet, LabelSetId, Link,
    LinkId, Naming, StackId, StackNode, Symbol, Thread, ThreadId, Tier, Truncation,
};
use crate::runtime::interface::FrameSink;
use crate::symbolize::{CodeFile, CodeImage, Query};
use crate::sys::budget;

/// Beyond this we forget the stacks, and write again those that come back. It is a little below
/// seven eighths of a power of two, where the map would double.
const MAX_STACKS: usize = 450_000;
/// With the room that a map keeps free.
const STACK_BYTES: usize = 64;
/// Likewise for sets of labels.
const MAX_LABEL_SETS: usize = 1 << 14;
/// And for links.
const MAX_LINKS: usize = 1 << 16;
/// How many notes on files and processes a recording holds. The others are only logged.
const MAX_NOTES: u32 = 100;
/// Beyond this we forget which notes were told.
const MAX_TOLD: usize = 1 << 14;

/// Frames to name, by [`CodeImage::key`].
pub type Requests = FxHashMap<usize, (CodeImage, Vec<Query>)>;

#[derive(Default)]
pub struct Interner {
    pub batch: Batch,
    pub requests: Requests,
    images: FxHashMap<Image, ImageId>,
    truncations: FxHashMap<Truncation, FrameId>,
    label_sets: FxHashMap<LabelSet, LabelSetId>,
    /// The sets that say nothing but that, as those of most of Python's samples do.
    gil_labels: [Option<LabelSetId>; Gil::ALL.len()],
    links: FxHashMap<Link, LinkId>,
    /// By the caller's id in the high half, and the frame's in the low.
    stacks: FxHashMap<u64, StackId>,
    /// The last stack, from its root. The next one mostly starts the same.
    last: Vec<(FrameId, StackId)>,
    /// The notes, by their hashes.
    told: FxHashSet<u64>,
    note_count: u32,
    frame_count: u32,
    stack_count: u32,
    thread_count: u32,
    label_set_count: u32,
    link_count: u32,
}

fn next(count: &mut u32) -> u32 {
    std::mem::replace(count, *count + 1)
}

impl Interner {
    pub fn image(&mut self, path: &str, build_id: Option<BuildId>) -> ImageId {
        let id = ImageId(self.images.len() as u32);
        *self.images.entry(Image { path: path.into(), build_id }).or_insert_with_key(|image| {
            self.batch.images.push(image.clone());
            id
        })
    }

    /// A new frame. The caller remembers it, next to whatever else it keeps for the address.
    pub fn frame(
        &mut self,
        kind: FrameKind,
        image: ImageId,
        address: u64,
        is_return: bool,
    ) -> FrameId {
        self.batch.frames.push(Frame::Code { kind, image, address, is_return, tier: None });
        FrameId(next(&mut self.frame_count))
    }

    pub fn truncated(&mut self, reason: Truncation) -> FrameId {
        *self.truncations.entry(reason).or_insert_with(|| {
            self.batch.frames.push(Frame::Truncated(reason));
            FrameId(next(&mut self.frame_count))
        })
    }

    pub fn labels(&mut self, labels: &LabelSet) -> LabelSetId {
        if let Some(&known) = self.label_sets.get(labels) {
            return known;
        }
        if self.label_sets.len() == MAX_LABEL_SETS {
            self.label_sets.clear();
        }
        let id = LabelSetId::new(next(&mut self.label_set_count));
        self.batch.label_sets.push(labels.clone());
        self.label_sets.insert(labels.clone(), id);
        id
    }

    /// A sample's labels, with the one that tells of the GIL.
    pub fn labels_with_gil(
        &mut self,
        labels: Option<&LabelSet>,
        gil: Option<Gil>,
    ) -> Option<LabelSetId> {
        let Some(gil) = gil else { return labels.map(|labels| self.labels(labels)) };
        if let Some(labels) = labels {
            return Some(self.labels(&labels.with(Gil::LABEL, gil.name())));
        }
        if self.gil_labels[gil as usize].is_none() {
            let alone = LabelSet::default().with(Gil::LABEL, gil.name());
            self.gil_labels[gil as usize] = Some(self.labels(&alone));
        }
        self.gil_labels[gil as usize]
    }

    pub fn link(&mut self, link: Link) -> LinkId {
        if self.links.len() == MAX_LINKS {
            self.links.clear();
        }
        *self.links.entry(link).or_insert_with(|| {
            self.batch.links.push(link);
            LinkId::new(next(&mut self.link_count))
        })
    }

    /// Has the namer name a frame.
    pub fn request(&mut self, image: CodeImage, query: Query) {
        self.requests.entry(image.key()).or_insert_with(|| (image, Vec::new())).1.push(query);
    }

    /// Names a frame whose function is known already.
    pub fn name(&mut self, frame: FrameId, function: Arc<str>, offset: Option<u32>) {
        self.batch.namings.push(Naming { frame, offset, symbols: vec![Symbol::named(function)] });
    }

    /// Allocates nothing for a stack that it has seen. `None` if there is no frame.
    pub fn stack(&mut self, leaf_first: &[FrameId]) -> Option<StackId> {
        let shared = self
            .last
            .iter()
            .zip(leaf_first.iter().rev())
            .take_while(|((last, _), frame)| last == *frame)
            .count();
        self.last.truncate(shared);
        if self.stacks.len() > MAX_STACKS.min(budget::share(16) / STACK_BYTES) {
            self.stacks.clear();
        }
        let mut caller = self.last.last().map(|&(_, stack)| stack);
        for &frame in leaf_first.iter().rev().skip(shared) {
            let key =
                u64::from(caller.map_or(u32::MAX, |caller| caller.0)) << 32 | u64::from(frame.0);
            let stack = *self.stacks.entry(key).or_insert_with(|| {
                self.batch.stacks.push(StackNode { caller, frame });
                StackId(next(&mut self.stack_count))
            });
            self.last.push((frame, stack));
            caller = Some(stack);
        }
        caller
    }

    pub fn forget_stacks(&mut self) {
        self.stacks = FxHashMap::default();
    }

    pub fn thread(&mut self, thread: Thread) -> ThreadId {
        self.batch.threads.push(thread);
        ThreadId(next(&mut self.thread_count))
    }

    /// What has gathered since the last call.
    pub fn take(&mut self) -> (Batch, Requests) {
        let samples = Vec::with_capacity(self.batch.samples.len() * 5 / 4);
        let batch = std::mem::replace(&mut self.batch, Batch { samples, ..Batch::default() });
        (batch, std::mem::take(&mut self.requests))
    }

    /// Tells the user, once.
    pub fn note(&mut self, note: String) {
        if self.tell_once(&note) {
            match next(&mut self.note_count).cmp(&MAX_NOTES) {
                Ordering::Less => self.batch.notes.push(note),
                Ordering::Equal => self.batch.notes.push(format!(
                    "there were more than {MAX_NOTES} notes; the recorder's messages have the rest"
                )),
                Ordering::Greater => {}
            }
        }
    }

    /// The same for a note on the whole recording, which no number of others may crowd out.
    pub fn note_on_recording(&mut self, note: String) {
        if self.tell_once(&note) {
            self.batch.notes.push(note);
        }
    }

    fn tell_once(&mut self, note: &str) -> bool {
        if self.told.len() == MAX_TOLD {
            self.told.clear();
        }
        let is_new = self.told.insert(FxBuildHasher.hash_one(note));
        if is_new {
            log::warn!("{note}");
        }
        is_new
    }
}

impl FrameSink for Interner {
    fn add(&mut self, kind: FrameKind, path: &str, address: u64, is_return: bool) -> FrameId {
        let image = self.image(path, None);
        self.frame(kind, image, address, is_return)
    }

    fn set_tier(&mut self, frame: FrameId, new: Tier) {
        let age = (self.frame_count - 1 - frame.0) as usize;
        if let Some(Frame::Code { tier, .. }) = self.batch.frames.iter_mut().nth_back(age) {
            *tier = Some(new);
        }
    }

    fn set_name(&mut self, frame: FrameId, symbol: Symbol, offset: Option<u32>) {
        self.batch.namings.push(Naming { frame, offset, symbols: vec![symbol] });
    }

    fn set_names(&mut self, frame: FrameId, symbols: Vec<Symbol>) {
        self.batch.namings.push(Naming { frame, offset: None, symbols });
    }

    fn look_up(&mut self, file: &Arc<CodeFile>, query: Query) {
        self.request(CodeImage::File(file.clone()), query);
    }

    fn tell(&mut self, note: String) {
        self.note(note);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notes_beyond_the_limit_are_not_dropped_in_silence() {
        let mut interner = Interner::default();
        (0..300).for_each(|number| interner.note((number / 2).to_string()));
        interner.note_on_recording("cut".into());
        let [.., last, overflow, own] = &interner.batch.notes[..] else { panic!() };
        assert!(last == "99" && overflow.contains("more than 100") && own == "cut");
        assert_eq!(interner.told.len(), 151);
    }
}
