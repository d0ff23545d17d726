//! The kernel's perf records, which are the same in a live ring and in a perf.data.
//!
//! `enum perf_event_type` has their layouts:
//! <https://github.com/torvalds/linux/blob/v6.12/include/uapi/linux/perf_event.h>.
//! A parser gives `None` for a malformed record.

mod layout;
mod record;
mod registers;
mod sample;
mod sideband;
#[cfg(test)]
mod tests;
mod thread_names;

pub use layout::Layout;
pub use record::{CpuMode, Record};
pub use registers::arch_of;
pub use sample::{Chains, SampleFields};
pub use sideband::Sideband;
pub use thread_names::ThreadNames;
