//! Frames that no ELF file describes: generated code, and functions that an interpreter runs.
//!
//! Each runtime is a folder that implements [`interface`], and a line in [`ALL`]. The [`Registry`]
//! gives a process the runtimes that its mappings call for. A native process has none.

mod go;
pub mod interface;
mod jit;
mod python;
mod registry;
pub mod target;

pub use jit::naming_environment;
pub use registry::{Instances, Registry, inspect};

/// Where several know an address, the first one steps it. So `jit`, which takes any, comes last.
pub const ALL: &[interface::Runtime] = &[go::RUNTIME, python::RUNTIME, jit::RUNTIME];
