//! The frame for each kernel address.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::interner::Interner;
use crate::model::{BuildId, ElfAddress, FrameId, FrameKind};
use crate::symbolize::kernel::Modules;
use crate::symbolize::{Query, Subject};
use crate::sys::ksym::Resolver;

#[derive(Default)]
pub struct KernelFrames {
    build_id: Option<BuildId>,
    resolver: Option<Arc<Resolver>>,
    modules: Modules,
    /// Code that the kernel made while we watched: its end and its name, by its start.
    generated: BTreeMap<u64, (u64, Arc<str>)>,
    frames: FxHashMap<(u64, bool), FrameId>,
}

impl KernelFrames {
    pub fn of_running_kernel(resolver: Option<Arc<Resolver>>) -> Self {
        Self {
            resolver,
            build_id: crate::symbolize::kernel::build_id(),
            modules: Modules::of_running_kernel(),
            ..Self::default()
        }
    }

    /// The new module may have the addresses of one that is gone.
    pub fn module_loaded(&mut self) {
        self.modules.refresh();
        self.frames.retain(|&(address, _), _| self.modules.find(address).is_none());
    }

    pub fn code_changed(&mut self, start: u64, end: u64, name: Option<String>) {
        self.frames.retain(|(address, _), _| !(start..=end).contains(address));
        match name {
            Some(name) => self.generated.insert(start, (end, name.into())),
            None => self.generated.remove(&start),
        };
    }

    pub fn frame(&mut self, interner: &mut Interner, address: u64, is_return: bool) -> FrameId {
        *self.frames.entry((address, is_return)).or_insert_with(|| {
            let instruction = address.wrapping_sub(is_return.into());
            let generated = self
                .generated
                .range(..=instruction)
                .next_back()
                .filter(|(_, (end, _))| instruction < *end);
            let module = self.modules.find(instruction).filter(|_| generated.is_none());
            let image = match module {
                Some(module) => {
                    interner.image(&format!("[{}]", module.name), module.details().build_id.clone())
                }
                None => interner.image("[kernel]", self.build_id.clone()),
            };
            let frame = interner.frame(FrameKind::Kernel, image, address, is_return);
            if let Some((start, (_, name))) = generated {
                interner.name(frame, name.clone(), Some((address - start) as u32));
            } else {
                let core = || Subject::Kernel(self.resolver.clone());
                let subject = module.map_or_else(core, |module| Subject::Module(module.clone()));
                interner.request(
                    subject,
                    Query { frame, address: ElfAddress(address), is_return, function: None },
                );
            }
            frame
        })
    }
}
