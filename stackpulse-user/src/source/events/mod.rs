//! From the names that `-e` takes to the events of this machine.

mod catalog;
mod counters;
mod event;
mod generic;
mod grammar;
mod machine;
mod near;
mod resolve;
#[cfg(test)]
mod tests;
mod weight;

pub use catalog::{Listed, catalog};
pub use event::{Counter, Error, Event, Origin, Request, Requests};
pub use near::{Pattern, hint, near};
pub use resolve::resolve;
