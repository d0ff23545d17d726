//! What fires a sample. Each trigger is a file here that implements [`Trigger`].

mod calls;
#[cfg(test)]
mod choice_tests;
pub mod counted;
pub mod heap;
mod interface;
mod jitter;
mod multiplexing;
mod oom;
mod perf_event;
mod resident;
mod scan_pages;
mod scheduler;
mod timer;
mod tracepoint;
mod uprobe;
mod wait_records;
mod wake_records;

pub use calls::Calls;
pub use counted::Counting;
pub use interface::{Context, Loaded, Needs, Output, ScanPurpose, Setup, Trigger};
pub use oom::OomKills;
pub use perf_event::{Choice, PerfEvent};
pub use resident::Resident;
pub use scheduler::Scheduler;
pub use timer::Timer;
pub use tracepoint::{Place, Tracepoint};
pub use uprobe::Uprobe;
