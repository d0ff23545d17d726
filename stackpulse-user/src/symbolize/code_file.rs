//! A file whose code was sampled.

use std::path::PathBuf;
use std::sync::Arc;

use crate::elf::Elf;
use crate::model::BuildId;
use crate::sys::root::Root;

/// An executable or a library.
pub struct CodeFile {
    /// `None` if only its path and build ID are known.
    pub elf: Option<Arc<Elf>>,
    /// Within `root`.
    pub path: PathBuf,
    pub build_id: Option<BuildId>,
    /// `None` for our own root.
    pub root: Option<Arc<Root>>,
}
