//! The options with which every reader narrows a profile.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use regex::Regex;

use crate::model::State;
use crate::profile::{Condition, Filter, Frames, Moment};

const STATES: [State; 4] = [State::Running, State::Sleeping, State::DiskWait, State::Runnable];

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct SampleArgs {
    /// Start here: 2.5s into the recording, 03:10, '10m ago', or RFC 3339
    #[arg(long, value_name = "TIME")]
    from: Option<Moment>,
    /// End here
    #[arg(long, value_name = "TIME")]
    to: Option<Moment>,
    /// Keep these processes
    #[arg(short, long, value_delimiter = ',')]
    pid: Vec<u32>,
    /// Keep these threads
    #[arg(long, value_delimiter = ',')]
    tid: Vec<u32>,
    /// Keep the processes whose name matches
    #[arg(long, value_name = "REGEX")]
    process: Option<Regex>,
    /// Keep the cgroups whose path matches
    #[arg(long, value_name = "REGEX")]
    cgroup: Option<Regex>,
    /// Keep the containers whose id matches
    #[arg(long, value_name = "REGEX")]
    container: Option<Regex>,
    #[command(flatten)]
    stacks: StackArgs,
}

/// The filters that also make sense on a live target.
#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct StackArgs {
    /// Show this stream, such as cpu or off-cpu [default: the first]
    #[arg(long, value_name = "NAME")]
    stream: Option<String>,
    /// Keep the samples with this label, or this host, service, pid and so on; may be repeated
    #[arg(long = "where", value_name = "KEY=VALUE")]
    conditions: Vec<Condition>,
    /// Keep the threads whose name matches
    #[arg(long, value_name = "REGEX")]
    thread: Option<Regex>,
    /// Keep the time spent in these states
    #[arg(long, value_delimiter = ',', value_parser = state_parser())]
    state: Vec<State>,
    /// Drop the threads that sleep in one place for 99% of their time
    #[arg(long)]
    hide_idle: bool,
    /// Keep the samples with a matching function on their stack
    #[arg(long, value_name = "REGEX")]
    focus: Option<Regex>,
    /// Drop the samples with a matching function on their stack
    #[arg(long, value_name = "REGEX")]
    ignore: Option<Regex>,
    /// Take matching functions out of the stacks; their time goes to their callers
    #[arg(long, value_name = "REGEX")]
    hide: Option<Regex>,
    /// Take kernel frames out of the stacks
    #[arg(long)]
    hide_kernel: bool,
    /// Take inlined functions out of the stacks
    #[arg(long)]
    hide_inlined: bool,
    /// Also show an interpreter's own native frames
    #[arg(long)]
    show_evaluator: bool,
    /// Show Python's frames alone
    #[arg(long, conflicts_with = "show_evaluator")]
    interpreted_only: bool,
}

fn state_parser() -> impl TypedValueParser<Value = State> {
    PossibleValuesParser::new(STATES.map(State::name))
        .try_map(|name| STATES.into_iter().find(|it| it.name() == name).ok_or("no such state"))
}

impl From<SampleArgs> for Filter {
    fn from(args: SampleArgs) -> Self {
        let SampleArgs { from, to, pid, tid, process, cgroup, container, stacks } = args;
        Self { from, to, pids: pid, tids: tid, process, cgroup, container, ..stacks.into() }
    }
}

impl From<StackArgs> for Filter {
    fn from(args: StackArgs) -> Self {
        Self {
            stream: args.stream,
            conditions: args.conditions,
            thread: args.thread,
            states: args.state,
            hide_idle: args.hide_idle,
            focus: args.focus,
            ignore: args.ignore,
            hide: args.hide,
            hide_kernel: args.hide_kernel,
            hide_inlined: args.hide_inlined,
            frames: match (args.interpreted_only, args.show_evaluator) {
                (true, _) => Frames::Interpreted,
                (_, true) => Frames::All,
                _ => Frames::Mixed,
            },
            ..Self::default()
        }
    }
}
