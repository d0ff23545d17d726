//! Makes the calls that a target can block for good: on its files, its `/proc` entries and its memory.
//!
//! A caller hands such a call to its [`Workers`], and gets a [`Task`] that it can wait for or ask again
//! later. Nothing can take a blocked worker back, so a task that stops making progress is only reported
//! as [`Unready::Stalled`], and another worker takes the next one.

mod caller;
mod exit;
mod offloaded;
mod pool;
mod process;
mod task;
mod watchdog;

pub use caller::{Caller, Calls};
pub use exit::release_descriptors;
pub use offloaded::Offloaded;
pub use pool::{Lane, Workers, cpu_ns};
pub use process::block_signals;
pub use task::{ClosedByWorker, Pending, Task, Unready};
