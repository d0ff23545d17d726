//! An instruction that can take a probe.

use std::sync::Arc;

use crate::model::ElfAddress;
use crate::source::bpf::probes::{Site, TargetFile};

#[derive(Clone)]
pub struct Place {
    pub file: Arc<TargetFile>,
    /// It was read from the file, so it has an offset there.
    pub address: ElfAddress,
}

impl Place {
    pub fn site(&self, handler: usize) -> Site {
        let (offset, _) = self.file.elf.place_of(self.address).unwrap_or_default();
        Site { file: self.file.clone(), offset, semaphore: None, handler, cookie: 0 }
    }
}
