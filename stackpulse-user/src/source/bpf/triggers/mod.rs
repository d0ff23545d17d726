//! What fires a sample. Each trigger is a file here that implements [`Trigger`].

mod interface;
mod scheduler;
mod timer;
mod wait_records;

pub use interface::{Context, Loaded, Needs, Output, ScanPurpose, Setup, Trigger};
pub use scheduler::Scheduler;
pub use timer::Timer;
