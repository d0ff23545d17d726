//! Live samples and events, from BPF and perf, in time order.
//!
//! A [`Capture`] loads the programs of its [`triggers`], drains the rings that they write, and has
//! each trigger turn its own records into samples.

mod capture;
mod error;
mod kernel;
mod loader;
mod object;
mod parse;
#[cfg(test)]
mod privileged;
mod rings;
mod runtimes;
mod samplers;
mod settings;
mod sideband;
mod sparse_stacks;
mod stack_feedback;
mod stack_hints;
mod targets;
pub mod triggers;

pub use capture::Capture;
pub use error::Error;
pub use kernel::{check_lockdown, check_privileges, check_version};
pub use runtimes::Runtimes;
pub use settings::Settings;
pub use targets::{Scope, Targets};
pub use triggers::ScanPurpose;
