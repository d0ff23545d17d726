//! From addresses to functions, files and lines.

mod caches;
mod code_file;
mod code_image;
mod debug_files;
pub mod debuginfod;
pub mod demangle;
mod downloads;
mod dwarf;
mod file;
pub mod kernel;
mod namer;
mod namesakes;
mod notes;
mod query;
mod section_cache;
mod settings;
#[cfg(test)]
mod tests;

pub use caches::perf_cache;
pub use code_file::CodeFile;
pub use code_image::CodeImage;
pub use debug_files::{DebugFiles, has_dwarf};
pub use demangle::demangle;
pub use file::{FileNames, mini_debug_info};
pub use namer::Namer;
pub use query::Query;
pub use settings::{Debuginfod, Settings};
