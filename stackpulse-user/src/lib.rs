//! A Linux profiler that gets whole stacks without frame pointers.

mod capture;
mod cli;
mod elf;
mod export;
mod model;
mod process;
mod profile;
mod record;
mod spool;
mod symbolize;
mod sys;
mod tui;
mod unwind;

#[doc(hidden)]
pub use cli::main;
