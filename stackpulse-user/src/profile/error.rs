//! Why recordings give no profile.

use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}", path.display())]
    Unreadable { path: PathBuf, source: crate::spool::Error },
    #[error("{} holds no readable *.spool file", .0.display())]
    NoSpools(PathBuf),
    #[error(
        "{0} and {1} do not measure the same thing; read each kind of recording on its own, or choose one with --stream"
    )]
    Mixed(String, String),
    #[error("there is no stream '{wanted}'; --stream can choose {known}")]
    NoStream { wanted: String, known: String },
    #[error(
        "--at, --growth and --leaks need a stream of live or resident memory, and {0} is none; record with --mode resident or heap, and choose it with --stream"
    )]
    NotLive(String),
    #[error("the stream {0} does not tell who ended its waits; record with --wakers")]
    NoWakers(String),
    #[error(
        "the stream {0} has no waits or calls; record with --mode wall, --mode off-cpu or --calls"
    )]
    NoIntervals(String),
    #[error("the stream {0} does not count objects; --objects is for those of --mode heap")]
    NoObjects(String),
    #[error("the time range is empty: --from must be earlier than --to")]
    EmptyRange,
}
