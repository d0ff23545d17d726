//! Samples allocations by their bytes, and reports the frees of the sampled blocks.
//!
//! The programs on `functions` and those on `reports` of allocations leave what they have chosen in
//! the state of their `thread`, and go on in the one `sampler`.

mod functions;
mod pace;
mod reports;
mod sampler;
mod thread;
