//! How our time and memory grow with ten times the job.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result};
use stackpulse_tests::synthetic::write_busy_host;
use stackpulse_tests::{Running, Session};

use super::cost::{Cost, measure_runs, median, spread, verdict};
use crate::shell::apt;

const FACTOR: u32 = 10;
const RUNS: usize = 3;
/// A name, the smaller job, and the place in that of what grows. A job is the milliseconds and the
/// rate of a recording, and the threads, processes and libraries of `tests/workloads/crowd`.
const AXES: [(&str, [u32; 5], usize); 5] = [
    ("milliseconds", [500, 999, 1, 1, 1], 0),
    ("samples a second", [1000, 999, 1, 1, 1], 1),
    ("threads", [1000, 999, 500, 1, 1], 2),
    ("processes", [1000, 999, 1, 100, 1], 3),
    ("libraries", [1000, 999, 1, 1, 100], 4),
];
/// The larger history is a day.
const MINUTES: u32 = 144;

fn record(program: &Path, [ms, hz, threads, processes, libraries]: [u32; 5]) -> Result<Vec<Cost>> {
    let session = Session::with("crowd");
    let mut crowd = session.tool(&format!("./run {threads} {processes} {libraries}"));
    let mut crowd = Running::start(crowd.stdout(Stdio::piped()));
    BufReader::new(crowd.0.stdout.take().context("no pipe")?).read_line(&mut String::new())?;
    let arguments = format!("record -q -F {hz} -d {ms}ms -p {}", crowd.pid());
    measure_runs(&session.command_of(program, &arguments), RUNS)
}

/// The costs of a report on a history, and of an agent that starts on it and ends at once.
fn open_history(program: &Path, minutes: u32) -> Result<[Vec<Cost>; 2]> {
    let session = Session::empty();
    write_busy_host(&session.path(""), minutes.into())?;
    let runs = |arguments| measure_runs(&session.command_of(program, arguments), RUNS);
    Ok([runs("report .")?, runs("agent --dir . -- true")?])
}

fn print_row(name: &str, from: u32, small: &[Cost], large: &[Cost]) {
    let cells = |part: fn(&Cost) -> f64| {
        let [small, large] = [small, large].map(|runs| runs.iter().map(part).collect::<Vec<_>>());
        let spreads = format!("{} | {}", spread(&small, 0), spread(&large, 0));
        format!("{spreads} | {}", verdict(median(large) / median(small), FACTOR.into()))
    };
    println!("| {name} | {from} | {} | {} |", cells(|it| it.cpu_s * 1e3), cells(|it| it.rss_mb));
}

pub fn run(program: &Path) -> Result<()> {
    apt("gcc time")?;
    println!("| Ten times the | From | CPU, ms | Then | Growth | Peak RSS, MB | Then | Growth |");
    println!("|---|---|---|---|---|---|---|---|");
    for (name, job, axis) in AXES {
        let mut larger = job;
        larger[axis] *= FACTOR;
        print_row(name, job[axis], &record(program, job)?, &record(program, larger)?);
    }
    let small = open_history(program, MINUTES)?;
    let large = open_history(program, MINUTES * FACTOR)?;
    for (at, name) in ["`report`", "an agent's start"].into_iter().enumerate() {
        print_row(&format!("minutes of history, for {name}"), MINUTES, &small[at], &large[at]);
    }
    Ok(())
}
