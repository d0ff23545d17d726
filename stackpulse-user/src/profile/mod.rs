//! Profiles: recordings that were filtered, named, merged and summed.
//!
//! Samples are first tallied by id, which costs one table look-up each. Names and filters are
//! applied afterwards, once for each distinct stack.

mod code;
mod condition;
mod copies;
mod diff;
mod entry;
mod error;
mod facts;
mod filter;
mod folder;
mod idle;
mod images;
mod input;
mod interner;
mod interval;
mod labels;
mod load;
mod measure;
mod merge;
mod part;
mod range;
mod rank;
mod read;
mod runs;
mod stacks;
mod streams;
mod tables;
mod tally;
#[cfg(test)]
mod tests;
mod timeline;
mod tree;
mod words;

pub use code::{Kind, Line, Location};
pub use condition::Condition;
pub use diff::{Basis, Change, Comparison, Run, Test, Verdict};
pub use entry::{Context, Entry};
pub use facts::Facts;
pub use filter::{Filter, Frames};
pub use input::Source;
pub use interner::Interner;
pub use interval::clip;
pub use labels::{Labels, listed};
pub use load::{load_sources, load_streams};
pub use measure::{Measure, Total, share};
pub use merge::Merger;
pub use range::Moment;
pub use rank::{Neighbours, Row};
pub use runs::split_runs;
pub use tables::Profile;
pub use tally::Tally;
pub use timeline::Detail;
pub use tree::Tree;
pub use words::{grouped, percent, span};
