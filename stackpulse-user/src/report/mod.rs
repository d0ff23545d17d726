//! Views of a profile, as text and as JSON: rankings, callers, a call tree, source and differences.
//!
//! Nothing here parses arguments or chooses where output goes, so `report`, `diff` and `top` share it.

mod by;
mod callers;
mod column;
mod diff;
mod function;
mod package;
mod ranking;
mod rows;
mod source;
mod table;
mod tree;
mod view;

pub use by::By;
pub use callers::Callers;
pub use column::Column;
pub use diff::{Changes, Gate, Listing};
pub use function::NamedFunction;
pub use ranking::Ranking;
pub use source::SourceListing;
pub use table::{Colour, Style, Table, colour_of};
pub use tree::CallTree;
pub use view::View;
