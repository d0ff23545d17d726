//! Where the probes of `--mode heap` go.

mod finder;
mod functions;
mod notes;
mod preload;

pub use finder::{AllocatorFinder, Search};
pub use preload::Preload;
