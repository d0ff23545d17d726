//! One spool of a history. It gets the definitions that its own samples use, under ids of its own.

use std::fs::File;
use std::hash::Hash;
use std::io::{self, Write};
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::model::{
    Batch, Frame, FrameId, FrameKind, Header, ImageId, LabelSetId, Link, LinkId, Loss, Naming,
    PeriodChange, Sample, StackId, StackNode, Tables, ThreadId,
};
use crate::profile::clip;
use crate::spool::Writer;

pub struct Segment {
    writer: Writer<Appender>,
    /// The recording's time at the spool's time 0.
    pub start_ns: u64,
    /// All of its frames are among this many of the recording's.
    pub frame_limit: usize,
    images: Ids<ImageId>,
    frames: Ids<FrameId>,
    stacks: Ids<StackId>,
    threads: Ids<ThreadId>,
    label_sets: Ids<LabelSetId>,
    links: Ids<LinkId>,
}

/// From the recording's ids to the spool's.
type Ids<T> = FxHashMap<T, u32>;

/// The spool's id for `id`. `define` is called if that is new.
fn renumber<T: Eq + Hash>(ids: &mut Ids<T>, id: T, define: impl FnOnce()) -> u32 {
    let next = ids.len() as u32;
    *ids.entry(id).or_insert_with(|| {
        define();
        next
    })
}

/// Removes from `samples` what lies before `end_ns`, and returns that. A wait is cut there. The changes
/// of live streams stay, since the next spool has begun without them.
pub fn split_before(samples: &mut Vec<Sample>, end_ns: u64) -> Vec<Sample> {
    let part = |mut sample: Sample, range: Range<u64>| clip(&mut sample, &range).then_some(sample);
    let ordinary = samples.iter().filter(|it| it.change.is_none());
    let before = ordinary.filter_map(|&sample| part(sample, 0..end_ns)).collect();
    samples.retain_mut(|sample| sample.change.is_some() || clip(sample, &(end_ns..u64::MAX)));
    before
}

impl Segment {
    pub fn new(file: File, header: &Header, start_ns: u64) -> io::Result<Self> {
        let writer = Writer::new(Appender { file, len: 0 }, header)?;
        let (images, frames, stacks, threads, label_sets, links) = Default::default();
        Ok(Self {
            writer,
            start_ns,
            frame_limit: 0,
            images,
            frames,
            stacks,
            threads,
            label_sets,
            links,
        })
    }

    pub fn bytes(&self) -> u64 {
        self.writer.output().len
    }

    /// Adds a batch whose definitions are in `tables` by now, and the names that have come for the
    /// frames in `named`. After an error, the file is intact and must not be written again.
    pub fn write(&mut self, tables: &Tables, named: &[FrameId], batch: &Batch) -> io::Result<()> {
        let mut own =
            Batch { notes: batch.notes.clone(), summary: batch.summary, ..Batch::default() };
        own.namings.extend(named.iter().filter_map(|&frame| self.naming(tables, frame)));
        let start_ns = self.start_ns;
        let time = |time_ns: u64| time_ns.saturating_sub(start_ns);
        for sample in &batch.samples {
            let end_ns = sample.time_ns.saturating_add(sample.duration_ns);
            let sample = Sample {
                time_ns: time(sample.time_ns),
                duration_ns: time(end_ns) - time(sample.time_ns),
                thread: self.thread(tables, sample.thread, &mut own),
                stack: self.stack(tables, sample.stack, &mut own),
                labels: sample.labels.map(|id| self.label_set(tables, id, &mut own)),
                link: sample.link.map(|id| self.link(tables, id, &mut own)),
                ..*sample
            };
            own.samples.push(sample);
        }
        own.losses.extend(batch.losses.iter().map(|it| Loss { time_ns: time(it.time_ns), ..*it }));
        let change = |it: &PeriodChange| PeriodChange { time_ns: time(it.time_ns), ..*it };
        own.periods.extend(batch.periods.iter().map(change));
        if own.is_empty() { Ok(()) } else { self.writer.write(&own) }
    }

    pub fn lacks_jit_names(&self, tables: &Tables) -> bool {
        let is_jit = |id: FrameId| {
            matches!(tables.frames[id.index()], Frame::Code { kind: FrameKind::Jit, .. })
        };
        self.frames.keys().any(|&id| is_jit(id) && tables.naming(id).is_none())
    }

    /// Makes it outlast a loss of power.
    pub fn sync(&self) -> io::Result<()> {
        self.writer.output().file.sync_data()
    }

    fn naming(&self, tables: &Tables, id: FrameId) -> Option<Naming> {
        Some(Naming { frame: FrameId(*self.frames.get(&id)?), ..tables.any_naming(id)?.clone() })
    }

    fn thread(&mut self, tables: &Tables, id: ThreadId, own: &mut Batch) -> ThreadId {
        let define = || own.threads.push(tables.threads[id.index()].clone());
        ThreadId(renumber(&mut self.threads, id, define))
    }

    fn label_set(&mut self, tables: &Tables, id: LabelSetId, own: &mut Batch) -> LabelSetId {
        let define = || own.label_sets.push(tables.label_sets[id.index()].clone());
        LabelSetId::new(renumber(&mut self.label_sets, id, define))
    }

    fn link(&mut self, tables: &Tables, id: LinkId, own: &mut Batch) -> LinkId {
        let Link { role, thread, stack } = tables.links[id.index()];
        let (thread, stack) = (self.thread(tables, thread, own), self.stack(tables, stack, own));
        LinkId::new(renumber(&mut self.links, id, || own.links.push(Link { role, thread, stack })))
    }

    fn stack(&mut self, tables: &Tables, id: StackId, own: &mut Batch) -> StackId {
        let callers = std::iter::successors(Some(id), |id| tables.stacks[id.index()].caller);
        let new: Vec<StackId> = callers.take_while(|id| !self.stacks.contains_key(id)).collect();
        for &id in new.iter().rev() {
            let node = tables.stacks[id.index()];
            let caller = node.caller.map(|caller| StackId(self.stacks[&caller]));
            let frame = self.frame(tables, node.frame, own);
            renumber(&mut self.stacks, id, || own.stacks.push(StackNode { caller, frame }));
        }
        StackId(self.stacks[&id])
    }

    fn frame(&mut self, tables: &Tables, id: FrameId, own: &mut Batch) -> FrameId {
        if !self.frames.contains_key(&id) {
            let mut frame = tables.frames[id.index()];
            if let Frame::Code { image, .. } = &mut frame {
                let define = || own.images.push(tables.images[image.index()].clone());
                *image = ImageId(renumber(&mut self.images, *image, define));
            }
            renumber(&mut self.frames, id, || own.frames.push(frame));
            own.namings.extend(self.naming(tables, id));
            self.frame_limit = self.frame_limit.max(id.index() + 1);
        }
        FrameId(self.frames[&id])
    }
}

/// A file that takes all of a write or none of it, so that a full disk leaves no broken block.
struct Appender {
    file: File,
    len: u64,
}

impl Write for Appender {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write_all(bytes).inspect_err(|_| drop(self.file.set_len(self.len)))?;
        self.len += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
