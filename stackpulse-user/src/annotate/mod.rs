//! A function's instructions and source lines, with the samples that fell on each.
//!
//! A spool holds neither code nor source text, so both are read from files when they are asked for.

mod arrows;
mod binary;
mod code_search;
mod decode;
mod disassembly;
mod listing;
mod loops;
mod rows;
mod source_files;
mod sources;

pub use listing::{Annotator, Listing, Settings, Unlisted};
pub use rows::{Extent, Row, RowKind};
pub use sources::{Caveat, PathMapping, SourceText};
