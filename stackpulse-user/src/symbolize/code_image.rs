//! What holds a sampled address.

use std::sync::Arc;

use super::code_file::CodeFile;
use super::kernel::KernelImage;

#[derive(Clone)]
pub enum CodeImage {
    File(Arc<CodeFile>),
    Kernel(KernelImage),
}

impl CodeImage {
    /// Tells images apart while they live.
    pub fn key(&self) -> usize {
        match self {
            Self::File(file) => Arc::as_ptr(file) as usize,
            Self::Kernel(image) => image.key(),
        }
    }
}
