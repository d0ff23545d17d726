//! Reads perf.data, from a file, a folder or a pipe, and yields what live capture would.
//!
//! `linux-perf-data` decodes the events' attributes. The container is read here, because that crate's
//! reader allocates whatever a header claims and gives up on a cut file. The format is in
//! <https://github.com/torvalds/linux/blob/v6.12/tools/perf/Documentation/perf.data-file-format.txt>.

mod container;
mod counter;
mod deferred;
mod error;
mod facts;
mod folder;
mod identity;
mod item;
mod order;
mod reader;
mod sample;
mod selection;
mod sideband;
mod stream;
mod weights;

pub use container::is_perf_data;
pub use error::Error;
pub use facts::{Facts, WallClock};
pub use folder::is_perf_folder;
pub use item::Item;
pub use reader::Reader;
