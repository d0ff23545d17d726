//! Live samples and events, from BPF and perf, in time order.
//!
//! A [`Capture`] loads the programs of its [`triggers`], drains the rings that they write, and has
//! each trigger turn its own records into samples.

mod capture;
mod costs;
mod cpus;
mod error;
mod features;
mod kernel;
mod kernel_types;
mod legacy;
mod loader;
mod muting;
mod object;
mod parse;
#[cfg(test)]
mod privileged;
pub mod probes;
mod prune;
mod rings;
mod runtimes;
mod samplers;
mod settings;
mod sideband;
mod sparse_stacks;
mod spill;
mod stack_feedback;
mod stack_hints;
mod targets;
pub mod triggers;
mod verify;

pub use capture::Capture;
pub use error::Error;
pub use features::{Feature, features};
pub use kernel::{check_lockdown, check_privileges, check_proc, check_rate, check_version};
pub use runtimes::Runtimes;
pub use settings::Settings;
pub use targets::{Scope, Targets};
pub use triggers::ScanPurpose;
pub use verify::verify_all;
