//! Flame graphs, of one profile or of the change between two.

mod boxes;
mod escape;
mod page;
mod short;
mod svg;

pub use boxes::Flame;
pub use page::write_page;
