//! The command line.

mod view;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::model::printable;

#[derive(Parser)]
#[command(name = "stackpulse-user", version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    View(view::Command),
}

/// Runs the command in the process's arguments.
#[must_use]
pub fn main() -> ExitCode {
    let Command::View(command) = Cli::parse().command;
    match command.run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", printable(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}
