//! Where events and raw samples come from.

pub mod bpf;
pub mod events;
pub mod perf;
pub mod perf_data;
mod records;
