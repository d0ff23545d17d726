//! Flame graphs, of one profile or of the change between two.

mod boxes;
mod code;
mod data;
mod escape;
mod held;
mod label;
mod page;
mod subject;
mod svg;

pub use code::PageCode;
pub use data::Data;
pub use page::{with_data, write_history_page, write_page};
pub use subject::Flame;
