//! The commands that read spools.

mod diff;
mod export;
mod filter;
mod info;
mod load;
mod output;
mod report;
mod sides;
mod summary;

use std::process::ExitCode;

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
    /// Compare two recordings, sets of runs or times, and fail if the cost grew
    Diff(Box<diff::Args>),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let outcome = match self {
            Self::Report(args) => args.run(),
            Self::Diff(args) => return args.run(),
            Self::Export(args) => args.run(),
            Self::Info(args) => args.run(),
        };
        output::unless_pipe_closed(outcome).map(|()| ExitCode::SUCCESS)
    }
}
