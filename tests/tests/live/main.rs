//! Recordings of our own fixtures. They need root, and run on the host and in the guests.

mod attach;
mod bpf_code;
mod cases;
mod foreign;
mod jit;
mod kernel;
mod launch;
mod python;
mod refusals;
mod waits;
