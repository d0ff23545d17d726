//! The recorded processes, as they were at the time of the event in hand.

mod class;
mod mappings;
mod table;

pub use class::Class;
pub use mappings::{Mapping, Mappings};
pub use table::{Process, Table};
