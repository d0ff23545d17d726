//! Views of a profile, as text and as JSON: rankings, callers, call trees, source, code, the load over
//! time, and differences.
//!
//! Nothing here parses arguments or chooses where output goes, so `report`, `diff` and `top` share it.

mod annotation;
mod by;
mod callers;
mod column;
mod diff;
mod function;
mod ipc;
mod leaks;
mod objects;
mod over_time;
mod package;
mod ranking;
mod rows;
mod sites;
mod source;
mod table;
mod tree;
mod view;
mod waits;

pub use annotation::Annotation;
pub use by::By;
pub use callers::Callers;
pub use column::Column;
pub use diff::{Changes, Gate, Listing};
pub use function::NamedFunction;
pub use ipc::{Ipc, ipc_streams};
pub use leaks::Leaks;
pub use over_time::{Levels, OverTime};
pub use ranking::{Ranking, write_own_lines};
pub use rows::{Name, groups};
pub use source::SourceListing;
pub use table::{Colour, Style, Table, colour_of};
pub use tree::CallTree;
pub use view::{View, describe_memory};
pub use waits::{Culprits, Durations, LockList};
