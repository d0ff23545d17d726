//! What holds a sampled address.

use std::sync::Arc;

use super::code_file::CodeFile;
use super::kernel::KernelImage;
use crate::model::BuildId;

#[derive(Clone)]
pub enum CodeImage {
    File(Arc<CodeFile>),
    Kernel(KernelImage),
}

impl CodeImage {
    /// Without its folder.
    pub fn name(&self) -> String {
        match self {
            Self::File(file) => file.path.file_name().unwrap_or_default().to_string_lossy().into(),
            Self::Kernel(image) => image.name().into(),
        }
    }

    pub fn build_id(&self) -> Option<&BuildId> {
        match self {
            Self::File(file) => file.build_id.as_ref(),
            Self::Kernel(image) => image.build_id(),
        }
    }

    /// Tells images apart while they live.
    pub fn key(&self) -> usize {
        match self {
            Self::File(file) => Arc::as_ptr(file) as usize,
            Self::Kernel(image) => image.key(),
        }
    }
}
