//! What a probe on a function costs its target, taken and skipped, and what it costs to time a call.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use stackpulse_tests::Session;

use super::cost::verdict;
use super::events::{RUNS, with_tracefs};
use super::floor;
use super::impact::printed;

const LINE: &str = "./run call";

/// Prints rows for the table of events.
pub fn stalls(program: &Path) -> Result<()> {
    let session = Session::with("event-cost");
    let event = format!("bench_{}:callee", std::process::id());
    let probe =
        |option: &str| printed(&mut with_tracefs(&session, &format!("perf probe -q {option}")));
    probe(&format!("-x ./run {event}=callee"))?;
    let measured = measure(program, &session, &event);
    probe(&format!("-d {event}"))?;
    let [taken, perf, skipped, empty, timed, untaken] = measured?;
    let (to_perf, to_empty) = (verdict(taken / perf, 1.0), verdict(skipped / empty, 1.2));
    println!(
        "| `uprobe:callee` | {taken:.0} | {perf:.0} | {to_perf} | {skipped:.0} | {empty:.0} | {to_empty} |"
    );
    println!("| `--calls callee` | {timed:.0} | | | {untaken:.0} | | |");
    Ok(())
}

fn measure(program: &Path, session: &Session, event: &str) -> Result<[f64; 6]> {
    let id = format!("cat /sys/kernel/tracing/events/{}/id", event.replace(':', "/"));
    let id = printed(&mut with_tracefs(session, &id))?.parse()?;
    let time = |mut command: Command| anyhow::Ok(printed(&mut command)?.parse::<f64>()?);
    let ours =
        |options| time(session.tool(&format!("{} -q {options} -- {LINE}", program.display())));
    let perf = format!(
        "perf record -q -o perf.data -m 8M -B -N --call-graph dwarf -e {event} -c 1 -- {LINE}"
    );
    let (mut alone, mut least) = (f64::NAN, [f64::NAN; 6]);
    for _ in 0..RUNS {
        alone = alone.min(time(session.tool(LINE))?);
        let times = [
            ours("-e uprobe:callee -c 1")?,
            time(with_tracefs(session, &perf))?,
            ours("-e uprobe:callee -c 1000000")?,
            with_empty_program(session, id)?,
            ours("--calls callee -c 1")?,
            ours("--calls callee -c 1000000")?,
        ];
        least.iter_mut().zip(times).for_each(|(least, time)| *least = least.min(time));
    }
    Ok(least.map(|time| time - alone))
}

fn with_empty_program(session: &Session, id: u64) -> Result<f64> {
    let mut command = session.tool("sh -c");
    command.arg(format!("read _; exec {LINE}")).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn()?;
    let events = floor::on_uprobe(id, child.id());
    child.stdin.take().context("no pipe")?.write_all(b"\n")?;
    let output = child.wait_with_output()?;
    drop(events?);
    Ok(String::from_utf8(output.stdout)?.trim().parse()?)
}
