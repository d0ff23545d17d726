//! The commands that read spools.

mod diff;
mod export;
mod filter;
mod info;
mod load;
mod output;
mod report;
mod summary;

use std::io;

use clap::Subcommand;
pub use export::export_spool;
pub use filter::StackArgs;
pub use summary::{next_step, print_summary};

#[derive(Subcommand)]
pub enum Command {
    /// Show the hottest functions, their callers, a call tree or source lines
    Report(report::Args),
    /// Write a flame graph, or a profile for another tool
    Export(export::Args),
    /// Describe a recording: its streams, labels, losses, files and threads
    Info(info::Args),
    /// Compare two recordings
    Diff(diff::Args),
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        let outcome = match self {
            Self::Report(args) => args.run(),
            Self::Diff(args) => args.run(),
            Self::Export(args) => args.run(),
            Self::Info(args) => args.run(),
        };
        // Whoever closes our pipe, as `head` does, has seen enough.
        outcome.or_else(|error| match error.downcast_ref::<io::Error>() {
            Some(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            _ => Err(error),
        })
    }
}
