//! Reads perf.data, from a file or a pipe, and yields what live capture would, in time order.
//!
//! `linux-perf-data` decodes the events' attributes and the kernel's records. The container around
//! them is read here, because that crate's reader allocates whatever a header claims and gives up on
//! a cut file. So are samples, whose register ABI it drops.

mod container;
mod counter;
mod facts;
mod names;
mod order;
mod reader;
mod records;
mod registers;
mod sample;
mod sideband;

use crate::model::until_nul;
pub use facts::Facts;
pub use reader::{Item, Reader};

const MAGIC: &[u8; 8] = b"PERFILE2";
const SWAPPED_MAGIC: &[u8; 8] = b"2ELIFREP";

/// Whether a file that starts with `head` is perf's.
pub fn is_perf_data(head: &[u8]) -> bool {
    head.starts_with(MAGIC) || head.starts_with(SWAPPED_MAGIC)
}

/// Why a perf.data file cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file could not be opened or read.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// It is some other kind of file.
    #[error("this is not a perf.data file; `perf record` makes one")]
    Foreign,
    /// The named part, without which no record can be understood, is cut or damaged.
    #[error("its {0} is cut or damaged, so no sample can be read; record again")]
    Damaged(&'static str),
    /// It was recorded on the named architecture.
    #[error("it was recorded on {0}, and only x86-64 and AArch64 are supported; use `perf report`")]
    Architecture(String),
    /// It holds a trace, such as Intel PT's or `CoreSight`'s, in place of samples.
    #[error(
        "it holds a hardware trace; turn that into samples with `perf inject --itrace=i100usg --strip`"
    )]
    HardwareTrace,
    /// Its samples are in other files.
    #[error(
        "it is a folder, or a part of the folder form of perf.data; name a file that perf has recorded without --threads or --kcore"
    )]
    Folder,
    /// None of its events takes samples.
    #[error("none of its events takes samples; make it with `perf record`, not `perf stat`")]
    NoSampling,
    /// It has no event of the chosen name.
    #[error("it has no event {wanted}; choose --event from {choices}")]
    NoSuchEvent {
        /// The name that was asked for.
        wanted: String,
        /// The names that it has.
        choices: String,
    },
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(until_nul(bytes)).into()
}
