//! Joins the language runtimes to the table of processes and to the interner.

use std::sync::Arc;

use super::host::Host;
use super::interner::Interner;
use super::modules::Content;
use crate::model::{FrameId, FrameKind, Naming, Region, Symbol};
use crate::process::{Class, Mappings};
use crate::runtime::{Frames, Mapped, Mapper, Registry, Runtimes};
use crate::symbolize::{CodeFile, CodeImage, Query};

/// Shows a process's runtimes a new mapping, and tells the host if it has brought another.
pub fn show(
    registry: &mut Registry,
    host: &mut impl Host,
    own: &mut Runtimes,
    mapper: Mapper,
    (region, content): (&Region, &Content),
    earlier: &Mappings<Content>,
) {
    let jitdump = || (Class::of(region) == Class::JitDump).then_some(Mapped::JitDump(&region.path));
    if let Some(new) = mapped(content).or_else(jitdump)
        && registry.mapped(own, mapper, new, earlier.contents().filter_map(mapped))
        && let Some(probe) = own.probe()
    {
        host.set_runtime(mapper.pid, Some(&probe));
    }
}

fn mapped(content: &Content) -> Option<Mapped<'_>> {
    match content {
        Content::File { module, bias } => Some(Mapped::File { file: &module.file, bias: *bias }),
        Content::Jit => Some(Mapped::Generated),
        Content::NoCode => None,
    }
}

impl Frames for Interner {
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
