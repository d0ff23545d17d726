//! A Linux profiler that gets whole stacks without frame pointers.
//!
//! Most users want the `stackpulse-user` program. To record from Rust, start at [`Recorder`].

mod agent;
mod annotate;
mod api;

mod cli;
mod elf;
mod export;
mod import;
#[cfg(test)]
mod layers;
mod model;
mod pipeline;
mod probe;
mod process;
mod profile;
mod record;
mod report;
mod runtime;
mod serve;
mod source;
mod spool;
mod symbolize;
mod sys;
mod tui;
mod unwind;

pub use api::{Error, Frame, Recorder, Recording, Sample};
#[doc(hidden)]
pub use cli::{command, main};
pub use record::CaptureMethod;

/// Reads the files that `perf record` writes.
pub mod perf {
    pub use crate::import::{AddressSpaces, ReadError};
    pub use crate::source::perf_data::Error;
}
