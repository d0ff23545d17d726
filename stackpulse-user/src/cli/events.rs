//! `-e`, with the `-c` and `--weight` that go with it.

use clap::error::ErrorKind;
use clap::{ArgMatches, Command, FromArgMatches};

use super::config::Config;
use super::values::{count, slow_call};
use crate::source::events::{Request, Requests};

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Events")]
struct Flags {
    /// Sample on this event, such as page-faults, cycles:u or `syscalls:sys_enter_write`; each gives a
    /// stream, and `stackpulse-user list` shows them
    #[arg(short, long, value_name = "EVENT[,EVENT...]")]
    event: Vec<String>,
    /// Take one event in N, by chance, and weigh it so that totals stay true; if repeated, each is for
    /// the -e before it [default: all, but fewer in a flood]
    #[arg(short, long, value_name = "N", value_parser = count)]
    count: Vec<u64>,
    /// Add up this field or argument of the events, such as count, or arg2:bytes; if repeated, each is
    /// for the -e before it
    #[arg(long, value_name = "FIELD[:UNIT]")]
    weight: Vec<String>,
    /// Time each call of this function of a program or library; may be repeated
    #[arg(long, value_name = "[PATH:]FUNCTION")]
    calls: Vec<String>,
    /// Keep every call that takes this long, such as 10ms, and label the samples within calls
    /// call=slow or call=fast [default mode: wall]
    #[arg(long, value_name = "TIME", value_parser = slow_call)]
    slower_than: Option<u32>,
}

/// `--calls` is short for `-e` with this prefix.
const CALLS: &str = "calls:";

fn timed(function: &str) -> Request {
    format!("{CALLS}{}", function.strip_prefix("uprobe:").unwrap_or(function)).into()
}

/// Their order matters, which clap's derived code does not tell.
pub struct EventArgs(Requests);

impl EventArgs {
    pub fn requests(&self) -> anyhow::Result<&Requests> {
        let Requests { events, one_in, weight, slow_call_us } = &self.0;
        anyhow::ensure!(
            slow_call_us.is_none() || events.iter().any(|event| event.names.contains(CALLS)),
            "--slower-than is for the calls of a function; name one with --calls"
        );
        anyhow::ensure!(
            !events.is_empty() || one_in.is_none() && weight.is_none(),
            "-c and --weight are for an event; name one with -e, or set the timer's rate with -F"
        );
        Ok(&self.0)
    }

    /// The file's `count` and `weight` are for its own events.
    pub fn fill_from(&mut self, file: &Config) {
        let requests = &mut self.0;
        if requests.events.is_empty() {
            requests.events = file.event.iter().cloned().map(Request::from).collect();
            requests.events.extend(file.calls.iter().map(|function| timed(function)));
            requests.slow_call_us = requests.slow_call_us.or(file.slower_than);
            requests.one_in = requests.one_in.or(file.count);
            requests.weight = requests.weight.take().or_else(|| file.weight.clone());
        }
    }
}

/// Gives each of several values to the `-e` before it. Returns a single one, which is for all.
fn hand_out<T>(
    matches: &ArgMatches,
    (option, mut values): (&str, Vec<T>),
    events: &mut [Request],
    own: fn(&mut Request) -> &mut Option<T>,
) -> Result<Option<T>, clap::Error> {
    if values.len() < 2 {
        return Ok(values.pop());
    }
    let places = |id| matches.indices_of(id).into_iter().flatten();
    for (place, value) in places(option).zip(values) {
        let before = places("event").zip(&mut *events).take_while(|&(at, _)| at < place).last();
        let free = before.map(|(_, event)| own(event)).filter(|own| own.is_none());
        *free.ok_or_else(|| {
            let message = format!("give --{option} once for all events, or once after each -e");
            clap::Error::raw(ErrorKind::ArgumentConflict, message)
        })? = Some(value);
    }
    Ok(None)
}

impl FromArgMatches for EventArgs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let Flags { event, count, weight, calls, slower_than } = Flags::from_arg_matches(matches)?;
        let mut events: Vec<_> = event.into_iter().map(Request::from).collect();
        let one_in = hand_out(matches, ("count", count), &mut events, |it| &mut it.one_in)?;
        let weight = hand_out(matches, ("weight", weight), &mut events, |it| &mut it.weight)?;
        events.extend(calls.iter().map(|function| timed(function)));
        Ok(Self(Requests { events, one_in, weight, slow_call_us: slower_than }))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}

impl clap::Args for EventArgs {
    fn augment_args(command: Command) -> Command {
        Flags::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Flags::augment_args_for_update(command)
    }
}
