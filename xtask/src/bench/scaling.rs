//! How our cost grows with ten times the duration, the threads, the processes or the libraries.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use anyhow::{Context, Result};
use stackpulse_tests::{Running, Session};

use super::cost::{Cost, verdict};
use super::profilers::Profilers;

/// Each is an argument of `tests/workloads/crowd`, its smaller value, and the others' values.
const AXES: [(&str, [u32; 4], usize); 4] = [
    ("seconds", [3, 1, 1, 1], 0),
    ("threads", [3, 500, 1, 1], 1),
    ("processes", [3, 1, 100, 1], 2),
    ("libraries", [3, 1, 1, 100], 3),
];

fn cost(profilers: &Profilers, [seconds, threads, processes, libraries]: [u32; 4]) -> Result<Cost> {
    let session = Session::with("crowd");
    let mut crowd = session.tool(&format!("./run {threads} {processes} {libraries}"));
    let mut crowd = Running::start(crowd.stdout(Stdio::piped()));
    BufReader::new(crowd.0.stdout.take().context("no pipe")?).read_line(&mut String::new())?;
    profilers.cost_of(&session, 999, &format!("--pid {} -d {seconds}", crowd.pid()))
}

pub fn run(profilers: &Profilers) -> Result<()> {
    println!("| Ten times the | From | CPU, ms | Growth | Peak RSS, MB |\n|---|---|---|---|---|");
    for (name, sizes, axis) in AXES {
        let mut larger = sizes;
        larger[axis] *= 10;
        let (small, large) = (cost(profilers, sizes)?, cost(profilers, larger)?);
        println!(
            "| {name} | {} | {:.0} to {:.0} | {} | {:.0} to {:.0} |",
            sizes[axis],
            small.cpu_s * 1e3,
            large.cpu_s * 1e3,
            verdict(large.cpu_s / small.cpu_s, 10.0),
            small.rss_mb,
            large.rss_mb
        );
    }
    Ok(())
}
