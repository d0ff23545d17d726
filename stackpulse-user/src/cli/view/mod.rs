//! The commands that read spools.

mod annotate;
mod code;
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
pub use code::SourceArgs;
pub use export::export_spool;
pub use filter::StackArgs;
pub use summary::{next_step, print_summary};

#[derive(Subcommand)]
pub enum Command {
    /// Show the hottest functions, their callers, a call tree or source lines
    Report(report::Args),
    /// Show a function's instructions among its source lines, each with its share
    Annotate(annotate::Args),
    /// Write a flame graph, a profile for another tool, or a range of time as a spool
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
            Self::Annotate(args) => args.run(),
            Self::Diff(args) => return args.run(),
            Self::Export(args) => args.run(),
            Self::Info(args) => args.run(),
        };
        output::unless_pipe_closed(outcome).map(|()| ExitCode::SUCCESS)
    }
}
