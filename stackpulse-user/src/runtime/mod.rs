//! Frames that no ELF file describes: generated code, and functions that an interpreter runs.
//!
//! Each runtime is a folder that implements [`interface`], and a line in [`ALL`]. The [`Registry`]
//! gives a process the runtimes that its mappings call for. A native process has none.

mod go;
mod hotspot;
pub mod interface;
mod interpreter;
mod jit;
pub mod locks;
pub mod memory;
mod otel;
mod php;
mod python;
mod registry;
mod ruby;
pub mod source_map;
#[cfg(test)]
mod tampered;
pub mod target;
mod v8;
pub mod watcher;

pub use interpreter::is_unsupported;
pub use jit::naming_environment;
pub use otel::{ProcessContext, THREAD_VARIABLE};
pub use registry::{Instances, Registry, inspect};

/// Where several know an address, the first one steps it. So `jit`, which takes any, comes last.
pub const ALL: &[interface::Runtime] = &[
    go::RUNTIME,
    hotspot::RUNTIME,
    otel::RUNTIME,
    php::RUNTIME,
    python::RUNTIME,
    python::ASYNCIO,
    ruby::RUNTIME,
    v8::RUNTIME,
    jit::RUNTIME,
];
