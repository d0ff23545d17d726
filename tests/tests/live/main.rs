//! Recordings of our own fixtures. They need root, and run on the host and in the guests.

mod annotate;
mod attach;
mod bpf_code;
mod cases;
mod ending;
mod events;
mod files;
mod foreign;
mod heap;
mod jit;
mod kernel;
mod launch;
mod lifetimes;
mod memory;
mod periodic;
mod php;
mod probes;
mod python;
mod refusals;
mod stalls;
mod tasks;
mod waits;
mod wakers;
