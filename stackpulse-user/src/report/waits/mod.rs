//! The views of single waits: their lengths, their locks, and the code that caused them.

mod culprits;
mod deadlocks;
mod durations;
mod locks;
mod words;

pub use culprits::Culprits;
pub use durations::Durations;
pub use locks::LockList;
