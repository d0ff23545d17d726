//! The command line.

mod agent;
mod command_log;
mod config;
mod destination;
mod doctor;
mod draft;
mod ending;
mod events;
mod import;
mod input;
mod isolated;
mod list;
mod list_probes;
#[cfg(test)]
mod manual;
mod messages;
mod output_file;
mod output_format;
mod processes;
mod record;
mod serve;
mod signals;
mod stderr_queue;
mod symbolize;
mod target;
mod top;
mod values;
mod view;
mod waits;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{CommandFactory, Parser, Subcommand};

use crate::sys::shortage;

const EXAMPLES: &str = "\
Examples:
  sudo stackpulse-user --pid 1234 -d 10s -o cpu.html    a flame graph of a running service
  stackpulse-user -- ./program --its-flag               record a command into stackpulse.spool
  stackpulse-user report stackpulse.spool               the hottest functions

Without a command's name, `record` is meant: see `stackpulse-user record --help`.";

#[derive(Parser)]
#[command(name = "stackpulse-user", version, about, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Show detailed messages, those of the BPF programs included
    #[arg(short, long, global = true, help_heading = "Messages")]
    verbose: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Sample a process, a command, a cgroup or the host
    Record(record::Args),
    #[command(flatten)]
    View(view::Command),
    /// Watch the hottest functions of a target, live
    Top(top::Args),
    /// Turn a perf.data into a spool
    Import(import::Args),
    /// Record for good: keep a history in a folder, and push it to backends
    Agent(Box<agent::Args>),
    /// Show the histories of agents in a browser
    Serve(serve::Args),
    /// Add names to a recording, from debug files that its host did not have
    Symbolize(symbolize::Args),
    /// Show the events that `record -e` takes on this host
    List(list::Args),
    /// Check what works on this host
    Doctor(doctor::Args),
}

/// The grammar of the command line, from which completions and manuals are made.
#[must_use]
pub fn command() -> clap::Command {
    Cli::command()
}

/// Runs the command in the process's arguments.
#[must_use]
pub fn main() -> ExitCode {
    // Before Linux 6.4 rustix opens `/proc/self/auxv` for this, once, and panics if no descriptor is left.
    let _ = rustix::param::page_size();
    let cli = Cli::try_parse_from(with_command(std::env::args_os().collect()))
        .unwrap_or_else(|error| with_tip(error).exit());
    messages::install(cli.verbose);
    let code = run(cli.command).unwrap_or_else(|error| {
        log::error!("{}", explained(&error));
        ExitCode::FAILURE
    });
    messages::flush();
    crate::sys::worker::release_descriptors();
    code
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    signals::catch_limits()?;
    if matches!(command, Command::Agent(_)) {
        crate::sys::admin::confine()?;
    }
    if matches!(command, Command::Record(_) | Command::Top(_) | Command::Agent(_)) {
        crate::sys::heap::unmap_large_blocks();
        messages::start_queue()?;
    }
    let succeeded = |()| ExitCode::SUCCESS;
    match command {
        Command::Record(args) => args.run(),
        Command::View(command) => command.run(),
        Command::Top(args) => args.run(),
        Command::Import(args) => args.run().map(succeeded),
        Command::Agent(args) => args.run(),
        Command::Serve(args) => args.run().map(succeeded),
        Command::Symbolize(args) => args.run().map(succeeded),
        Command::List(args) => args.run().map(succeeded),
        Command::Doctor(args) => Ok(doctor::run(&args)),
    }
}

/// The error with its causes, and with the cure if a resource has run out.
fn explained(error: &anyhow::Error) -> String {
    match error.chain().find_map(|cause| shortage::cure(cause.downcast_ref()?)) {
        Some(cure) => format!("{error:#}; {cure}"),
        None => format!("{error:#}"),
    }
}

/// An unknown command is likely to be a target.
fn with_tip(mut error: clap::Error) -> clap::Error {
    if error.kind() == ErrorKind::InvalidSubcommand {
        let tip = "to record, write `--pid PID` or `-- COMMAND`";
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}

/// Puts in `record` if the arguments start with one of its options.
fn with_command(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let mut words = arguments.iter().skip(1).map(|word| word.to_string_lossy());
    let first = words.find(|word| !["-v", "--verbose"].contains(&&**word));
    if first.is_some_and(|word| {
        word.starts_with('-') && !["-h", "--help", "-V", "--version"].contains(&&*word)
    }) {
        arguments.insert(1, "record".into());
    }
    arguments
}
