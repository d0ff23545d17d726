//! The frame for each kernel address. It holds an offset in an image, never the address itself.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::interner::Interner;
use crate::model::{FrameId, FrameKind, PageNumbers, Region, RuntimeAddress};
use crate::symbolize::kernel::KernelLayout;
use crate::symbolize::{CodeImage, Query};

/// The image of code that is in no known one, such as a seccomp filter.
const UNKNOWN: &str = "[kernel.unknown]";

pub struct KernelFrames {
    layout: KernelLayout,
    /// Code that the kernel made while we watched: its end and its name, by its start.
    generated: BTreeMap<RuntimeAddress, (RuntimeAddress, Arc<str>)>,
    /// The page in [`UNKNOWN`] that stands for each real one.
    unknown_pages: PageNumbers,
    frames: FxHashMap<(RuntimeAddress, bool), FrameId>,
}

impl KernelFrames {
    pub fn new(layout: KernelLayout) -> Self {
        let (generated, unknown_pages, frames) = Default::default();
        Self { layout, generated, unknown_pages, frames }
    }

    /// The name of the function that returns to `address`, at once, unless that is a module's.
    pub fn caller_name(&self, address: u64) -> Option<String> {
        Some(self.layout.generated_function(RuntimeAddress(address).instruction(true))?.name)
    }

    pub fn mapped(&mut self, region: &Region) {
        self.layout.add_mapping(region);
    }

    /// The new module may have the addresses of one that is gone.
    pub fn module_loaded(&mut self) {
        self.layout.refresh_modules();
        self.frames.retain(|&(address, _), _| !self.layout.is_in_loaded_module(address));
    }

    pub fn code_changed(
        &mut self,
        start: RuntimeAddress,
        end: RuntimeAddress,
        name: Option<String>,
    ) {
        self.frames.retain(|(address, _), _| !(start..=end).contains(address));
        match name {
            Some(name) => self.generated.insert(start, (end, name.into())),
            None => self.generated.remove(&start),
        };
    }

    pub fn frame(&mut self, interner: &mut Interner, address: u64, is_return: bool) -> FrameId {
        let key = (RuntimeAddress(address), is_return);
        self.frames.get(&key).copied().unwrap_or_else(|| {
            let frame = self.new_frame(interner, key.0.instruction(is_return), is_return);
            self.frames.insert(key, frame);
            frame
        })
    }

    #[cold]
    fn new_frame(
        &mut self,
        interner: &mut Interner,
        instruction: RuntimeAddress,
        is_return: bool,
    ) -> FrameId {
        let after = u64::from(is_return);
        let reported = self.generated.range(..=instruction).next_back();
        if let Some((&start, (_, name))) = reported.filter(|(_, (end, _))| instruction < *end) {
            generated_frame(interner, name.clone(), instruction - start + after, is_return)
        } else if let Some((image, offset)) = self.layout.locate(instruction) {
            let id = interner.image(&format!("[{}]", image.name()), image.build_id().cloned());
            let address = offset + after;
            let frame = interner.frame(FrameKind::Kernel, id, address.0, is_return);
            let query = Query { frame, address, is_return, function: None };
            interner.request(CodeImage::Kernel(image), query);
            frame
        } else if let Some(function) = self.layout.generated_function(instruction) {
            generated_frame(interner, function.name.into(), function.offset + after, is_return)
        } else {
            self.layout.problem().into_iter().for_each(|note| interner.note(note));
            let address = self.unknown_pages.stand_in(instruction.0) + after;
            let image = interner.image(UNKNOWN, None);
            interner.frame(FrameKind::Kernel, image, address, is_return)
        }
    }
}

/// A BPF program or a trampoline is an image of its own, as in perf.
fn generated_frame(
    interner: &mut Interner,
    name: Arc<str>,
    offset: u64,
    is_return: bool,
) -> FrameId {
    let image = interner.image(&format!("[{name}]"), None);
    let frame = interner.frame(FrameKind::Kernel, image, offset, is_return);
    interner.name(frame, name, offset.try_into().ok());
    frame
}
