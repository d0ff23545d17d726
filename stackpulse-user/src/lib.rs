//! A Linux profiler that gets whole stacks without frame pointers.
//!
//! Most users want the `stackpulse-user` program. To record from Rust, start at [`Recorder`].

mod api;
mod capture;
mod cli;
mod elf;
mod export;
mod model;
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
pub use cli::main;
