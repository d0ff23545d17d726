//! The spool: a recording on disk. `docs/spool-format.md` specifies it.

mod block;
mod columns;
mod decode;
mod definitions;
mod encode;
mod header;
mod id_map;
mod kernel_addresses;
mod layout;
mod reader;
mod rotated;
mod sections;
#[cfg(test)]
mod tests;
mod varint;
mod writer;

pub use kernel_addresses::hide_in_event_names;
pub use layout::is_spool;
pub use reader::{Damage, Error, Reader};
pub use rotated::Rotated;
pub use varint::{Cursor, Malformed, Put};
pub use writer::Writer;
