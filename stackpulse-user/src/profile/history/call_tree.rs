//! The stacks of many spools, down to source lines. Addresses and build IDs are left out: with
//! them, each deployment would add all stacks anew.

use std::sync::Arc;

use crate::model::{
    Batch, Frame, FrameId, Image, ImageId, Link, LinkId, Naming, StackId, StackNode, Symbol,
    Tables, Thread, ThreadId,
};
use crate::profile::interner::Interner;
use crate::profile::pattern::is_spelling_of;

#[derive(Default)]
pub struct CallTree {
    paths: Interner<Arc<str>>,
    frames: Interner<(Frame, Vec<Symbol>)>,
    pub nodes: Interner<StackNode>,
    pub links: Interner<Link>,
    /// Those of the links, and one for each name under which a file was run.
    threads: Interner<Thread>,
}

impl CallTree {
    pub fn to_batch(&self) -> Batch {
        let named = (0..).zip(self.frames.iter()).filter(|(_, (_, symbols))| !symbols.is_empty());
        let naming = |(id, (_, symbols)): (u32, &(Frame, Vec<Symbol>))| Naming {
            frame: FrameId(id),
            offset: None,
            symbols: symbols.clone(),
        };
        let image = |path: &Arc<str>| Image { path: path.clone(), build_id: None };
        Batch {
            images: self.paths.iter().map(image).collect(),
            frames: self.frames.iter().map(|(frame, _)| *frame).collect(),
            namings: named.map(naming).collect(),
            stacks: self.nodes.to_vec(),
            links: self.links.to_vec(),
            threads: self.threads.to_vec(),
            ..Batch::default()
        }
    }
}

/// From the ids of some tables to those of a call tree.
pub struct Grafter<'a> {
    tree: &'a mut CallTree,
    tables: &'a Tables,
    images: Vec<Option<ImageId>>,
    frames: Vec<Option<FrameId>>,
    stacks: Vec<Option<StackId>>,
    unknown: Vec<StackId>,
}

impl<'a> Grafter<'a> {
    pub fn new(tree: &'a mut CallTree, tables: &'a Tables) -> Self {
        for thread in tables.threads.iter().filter(|it| !it.executable.is_empty()) {
            tree.threads.intern(program_of(thread));
        }
        Self {
            tree,
            tables,
            images: vec![None; tables.images.len()],
            frames: vec![None; tables.frames.len()],
            stacks: vec![None; tables.stacks.len()],
            unknown: Vec::new(),
        }
    }

    pub fn link(&mut self, id: LinkId) -> LinkId {
        let link = self.tables.links[id.index()];
        let thread = &self.tables.threads[link.thread.index()];
        let thread = Thread { name: thread.name.clone(), ..program_of(thread) };
        let (thread, stack) = (ThreadId(self.tree.threads.intern(thread)), self.stack(link.stack));
        LinkId::new(self.tree.links.intern(Link { thread, stack, ..link }))
    }

    #[inline]
    pub fn stack(&mut self, leaf: StackId) -> StackId {
        let (nodes, mut next) = (&self.tables.stacks, Some(leaf));
        while let Some(id) = next.filter(|it| self.stacks[it.index()].is_none()) {
            self.unknown.push(id);
            next = nodes[id.index()].caller;
        }
        let mut caller = next.and_then(|id| self.stacks[id.index()]);
        while let Some(id) = self.unknown.pop() {
            let frame = self.frame(nodes[id.index()].frame);
            caller = Some(StackId(self.tree.nodes.intern(StackNode { caller, frame })));
            self.stacks[id.index()] = caller;
        }
        caller.unwrap_or(leaf)
    }

    fn frame(&mut self, id: FrameId) -> FrameId {
        let Self { tree, tables, images, .. } = self;
        *self.frames[id.index()].get_or_insert_with(|| {
            let (mut frame, naming) = (tables.frames[id.index()], tables.naming(id));
            if let Frame::Code { image, address, is_return, .. } = &mut frame {
                let path = || ImageId(tree.paths.intern(tables.images[image.index()].path.clone()));
                *image = *images[image.index()].get_or_insert_with(path);
                *address = if naming.is_some() { 0 } else { start_of(tables, id, *address) };
                *is_return = false;
            }
            let symbols = naming.map(|it| it.symbols.clone()).unwrap_or_default();
            FrameId(tree.frames.intern((frame, symbols)))
        })
    }
}

fn program_of(thread: &Thread) -> Thread {
    let Thread { process, executable, link, .. } = thread.clone();
    Thread { process, executable, link, ..Thread::default() }
}

/// A function without a name is known by its start.
fn start_of(tables: &Tables, id: FrameId, address: u64) -> u64 {
    address.saturating_sub(tables.any_naming(id).and_then(|it| it.offset).unwrap_or(0).into())
}

/// For each stack, whether it runs through a function that a graph shows under this name.
pub fn stacks_through(tables: &Tables, name: &str) -> Vec<bool> {
    // An interpreted function is shown with its file.
    let with_file = name.strip_suffix(')').and_then(|it| it.rsplit_once(" ("));
    let is_it = |symbol: &Symbol| {
        let file = || symbol.file.as_deref().and_then(|it| it.rsplit('/').next());
        is_spelling_of(name, &symbol.function)
            || with_file.is_some_and(|it| *symbol.function == *it.0 && file() == Some(it.1))
    };
    let unnamed = name.rsplit_once("+0x");
    let unnamed = unnamed.and_then(|(file, hex)| Some((file, u64::from_str_radix(hex, 16).ok()?)));
    let is_file = |image: &Image, file: &str| {
        image.name() == file
            || tables.threads.iter().any(|it| *it.link == *file && it.executable == image.path)
    };
    let matches = |(id, frame): (u32, &Frame)| match (tables.naming(FrameId(id)), *frame) {
        (_, Frame::Truncated(_)) => name == "[truncated]",
        (Some(naming), _) => naming.symbols.iter().any(is_it),
        (None, Frame::Code { image, address, .. }) => unnamed.is_some_and(|(file, start)| {
            start == start_of(tables, FrameId(id), address)
                && is_file(&tables.images[image.index()], file)
        }),
    };
    let frames: Vec<bool> = (0..).zip(&tables.frames).map(matches).collect();
    let mut stacks: Vec<bool> = Vec::with_capacity(tables.stacks.len());
    for node in &tables.stacks {
        stacks.push(frames[node.frame.index()] || node.caller.is_some_and(|it| stacks[it.index()]));
    }
    stacks
}
