//! Shrinks a recording to what a flat ranking of its functions needs.
//!
//! A recursive solver has a new stack in nearly every sample, and a profile takes about 25 bytes for
//! each node of those. Here a stack keeps only the innermost frame of each function, in their
//! order. That changes no function's self or total time, whichever frames are hidden.

use std::fs::File;
use std::io::{self, Seek};

use rustc_hash::FxHashMap;
use rustix::fs::{MemfdFlags, memfd_create};

use super::tree::Tree;
use crate::model::{Batch, Frame, FrameId, StackId, StackNode, Symbol, Tables};
use crate::spool::{Error, Reader, Writer};

/// A recording with no more stack nodes than this is left as it is.
const FEW_NODES: usize = 1 << 17;

/// A spool whose functions rank as those of `spool` do. Its lines and callers are of no use.
pub fn fold_recursion(spool: &File) -> Result<File, Error> {
    let (mut reader, mut tables, mut nodes) = (read(spool)?, Tables::default(), 0);
    while let Some(Batch { frames, namings, stacks, .. }) = reader.next_batch()? {
        tables.absorb(&mut Batch { frames, namings, ..Batch::default() });
        nodes += stacks.len();
    }
    if nodes <= FEW_NODES {
        return Ok(spool.try_clone()?);
    }
    let mut folder = Folder { functions: functions(&tables), ..Folder::default() };
    drop(tables);
    folder.folded.reserve_exact(nodes);
    let mut reader = read(spool)?;
    let file = File::from(memfd_create("folded", MemfdFlags::CLOEXEC).map_err(io::Error::from)?);
    let mut writer = Writer::new(file.try_clone()?, reader.header())?;
    while let Some(mut batch) = reader.next_batch()? {
        // Many functions in changing orders can even make more nodes than there were.
        if folder.fold(&mut batch, nodes / 2).is_none() {
            return Ok(spool.try_clone()?);
        }
        writer.write(&batch)?;
    }
    Ok(file)
}

fn read(mut spool: &File) -> Result<Reader<&File>, Error> {
    spool.rewind()?;
    Reader::new(spool)
}

/// For each frame, the first with the same functions, inlined ones included.
fn functions(tables: &Tables) -> Vec<FrameId> {
    let mut first = FxHashMap::default();
    let frames = (0..).map(FrameId).zip(&tables.frames);
    let function_of = |(id, frame): (FrameId, &Frame)| match (*frame, tables.naming(id)) {
        (Frame::Code { kind, image, .. }, Some(naming)) => {
            let symbols = naming.symbols.iter().map(|it| Symbol { line: 0, ..it.clone() });
            *first.entry((kind, image, symbols.collect::<Vec<_>>())).or_insert(id)
        }
        _ => id,
    };
    frames.map(function_of).collect()
}

#[derive(Default)]
struct Folder {
    functions: Vec<FrameId>,
    /// The folded stacks, and for each original stack its node there.
    tree: Tree<FrameId>,
    folded: Vec<u32>,
    /// Where a call leads from a folded stack that has its function already.
    calls: FxHashMap<(Option<u32>, FrameId), u32>,
}

impl Folder {
    /// Gives up if there would be more than `limit` nodes and calls.
    fn fold(&mut self, batch: &mut Batch, limit: usize) -> Option<()> {
        let known = self.tree.len();
        for StackNode { caller, frame } in batch.stacks.drain(..) {
            let caller = caller.map(|caller| self.folded[caller.index()]);
            let node = self.call(caller, self.functions[frame.index()]);
            self.folded.push(node);
            if self.tree.len() + self.calls.len() > limit {
                return None;
            }
        }
        batch.stacks.extend((known as u32..self.tree.len() as u32).map(|node| StackNode {
            caller: self.tree.parent(node).map(StackId),
            frame: self.tree.key(node),
        }));
        let of_samples = batch.samples.iter_mut().map(|sample| &mut sample.stack);
        for stack in of_samples.chain(batch.links.iter_mut().map(|link| &mut link.stack)) {
            *stack = StackId(self.folded[stack.index()]);
        }
        Some(())
    }

    /// The stack `caller` with `function` at its end, and nowhere else.
    fn call(&mut self, caller: Option<u32>, function: FrameId) -> u32 {
        let Self { tree, calls, .. } = self;
        let known = calls.get(&(caller, function)).copied();
        if let Some(node) = known.or_else(|| tree.find(caller, function)) {
            return node;
        }
        let mut outer = std::iter::successors(caller, |&node| tree.parent(node));
        let Some(earlier) = outer.find(|&node| tree.key(node) == function) else {
            return tree.child(caller, function);
        };
        let path = caller.into_iter().flat_map(|caller| tree.path(caller));
        let between: Vec<FrameId> = path.take_while(|&it| it != function).collect();
        let root = tree.parent(earlier);
        let parent = between.iter().rev().fold(root, |node, &it| Some(tree.child(node, it)));
        let node = tree.child(parent, function);
        calls.insert((caller, function), node);
        node
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;
    use crate::model::{
        Arch, FrameKind, Header, Image, ImageId, Mode, Naming, RecordingId, Sample, Stream,
        StreamId, Thread, ThreadId,
    };
    use crate::profile::{Detail, Filter, Source, load_sources};

    /// Random walks through functions with two frames each. One of them is hidden.
    fn random_stacks(functions: u32) -> File {
        let mut random = fastrand::Rng::with_seed(16);
        let images = vec![Image { path: "/solver".into(), build_id: None }];
        let mut batch = Batch { images, threads: vec![Thread::default()], ..Batch::default() };
        for id in 0..2 * functions {
            let kind = if id < 2 { FrameKind::Evaluator } else { FrameKind::Native };
            let (image, address) = (ImageId(0), id.into());
            batch.frames.push(Frame::Code { kind, image, address, is_return: false, tier: None });
            let symbols = vec![Symbol { line: id, ..Symbol::named(format!("f{}", id / 2)) }];
            batch.namings.push(Naming { frame: FrameId(id), offset: None, symbols });
        }
        while batch.stacks.len() <= FEW_NODES {
            let mut caller = None;
            for _ in 0..random.u32(1..20) {
                batch
                    .stacks
                    .push(StackNode { caller, frame: FrameId(random.u32(..2 * functions)) });
                caller = Some(StackId(batch.stacks.len() as u32 - 1));
            }
            batch.samples.push(Sample::new(StreamId::FIRST, 0, ThreadId(0), caller.unwrap(), 1));
        }
        let header = Header {
            id: RecordingId::random(),
            arch: Arch::HOST,
            start_unix_ns: 1,
            streams: vec![Stream::of_mode(Mode::Cpu, 1)],
            labels: Vec::new(),
        };
        let file = tempfile::tempfile().unwrap();
        Writer::new(&file, &header).unwrap().write(&batch).unwrap();
        file
    }

    #[test]
    fn functions_rank_the_same_with_far_fewer_stacks() {
        let spool = random_stacks(5);
        let [folded, whole] = [fold_recursion(&spool).unwrap(), spool].map(|file| {
            let sources = vec![Source { path: "spool".into(), file: Some(file) }];
            let profile = load_sources(sources, &Filter::default(), Detail::Totals).unwrap();
            let rows = profile.rank_functions().into_iter();
            let name = |key: u32| profile.functions[key as usize].name.clone();
            let rows: Vec<_> = rows.map(|row| (name(row.key), row.own, row.total)).collect();
            (rows, profile.stacks.len())
        });
        assert_eq!(folded.0, whole.0);
        assert!(whole.0.len() >= 4 && folded.1 * 100 < whole.1, "{folded:?} {whole:?}");
    }

    #[test]
    fn stacks_that_folding_would_multiply_are_left_as_they_are() {
        let spool = random_stacks(20);
        let files = [fold_recursion(&spool).unwrap(), spool].map(|it| it.metadata().unwrap());
        assert_eq!((files[0].dev(), files[0].ino()), (files[1].dev(), files[1].ino()));
    }
}
