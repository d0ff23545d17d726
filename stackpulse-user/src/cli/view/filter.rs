//! The options with which every reader narrows a profile.

use std::time::Duration;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use crate::cli::processes::{Wanted, wanted};
use crate::cli::values::{cpus, duration};
use crate::model::State;
use crate::profile::{Build, Condition, Filter, Frames, Moment, Pattern, Snapshot};

const STATES: [State; 6] = [
    State::Running,
    State::Sleeping,
    State::DiskWait,
    State::Runnable,
    State::Throttled,
    State::GilWait,
];

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct SampleArgs {
    /// Start here: 2.5s into the recording, -5m from its end, 03:10, '10m ago', yesterday, or RFC 3339
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, alias = "since")]
    from: Option<Moment>,
    /// End here
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, alias = "until")]
    to: Option<Moment>,
    /// Keep these processes, given by id or by name
    #[arg(short, long, value_name = "PID|NAME[,...]", value_delimiter = ',', value_parser = wanted)]
    pid: Vec<Wanted>,
    /// Keep these threads
    #[arg(short, long, value_delimiter = ',')]
    tid: Vec<u32>,
    /// Keep what ran on these CPUs, such as 0,2-3
    #[arg(short = 'C', long, value_name = "CPUS", value_parser = cpus)]
    cpu: Vec<Vec<u32>>,
    /// Keep the processes with this name, or else those that match it as a regex; may be repeated
    #[arg(long, value_name = "NAME", aliases = ["program", "comm"])]
    process: Vec<Pattern>,
    /// Keep the cgroups whose path matches
    #[arg(long, value_name = "NAME")]
    cgroup: Vec<Pattern>,
    /// Keep the containers whose id or name matches
    #[arg(long, value_name = "NAME")]
    container: Vec<Pattern>,
    /// Keep the waits or calls that lasted this long, such as 10ms
    #[arg(long, value_name = "TIME", value_parser = duration, alias = "slower-than")]
    min_wait: Option<Duration>,
    /// Continue each wait's stack with that of its waker
    #[arg(long, conflicts_with = "blame")]
    wakers: bool,
    /// Keep the samples with this build of a program or library on their stack: the start of its ID, or a file that has it
    #[arg(long, value_name = "ID|FILE")]
    build_id: Vec<Build>,
    #[command(flatten)]
    stacks: StackArgs,
}

/// The filters that also make sense on a live target.
#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct StackArgs {
    /// Show this stream, such as cpu, off-cpu or page-faults [default: the first]
    #[arg(long, value_name = "NAME", value_parser = crate::cli::values::stream)]
    stream: Option<String>,
    /// The moment at which live or resident memory is shown [default: end]
    #[arg(long, value_name = "MOMENT", value_parser = snapshot_parser())]
    at: Option<Snapshot>,
    /// Show only what each stack has gained of that memory since --from, or within top's window
    #[arg(long)]
    growth: bool,
    /// Count the objects of --mode heap, in place of their bytes
    #[arg(long)]
    objects: bool,
    /// Keep the samples with this label, or this host, service, pid and so on; may be repeated
    #[arg(long = "where", value_name = "KEY=VALUE")]
    conditions: Vec<Condition>,
    /// Start each stack with a frame for each of these labels, such as [endpoint=/cart]
    #[arg(long, value_name = "KEY[,KEY...]", value_delimiter = ',')]
    split_by: Vec<String>,
    /// Keep the threads with this name, or else those that match it as a regex; may be repeated
    #[arg(long, value_name = "NAME")]
    thread: Vec<Pattern>,
    /// Keep the time spent in these states
    #[arg(long, value_delimiter = ',', value_parser = state_parser())]
    state: Vec<State>,
    /// Drop the waits for work, and the threads that sleep in one place for 99% of their time
    #[arg(long)]
    hide_idle: bool,
    /// In place of the waits, show the code that caused them
    #[arg(long)]
    blame: bool,
    /// Keep the samples with this function, source file, line or library on their stack: a name as
    /// reports print it, a part of one, or a regex; may be repeated
    #[arg(long, value_name = "NAME")]
    focus: Vec<Pattern>,
    /// Drop the samples with such a frame on their stack
    #[arg(long, value_name = "NAME")]
    ignore: Vec<Pattern>,
    /// Take such frames out of the stacks; their time goes to their callers
    #[arg(long, value_name = "NAME")]
    hide: Vec<Pattern>,
    /// Take kernel frames out of the stacks
    #[arg(long)]
    hide_kernel: bool,
    /// Take inlined functions out of the stacks
    #[arg(long)]
    hide_inlined: bool,
    /// Also show an interpreter's own native frames
    #[arg(long)]
    show_evaluator: bool,
    /// Show Java, JavaScript, Python, PHP and Ruby frames alone
    #[arg(long, conflicts_with = "show_evaluator")]
    interpreted_only: bool,
}

fn snapshot_parser() -> impl TypedValueParser<Value = Snapshot> {
    PossibleValuesParser::new([
        PossibleValue::new("end").help("The time of --to, or the end, or just before the exit"),
        PossibleValue::new("peak").help("When the total was highest"),
        PossibleValue::new("oom").help("When a process was last killed for lack of memory"),
    ])
    .map(|name| match &*name {
        "peak" => Snapshot::Peak,
        "oom" => Snapshot::Oom,
        _ => Snapshot::End,
    })
}

fn state_parser() -> impl TypedValueParser<Value = State> {
    PossibleValuesParser::new(STATES.map(State::name))
        .try_map(|name| STATES.into_iter().find(|it| it.name() == name).ok_or("no such state"))
}

impl From<SampleArgs> for Filter {
    fn from(args: SampleArgs) -> Self {
        let SampleArgs { from, to, pid, tid, cpu, process, cgroup, container, stacks, .. } = args;
        let (tids, cpus) = (tid, cpu.concat());
        let mut filter = Self { from, to, tids, cpus, process, cgroup, container, ..stacks.into() };
        (filter.min_wait, filter.wakers) = (args.min_wait, args.wakers);
        filter.builds = args.build_id;
        for wanted in pid {
            match wanted {
                Wanted::Id(id) => filter.pids.push(id),
                Wanted::Name(name) => filter.pid_names.push(name.as_str().into()),
            }
        }
        filter
    }
}

impl From<StackArgs> for Filter {
    fn from(args: StackArgs) -> Self {
        Self {
            stream: args.stream,
            at: args.at,
            growth: args.growth,
            objects: args.objects,
            conditions: args.conditions,
            split_by: args.split_by,
            thread: args.thread,
            states: args.state,
            hide_idle: args.hide_idle,
            blame: args.blame,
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
