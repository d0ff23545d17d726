//! Recordings of our own fixtures. They need root, and run on the host and in the guests.

mod cases;
mod foreign;
mod waits;
mod jit;
mod python;
