//! What an event costs its target, taken and skipped, and what a flood costs us.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use perf_event_open_sys::bindings as abi;
use serde_json::Value;
use stackpulse_tests::Session;

use super::cost::{measure, verdict};
use super::floor;
use super::impact::printed;

pub const RUNS: usize = 7;
const WRITE: &str = "syscalls:sys_enter_write";

/// perf would mount tracefs for good, so it gets a namespace.
pub fn with_tracefs(session: &Session, line: &str) -> Command {
    let mut command = session.tool("unshare --mount sh -c");
    command.arg(format!("mount -t tracefs none /sys/kernel/tracing; exec {line}"));
    command
}

pub fn run(program: &Path) -> Result<()> {
    stalls(program)?;
    super::probes::stalls(program)?;
    println!();
    floods(program)
}

fn stalls(program: &Path) -> Result<()> {
    let session = Session::with("event-cost");
    let id = "cat /sys/kernel/tracing/events/syscalls/sys_enter_write/id";
    let id = printed(&mut with_tracefs(&session, id))?.parse()?;
    println!(
        "| Added to an event in ns, least median of {RUNS} | Taken | perf dwarf | Ours / perf's | Skipped | Empty program | Ours / empty |"
    );
    println!("|---|---|---|---|---|---|---|");
    for (event, kind) in [(WRITE, "write"), ("page-faults", "fault")] {
        let line = format!("./run {kind}");
        let time = |mut command: Command| anyhow::Ok(printed(&mut command)?.parse::<f64>()?);
        let ours = |count| {
            time(session.tool(&format!("{} -q -e {event} -c {count} -- {line}", program.display())))
        };
        let perf = format!(
            "perf record -q -o perf.data -m 8M -B -N --call-graph dwarf -e {event} -c 1 -- {line}"
        );
        let empty = || {
            let _events = match kind {
                "write" => floor::on_tracepoint(id)?,
                _ => floor::on_software_event(abi::PERF_COUNT_SW_PAGE_FAULTS, 1)?,
            };
            time(session.tool(&line))
        };
        let mut least = [f64::NAN; 5];
        for _ in 0..RUNS {
            let (alone, perf) = (time(session.tool(&line))?, time(with_tracefs(&session, &perf))?);
            let times = [alone, ours(1)?, perf, ours(1_000_000)?, empty()?];
            least.iter_mut().zip(times).for_each(|(least, time)| *least = least.min(time));
        }
        let [_, taken, perf, skipped, empty] = least.map(|time| time - least[0]);
        let (to_perf, to_empty) = (verdict(taken / perf, 1.0), verdict(skipped / empty, 1.2));
        println!(
            "| `{event}` | {taken:.0} | {perf:.0} | {to_perf} | {skipped:.0} | {empty:.0} | {to_empty} |"
        );
    }
    Ok(())
}

fn floods(program: &Path) -> Result<()> {
    let session = Session::with("known-events");
    println!(
        "| Writes | Count | A second | Samples | Lost | Total and lost, off by | Peak RSS, MB |"
    );
    println!("|---|---|---|---|---|---|---|");
    for (count, rounds) in
        [("", 1_000_000), ("", 5_000_000), ("-c 1", 250_000), ("-c 1", 1_000_000)]
    {
        let ours = |arguments: &str| session.tool(&format!("{} {arguments}", program.display()));
        let rss = measure(&ours(&format!("-q -e {WRITE} {count} -- ./run {rounds} 0")))?.rss_mb;
        let info: Value = serde_json::from_str(&printed(&mut ours("info --json"))?)?;
        let number = |key: &str| info[key].as_f64().context("no number");
        let (writes, samples, lost) =
            (f64::from(rounds) * 4.01, number("samples")?, number("lost")?);
        let (rate, error) =
            (writes / number("duration_ns")? * 1e9, number("weight")? + lost - writes);
        let error = 100.0 * error / writes;
        println!(
            "| {writes:.0} | {count} | {rate:.0} | {samples} | {lost} | {error:+.3}% | {rss:.0} |"
        );
    }
    Ok(())
}
