//! From a large perf.data to stacks, beside `perf script`.

use std::io::read_to_string;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use stackpulse_tests::{Folded, Redis, Session};

use super::cost::{Cost, measure_reading, median, verdict};
use super::profilers::count_perf_stacks;
use crate::shell::{Run, apt};

const LEAST_MB: u64 = 500;
const RUNS: usize = 3;

struct Reading {
    wall_s: f64,
    cost: Cost,
    /// All stacks, and the whole ones.
    stacks: (u64, u64),
}

fn time(
    command: &Command,
    count: fn(std::process::ChildStdout) -> Result<(u64, u64)>,
) -> Result<Reading> {
    let start = Instant::now();
    let (cost, stacks, _) = measure_reading(command, count)?;
    Ok(Reading { wall_s: start.elapsed().as_secs_f64(), cost, stacks })
}

fn count_ours(output: std::process::ChildStdout) -> Result<(u64, u64)> {
    let folded = Folded::parse(&read_to_string(output)?);
    Ok((folded.total(), folded.total() - folded.only(r";\[truncated\]").total()))
}

pub fn run(program: &Path) -> Result<()> {
    apt("libc6-dbg linux-perf redis-server redis-tools time")?;
    let (session, redis) = (Session::empty(), Redis::busy(16));
    let record = "perf record -q -N -o perf.data -e cpu-clock -F 9999 -m 16M --call-graph dwarf";
    // perf ends itself with a signal at that size.
    session.tool(&format!("{record} --max-size {LEAST_MB}M -p {}", redis.pid())).output()?;
    drop(redis);
    let size_mb = session.path("perf.data").metadata()?.len() >> 20;
    ensure!(size_mb >= LEAST_MB, "perf recorded only {size_mb} MB");
    session.tool("sync perf.data").run()?;

    let mut export = Command::new(program);
    export.args(["export", "perf.data", "--format", "folded"]).current_dir(session.path(""));
    let script = session.tool("perf script -i perf.data --no-inline");
    let (mut ours, mut perfs) = (Vec::new(), Vec::new());
    for _ in 0..RUNS {
        ours.push(time(&export, count_ours)?);
        perfs.push(time(&script, count_perf_stacks)?);
    }
    ensure!(ours[0].stacks.0 == perfs[0].stacks.0, "we and perf count different samples");

    println!("Redis under load: {size_mb} MB of perf.data, {} samples.\n", ours[0].stacks.0);
    println!("| | Wall (s) | CPU (s) | Peak RSS (MB) | Whole stacks |\n|---|---|---|---|---|");
    let [ours, perfs] = [("export --format folded", ours), ("perf script --no-inline", perfs)].map(
        |(name, runs)| {
            let typical = |of: fn(&Reading) -> f64| median(runs.iter().map(of));
            let row = [
                typical(|it| it.wall_s),
                typical(|it| it.cost.cpu_s),
                typical(|it| it.cost.rss_mb),
            ];
            println!(
                "| `{name}` | {:.2} | {:.2} | {:.0} | {} |",
                row[0], row[1], row[2], runs[0].stacks.1
            );
            row
        },
    );
    let [wall, cpu, rss] = [0, 1, 2].map(|column| ours[column] / perfs[column]);
    println!("| ratio | {} | {cpu:.3} | {} | |", verdict(wall, 0.1), verdict(rss, 0.25));
    Ok(())
}
