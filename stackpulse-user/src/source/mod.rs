//! Where events and raw samples come from.

pub mod bpf;
pub mod perf_data;
mod records;
