//! The sections that define ids and name frames, and stand-ins for what damaged blocks defined.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::columns::IdReader;
use super::id_map::IdMap;
use super::layout::{MAX_LABELS, MAX_SYMBOLS, TRUNCATED, tag};
use super::varint::{Cursor, Malformed, unzigzag};
use crate::model::{
    Batch, BuildId, Frame, FrameId, FrameKind, Image, ImageId, LabelSet, LabelSetId, Link, LinkId,
    LinkRole, Naming, StackId, StackNode, Symbol, Thread, ThreadId, Tier, Truncation,
};

/// The name of whatever was defined in a damaged block.
const LOST: &str = "[damaged]";
/// What a string, an image or the like takes besides its bytes in the block.
const ITEM_BURDEN: u64 = 64;

#[derive(Default)]
pub struct Definitions {
    /// What was decoded and not yet taken.
    pub batch: Batch,
    /// A measure of the memory that the definitions so far take.
    pub burden: u64,
    texts: Vec<Arc<str>>,
    /// For each function, a symbol in its own file and with no line.
    symbols: Vec<Symbol>,
    /// The links, command lines and labels of the threads that are defined next, by their ids in the file.
    launches: FxHashMap<u64, [Arc<str>; 2]>,
    thread_labels: FxHashMap<u64, LabelSet>,
    strings: IdMap,
    functions: IdMap,
    images: IdMap,
    frames: IdMap,
    stacks: IdMap,
    threads: IdMap,
    label_sets: IdMap,
    links: IdMap,
}

impl Definitions {
    /// Skips a section of a later release.
    pub fn decode(&mut self, tag: u64, body: Cursor<'_>) -> Result<(), Malformed> {
        let decode = match tag {
            tag::STRINGS => Self::strings,
            tag::IMAGES => Self::images,
            tag::FRAMES => Self::frames,
            tag::STACKS => Self::stacks,
            tag::LAUNCHES => Self::launches,
            tag::THREAD_LABELS => Self::thread_labels,
            tag::THREADS => Self::threads,
            tag::LABEL_SETS => Self::label_sets,
            tag::LINKS => Self::links,
            tag::FUNCTIONS => Self::functions,
            tag::NAMINGS => |this: &mut Self, body: Cursor<'_>| this.namings(body, Self::symbol),
            tag::NAMINGS_V1 => {
                |this: &mut Self, body: Cursor<'_>| this.namings(body, Self::symbol_v1)
            }
            _ => return Ok(()),
        };
        self.burden += body.0.len() as u64;
        decode(self, body)
    }

    fn strings(&mut self, mut body: Cursor<'_>) -> Result<(), Malformed> {
        for id in u64::from(body.small()?).. {
            if body.is_empty() {
                break;
            }
            let text = body.text()?;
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
            let (path, build_id) = (body.text()?.into(), body.bytes()?);
            let build_id = (!build_id.is_empty()).then(|| BuildId(build_id.into()));
            self.images.define(id)?;
            self.batch.images.push(Image { path, build_id });
            self.burden += ITEM_BURDEN;
        }
        Ok(())
    }

    fn frames(&mut self, mut body: Cursor<'_>) -> Result<(), Malformed> {
        let mut id = u64::from(body.small()?);
        let [mut kinds, mut images, mut addresses, mut tiers] = body.columns()?;
        let mut address = 0;
        while !kinds.is_empty() {
            let (kind, image) = (kinds.number()?, images.number()?);
            let tier = Tier::from_code(tiers.number_or_zero()?).ok_or(Malformed)?;
            let frame = if kind >> 1 == TRUNCATED {
                Frame::Truncated(Truncation::from_code(image).ok_or(Malformed)?)
            } else {
                Frame::Code {
                    kind: FrameKind::from_code(kind >> 1).ok_or(Malformed)?,
                    image: self.image(image),
                    address: addresses.delta(&mut address)?,
                    is_return: kind & 1 == 1,
                    tier: (tier.code() != 0).then_some(tier),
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
        let [mut callers, frames, steps] = body.columns()?;
        let mut frames = IdReader::new(frames, steps);
        while !callers.is_empty() {
            let caller = match callers.number()? {
                0 => None,
                distance => Some(self.stack(id.checked_sub(distance).ok_or(Malformed)?)),
            };
            let frame = self.frame(frames.id()?);
            self.stacks.define(id)?;
            self.batch.stacks.push(StackNode { caller, frame });
            id += 1;
        }
        Ok(())
    }

    fn launches(&mut self, mut body: Cursor<'_>) -> Result<(), Malformed> {
        while !body.is_empty() {
            let (thread, link, command) = (body.number()?, body.number()?, body.number()?);
            let texts = [link, command].map(|id| self.string(id));
            self.launches.insert(thread, texts);
            self.burden += ITEM_BURDEN;
        }
        Ok(())
    }

    fn threads(&mut self, mut body: Cursor<'_>) -> Result<(), Malformed> {
        let mut id = u64::from(body.small()?);
        while !body.is_empty() {
            let [link, command] = self.launches.remove(&id).unwrap_or_default();
            let thread = Thread {
                pid: body.small()?,
                tid: body.small()?,
                name: self.string(body.number()?),
                process: self.string(body.number()?),
                executable: self.string(body.number()?),
                cgroup: self.string(body.number()?),
                container: self.string(body.number()?),
                labels: self.thread_labels.remove(&id).unwrap_or_default(),
                link,
                command,
            };
            self.threads.define(id)?;
            self.batch.threads.push(thread);
            self.burden += ITEM_BURDEN;
            id += 1;
        }
        Ok(())
    }

    fn thread_labels(&mut self, body: Cursor<'_>) -> Result<(), Malformed> {
        self.each_label_set(body, |this, id, set| {
            this.thread_labels.insert(id, set);
            Ok(())
        })
    }

    fn label_sets(&mut self, body: Cursor<'_>) -> Result<(), Malformed> {
        self.each_label_set(body, |this, id, set| {
            this.label_sets.define(id).map(|()| this.batch.label_sets.push(set))
        })
    }

    fn each_label_set(
        &mut self,
        mut body: Cursor<'_>,
        add: fn(&mut Self, u64, LabelSet) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        let mut id = u64::from(body.small()?);
        let [mut sizes, mut keys, mut values] = body.columns()?;
        while !sizes.is_empty() {
            let size = sizes.at_most(MAX_LABELS)?;
            let label = |_| Ok((self.string(keys.number()?), self.string(values.number()?)));
            let set = (0..size).map(label).collect::<Result<_, _>>()?;
            add(self, id, set)?;
            self.burden += ITEM_BURDEN + 32 * size as u64;
            id += 1;
        }
        Ok(())
    }

    fn links(&mut self, mut body: Cursor<'_>) -> Result<(), Malformed> {
        let mut id = u64::from(body.small()?);
        let [mut roles, mut threads, mut stacks] = body.columns()?;
        while !roles.is_empty() {
            let link = Link {
                role: LinkRole::from_code(roles.number()?).ok_or(Malformed)?,
                thread: self.thread(threads.number()?),
                stack: self.stack(stacks.number()?),
            };
            self.links.define(id)?;
            self.batch.links.push(link);
            id += 1;
        }
        Ok(())
    }

    fn functions(&mut self, mut body: Cursor<'_>) -> Result<(), Malformed> {
        let (mut id, mut name) = (u64::from(body.small()?), 0);
        let [mut names, mut files, mut start_lines, mut linkage_names] = body.columns()?;
        while !names.is_empty() {
            names.delta(&mut name)?;
            let distance = linkage_names.number_or_zero()?.checked_sub(1);
            let symbol = Symbol {
                file: self.optional_string(files.number_or_zero()?),
                start_line: start_lines.small_or_zero()?,
                linkage_name: distance.and_then(|it| self.optional_string(unzigzag(name, it))),
                ..Symbol::named(self.string(name))
            };
            self.functions.define(id)?;
            self.symbols.push(symbol);
            self.burden += ITEM_BURDEN;
            id += 1;
        }
        Ok(())
    }

    fn namings(
        &mut self,
        body: Cursor<'_>,
        symbol: fn(&Self, [u64; 3]) -> Result<Symbol, Malformed>,
    ) -> Result<(), Malformed> {
        let [mut frames, mut offsets, mut depths, functions, mut files, mut lines, steps] =
            body.columns()?;
        let (mut functions, mut frame) = (IdReader::new(functions, steps), 0);
        while !frames.is_empty() {
            frames.delta(&mut frame)?;
            let offset = offsets.number()?.checked_sub(1).map(|offset| offset as u32);
            let depth = depths.at_most(MAX_SYMBOLS)?;
            let mut symbols = Vec::with_capacity(depth);
            for _ in 0..depth {
                symbols.push(symbol(self, [functions.id()?, files.number()?, lines.number()?])?);
            }
            if let Some(frame) = self.frames.get(frame) {
                self.batch.namings.push(Naming { frame: FrameId(frame), offset, symbols });
            }
        }
        Ok(())
    }

    fn symbol(&self, [function, file, line]: [u64; 3]) -> Result<Symbol, Malformed> {
        let Some(index) = self.functions.get(function) else { return Ok(Symbol::named(LOST)) };
        let mut symbol = self.symbols[index as usize].clone();
        symbol.line = unzigzag(symbol.start_line.into(), line).try_into().map_err(|_| Malformed)?;
        if let Some(file) = file.checked_sub(1) {
            symbol.declared_in = std::mem::replace(&mut symbol.file, self.optional_string(file));
        }
        Ok(symbol)
    }

    /// Format 1 has no functions, only their names.
    fn symbol_v1(&self, [name, file, line]: [u64; 3]) -> Result<Symbol, Malformed> {
        let (file, line) = (self.optional_string(file), line.try_into().map_err(|_| Malformed)?);
        Ok(Symbol { file, line, ..Symbol::named(self.string(name)) })
    }

    fn optional_string(&self, id_plus_one: u64) -> Option<Arc<str>> {
        id_plus_one.checked_sub(1).map(|id| self.string(id))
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
            let lost = Frame::Code { kind, image, address: 0, is_return: false, tier: None };
            self.frames.stand_in(|| self.batch.frames.push(lost))
        }))
    }

    #[inline]
    pub fn stack(&mut self, id: u64) -> StackId {
        StackId(self.stacks.get(id).unwrap_or_else(|| {
            self.stacks.stand_in(|| {
                let frame = FrameId(self.frames.unlisted());
                self.batch.frames.push(Frame::Truncated(Truncation::Damaged));
                self.batch.stacks.push(StackNode { caller: None, frame });
            })
        }))
    }

    #[inline]
    pub fn thread(&mut self, id: u64) -> ThreadId {
        let add = || self.batch.threads.push(Thread { name: LOST.into(), ..Thread::default() });
        ThreadId(self.threads.get(id).unwrap_or_else(|| self.threads.stand_in(add)))
    }

    pub fn label_set(&mut self, id: u64) -> LabelSetId {
        let add = || self.batch.label_sets.push(LabelSet::from_iter([(LOST, LOST)]));
        LabelSetId::new(self.label_sets.get(id).unwrap_or_else(|| self.label_sets.stand_in(add)))
    }

    pub fn link(&mut self, id: u64) -> LinkId {
        LinkId::new(self.links.get(id).unwrap_or_else(|| {
            let (thread, stack) = (self.thread(u64::MAX), self.stack(u64::MAX));
            let lost = Link { role: LinkRole::Damaged, thread, stack };
            self.links.stand_in(|| self.batch.links.push(lost))
        }))
    }
}
