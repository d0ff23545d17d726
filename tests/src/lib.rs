//! Test support.

pub mod synthetic;
