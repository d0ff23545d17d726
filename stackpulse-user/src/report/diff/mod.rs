//! What grew and what shrank, as a table, as Markdown and as JSON.

mod changes;
mod gate;
mod json;
mod markdown;
mod text;

pub use changes::{Changes, Listing};
pub use gate::Gate;
