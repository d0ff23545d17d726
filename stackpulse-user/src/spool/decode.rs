//! The contents of blocks to batches in which every id is valid.

use std::sync::Arc;

use super::id_map::IdMap;
use super::varint::Cursor;
use super::{MAX_SYMBOLS, MAX_TEXT, Malformed, TRUNCATED, tag};
use crate::model::{
    Arch, Batch, BuildId, Frame, FrameId, FrameKind, Header, Image, ImageId, Loss, LossReason,
    Mode, Naming, Sample, StackId, StackNode, State, Summary, Symbol, Thread, ThreadId, Truncation,
};

/// The name of whatever was defined in a damaged block.
const LOST: &str = "[damaged]";
/// What a string, an image or a thread takes besides its bytes in the block.
const ITEM_BURDEN: u64 = 64;

#[derive(Default)]
pub struct Decoder {
    pub header: Option<Header>,
    /// What was decoded and not yet taken.
    pub batch: Batch,
    /// A measure of the memory that the definitions so far take.
    pub burden: u64,
    texts: Vec<Arc<str>>,
    strings: IdMap,
    images: IdMap,
    frames: IdMap,
    stacks: IdMap,
    threads: IdMap,
}

impl Decoder {
    /// Adds a block to the batch. After an error, the batch holds what came before the fault.
    pub fn decode(&mut self, block: &[u8]) -> Result<(), Malformed> {
        let mut block = Cursor(block);
        while !block.is_empty() {
            let (tag, mut body) = (block.number()?, Cursor(block.bytes()?));
            if (tag::STRINGS..=tag::NAMINGS).contains(&tag) {
                self.burden += body.0.len() as u64;
            }
            match tag {
                tag::HEADER => self.header(body)?,
                tag::STRINGS => self.strings(body)?,
                tag::IMAGES => self.images(body)?,
                tag::FRAMES => self.frames(body)?,
                tag::STACKS => self.stacks(body)?,
                tag::THREADS => self.threads(body)?,
                tag::NAMINGS => self.namings(body)?,
                tag::SAMPLES => self.samples(body)?,
                tag::LOSSES => self.batch.losses.push(Loss {
                    time_ns: body.number()?,
                    reason: LossReason::from_code(body.number()?).ok_or(Malformed)?,
                    count: body.number()?,
                }),
                tag::NOTES => self.batch.notes.push(text(&mut body)?.into()),
                tag::SUMMARY => {
                    let (duration_ns, profiler_cpu_ns) = (body.number()?, body.number()?);
                    self.batch.summary = Some(Summary { duration_ns, profiler_cpu_ns });
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// A block with another header is of another recording, and its ids mean other things.
    fn header(&mut self, body: Cursor<'_>) -> Result<(), Malformed> {
        let header = header(body)?;
        if *self.header.get_or_insert_with(|| header.clone()) == header {
            Ok(())
        } else {
            Err(Malformed)
        }
    }

    fn strings(&mut self, mut body: Cursor<'_>) -> Result<(), Malformed> {
        for id in u64::from(body.small()?).. {
            if body.is_empty() {
                break;
            }
            let text = text(&mut body)?;
            self.strings.define(id)?;
            self.texts.push(text.into());
            self.burden += ITEM_BURDEN;
        }
        Ok(())
    }

    fn images(&mut self, mut body: Cursor<'_>) -> Result<(), Malformed> {
        for id in u64::from(body.small()?).. {
            if body.is_empty() {
                break;
            }
            let (path, build_id) = (text(&mut body)?.into(), body.bytes()?);
            let build_id = (!build_id.is_empty()).then(|| BuildId(build_id.into()));
            self.images.define(id)?;
            self.batch.images.push(Image { path, build_id });
            self.burden += ITEM_BURDEN;
        }
        Ok(())
    }

    fn frames(&mut self, mut body: Cursor<'_>) -> Result<(), Malformed> {
        let mut id = u64::from(body.small()?);
        let [mut kinds, mut images, mut addresses] = columns(body)?;
        let mut address = 0;
        while !kinds.is_empty() {
            let (kind, image) = (kinds.number()?, images.number()?);
            let frame = if kind >> 1 == TRUNCATED {
                Frame::Truncated(Truncation::from_code(image).ok_or(Malformed)?)
            } else {
                Frame::Code {
                    kind: FrameKind::from_code(kind >> 1).ok_or(Malformed)?,
                    image: self.image(image),
                    address: addresses.delta(&mut address)?,
                    is_return: kind & 1 == 1,
                }
            };
            self.frames.define(id)?;
            self.batch.frames.push(frame);
            id += 1;
        }
        Ok(())
    }

    fn stacks(&mut self, mut body: Cursor<'_>) -> Result<(), Malformed> {
        let mut id = u64::from(body.small()?);
        let [mut callers, mut frames] = columns(body)?;
        while !callers.is_empty() {
            let caller = match callers.number()? {
                0 => None,
                distance => Some(self.stack(id.checked_sub(distance).ok_or(Malformed)?)),
            };
            let frame = self.frame(frames.number()?);
            self.stacks.define(id)?;
            self.batch.stacks.push(StackNode { caller, frame });
            id += 1;
        }
        Ok(())
    }

    fn threads(&mut self, mut body: Cursor<'_>) -> Result<(), Malformed> {
        let mut id = u64::from(body.small()?);
        while !body.is_empty() {
            let thread = Thread {
                pid: body.small()?,
                tid: body.small()?,
                name: self.string(body.number()?),
                process: self.string(body.number()?),
                executable: self.string(body.number()?),
                cgroup: self.string(body.number()?),
                container: self.string(body.number()?),
            };
            self.threads.define(id)?;
            self.batch.threads.push(thread);
            self.burden += ITEM_BURDEN;
            id += 1;
        }
        Ok(())
    }

    fn namings(&mut self, body: Cursor<'_>) -> Result<(), Malformed> {
        let [mut frames, mut offsets, mut depths, mut functions, mut files, mut lines] =
            columns(body)?;
        let mut frame = 0;
        while !frames.is_empty() {
            frames.delta(&mut frame)?;
            let offset = offsets.number()?.checked_sub(1).map(|offset| offset as u32);
            let depth = depths.number()? as usize;
            if depth > MAX_SYMBOLS {
                return Err(Malformed);
            }
            let mut symbols = Vec::with_capacity(depth);
            for _ in 0..depth {
                let function = self.string(functions.number()?);
                let file = files.number()?.checked_sub(1).map(|id| self.string(id));
                symbols.push(Symbol { function, file, line: lines.small()? });
            }
            if let Some(frame) = self.frames.get(frame) {
                self.batch.namings.push(Naming { frame: FrameId(frame), offset, symbols });
            }
        }
        Ok(())
    }

    fn samples(&mut self, body: Cursor<'_>) -> Result<(), Malformed> {
        let [mut times, mut threads, mut stacks, mut cpus, mut states, mut weights] =
            columns(body)?;
        let (mut time, mut weight) = (0, 0);
        self.batch.samples.reserve(states.0.len().min(1 << 16));
        while !times.is_empty() {
            let sample = Sample {
                time_ns: times.delta(&mut time)?.checked_mul(1000).ok_or(Malformed)?,
                thread: self.thread(threads.number()?),
                stack: self.stack(stacks.number()?),
                cpu: cpus.small()?,
                state: State::from_code(states.number()?).ok_or(Malformed)?,
                weight: weights.delta(&mut weight)?,
            };
            self.batch.samples.push(sample);
        }
        Ok(())
    }

    fn string(&self, id: u64) -> Arc<str> {
        self.strings.get(id).map_or_else(|| LOST.into(), |id| self.texts[id as usize].clone())
    }

    fn image(&mut self, id: u64) -> ImageId {
        let add = || self.batch.images.push(Image { path: LOST.into(), build_id: None });
        ImageId(self.images.get(id).unwrap_or_else(|| self.images.stand_in(add)))
    }

    fn frame(&mut self, id: u64) -> FrameId {
        FrameId(self.frames.get(id).unwrap_or_else(|| {
            let (kind, image) = (FrameKind::Native, self.image(u64::MAX));
            let lost = Frame::Code { kind, image, address: 0, is_return: false };
            self.frames.stand_in(|| self.batch.frames.push(lost))
        }))
    }

    #[inline]
    fn stack(&mut self, id: u64) -> StackId {
        StackId(self.stacks.get(id).unwrap_or_else(|| {
            self.stacks.stand_in(|| {
                let frame = FrameId(self.frames.unlisted());
                self.batch.frames.push(Frame::Truncated(Truncation::Damaged));
                self.batch.stacks.push(StackNode { caller: None, frame });
            })
        }))
    }

    #[inline]
    fn thread(&mut self, id: u64) -> ThreadId {
        let add = || self.batch.threads.push(Thread { name: LOST.into(), ..Thread::default() });
        ThreadId(self.threads.get(id).unwrap_or_else(|| self.threads.stand_in(add)))
    }
}

fn header(mut body: Cursor<'_>) -> Result<Header, Malformed> {
    let mut header = Header {
        mode: Mode::from_code(body.number()?).ok_or(Malformed)?,
        arch: Arch::from_code(body.number()?).ok_or(Malformed)?,
        start_unix_ns: body.number()?,
        period: body.number()?.max(1),
        unit: text(&mut body)?.into(),
        labels: Vec::new(),
    };
    while !body.is_empty() {
        header.labels.push((text(&mut body)?.into(), text(&mut body)?.into()));
    }
    Ok(header)
}

fn text<'a>(body: &mut Cursor<'a>) -> Result<&'a str, Malformed> {
    Some(body.text()?).filter(|text| text.len() <= MAX_TEXT).ok_or(Malformed)
}

fn columns<const N: usize>(mut body: Cursor<'_>) -> Result<[Cursor<'_>; N], Malformed> {
    let mut columns = [const { Cursor(&[]) }; N];
    for column in &mut columns {
        column.0 = body.bytes()?;
    }
    Ok(columns)
}
