//! Live samples and events without BPF, from perf events on the target's own threads.
//!
//! A user may open those on their own processes. The kernel copies the registers and a fixed size of
//! stack into a ring for each CPU, and reports mappings, forks and names in a second one.

mod capture;
mod copy_size;
mod error;
mod rings;
mod samples;
mod settings;
mod targets;
mod threads;
mod ticks;

pub use capture::Capture;
pub use error::{Error, check};
pub use settings::Settings;
pub use targets::Targets;
