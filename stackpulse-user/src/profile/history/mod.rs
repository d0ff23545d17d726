//! Charts and graphs of any range of weeks of spools, from an index of summaries.
//!
//! A summary adds up the whole spools that start in one quarter of an hour, one hour, four hours and
//! so on. A range takes the largest summaries that lie within it, and reads the spools at its two
//! ends. No sample is cut or rounded on its way into a summary, so the sums are those of the spools.
//! A summary that is missing, damaged or out of date is built again.

mod adder;
mod builds;
mod call_tree;
mod cells;
mod chart;
mod coverage;
mod encoding;
mod folder;
mod graph;
mod groups;
mod index;
mod levels;
mod part;
mod pieces;
mod rows;
mod store;
mod summary;
#[cfg(test)]
mod tests;

pub use chart::Chart;
pub use graph::Graph;
pub use pieces::{History, Selection};
pub use store::make_private;
