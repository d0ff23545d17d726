//! A Linux profiler that gets whole stacks without frame pointers.

mod cli;
mod export;
mod model;
mod profile;
mod spool;

#[doc(hidden)]
pub use cli::main;
