//! A Linux profiler that gets whole stacks without frame pointers.
//!
//! Most users want the `stackpulse-user` program. To record from Rust, start at [`Recorder`].

mod agent;
mod api;
mod capture;
mod cli;
mod elf;
mod export;
mod model;
mod perf_data;
mod process;
mod profile;
mod record;
mod runtime;
mod spool;
mod symbolize;
mod sys;
mod tui;
mod unwind;

pub use api::{Error, Frame, Recorder, Recording, Sample};
#[doc(hidden)]
pub use cli::{command, main};

/// Reads the files that `perf record` writes.
pub mod perf {
    pub use crate::perf_data::Error;
    pub use crate::record::import::{AddressSpaces, ReadError};
}
