//! Gives ids to frames, stacks and threads, and gathers the new ones in a batch.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::{
    Batch, BuildId, Frame, FrameId, FrameKind, Image, ImageId, Naming, StackId, StackNode, Symbol,
    Thread, ThreadId, Truncation,
};
use crate::runtime::interface::FrameSink;
use crate::symbolize::{CodeFile, CodeImage, Query};

/// Beyond this we forget the stacks, and write again those that come back.
const MAX_STACKS: usize = 1 << 19;
const MAX_NOTES: usize = 100;

/// Frames to name, by [`CodeImage::key`].
pub type Requests = FxHashMap<usize, (CodeImage, Vec<Query>)>;

#[derive(Default)]
pub struct Interner {
    pub batch: Batch,
    pub requests: Requests,
    images: FxHashMap<Image, ImageId>,
    truncations: FxHashMap<Truncation, FrameId>,
    /// By the caller's id in the high half, and the frame's in the low.
    stacks: FxHashMap<u64, StackId>,
    /// The last stack, from its root. The next one mostly starts the same.
    last: Vec<(FrameId, StackId)>,
    notes: FxHashSet<String>,
    frame_count: u32,
    stack_count: u32,
    thread_count: u32,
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
        self.batch.frames.push(Frame::Code { kind, image, address, is_return });
        FrameId(next(&mut self.frame_count))
    }

    pub fn truncated(&mut self, reason: Truncation) -> FrameId {
        *self.truncations.entry(reason).or_insert_with(|| {
            self.batch.frames.push(Frame::Truncated(reason));
            FrameId(next(&mut self.frame_count))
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
        if self.stacks.len() > MAX_STACKS {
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
        if self.notes.len() < MAX_NOTES && self.notes.insert(note.clone()) {
            log::warn!("{note}");
            self.batch.notes.push(note);
        }
    }
}

impl FrameSink for Interner {
    fn add(&mut self, kind: FrameKind, path: &str, address: u64, is_return: bool) -> FrameId {
        let image = self.image(path, None);
        self.frame(kind, image, address, is_return)
    }

    fn set_name(&mut self, frame: FrameId, symbol: Symbol, offset: Option<u32>) {
        self.batch.namings.push(Naming { frame, offset, symbols: vec![symbol] });
    }

    fn look_up(&mut self, file: &Arc<CodeFile>, query: Query) {
        self.request(CodeImage::File(file.clone()), query);
    }

    fn tell(&mut self, note: String) {
        self.note(note);
    }
}
