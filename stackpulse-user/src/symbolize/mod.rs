//! From addresses to functions, files and lines.

mod debug_files;
pub mod debuginfod;
mod demangle;
mod dwarf;
mod file;
pub mod kernel;
mod namer;
mod perf_cache;

use std::path::PathBuf;
use std::sync::Arc;

pub use debug_files::DebugFiles;
pub use namer::{Namer, Subject};
pub use perf_cache::perf_cache;

use crate::elf::Elf;
use crate::model::{BuildId, ElfAddress, FrameId};
use crate::sys::root::Root;

/// Where names come from.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Folders with debug files, or with unstripped copies.
    pub symbol_dirs: Vec<PathBuf>,
    /// Use symbol tables alone, which takes little memory, and go without lines and inlined frames.
    pub no_lines: bool,
}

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

/// A frame that needs names.
#[derive(Clone, Copy, Debug)]
pub struct Query {
    pub frame: FrameId,
    pub address: ElfAddress,
    pub is_return: bool,
    /// Where unwind tables say that the function starts.
    pub function: Option<ElfAddress>,
}

impl Query {
    /// An address within the instruction. A return address may lie in the next line or function.
    fn instruction(&self) -> ElfAddress {
        self.address.instruction(self.is_return)
    }
}
