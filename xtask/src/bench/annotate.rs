//! `annotate` beside `perf annotate`, each on its own recording of the same seconds.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};
use serde_json::Value;
use stackpulse_tests::annotation::Annotation;
use stackpulse_tests::{Redis, Session};

use super::cost::{median, verdict};
use crate::shell::{Run, apt};

const SECONDS: u32 = 5;
const RUNS: usize = 5;

pub fn run(program: &Path) -> Result<()> {
    apt("binutils linux-perf redis-server redis-tools")?;
    println!(
        "| Target | Function | Samples, ours and perf's | Largest difference (σ) | Ours (ms) | perf (ms) | Ratio |"
    );
    println!("|---|---|---|---|---|---|---|");
    let session = Session::with("hot-loop");
    let target = session.start_target();
    compare(program, &session, "a hot loop", target.pid())?;
    drop(target);
    let redis = Redis::busy(16);
    compare(program, &Session::empty(), "redis", redis.pid())
}

fn compare(program: &Path, session: &Session, target: &str, pid: u32) -> Result<()> {
    let ours = |arguments: &str| session.tool(&format!("{} {arguments}", program.display()));
    let record =
        format!("perf record -q -N -o perf.data -e cpu-clock -F 1009 -p {pid} sleep {SECONDS}");
    let mut perf = session.tool(&record).spawn()?;
    ours(&format!("record -q -F 997 -d {SECONDS}s --pid {pid}")).run()?;
    perf.wait()?;

    // perf cannot annotate a function without a symbol, and neither of us has this kernel's code.
    let ranking: Value = serde_json::from_str(&ours("report --json --hide-inlined").read()?)?;
    let rows = ranking["rows"].as_array().into_iter().flatten();
    let own_names = rows.filter(|row| {
        row["place"].as_str().is_some_and(|it| it == "run" || it.starts_with("redis"))
    });
    let name =
        own_names.filter_map(|row| row["name"].as_str()).find(|name| !name.contains(['+', '@']));
    let name = name.context("no function of the target has a name")?;

    let json: Value = serde_json::from_str(&ours(&format!("annotate {name} --json")).read()?)?;
    let perfs = || session.tool(&format!("perf annotate -i perf.data --stdio -n -s {name}"));
    let (mine, theirs) =
        (Annotation::ours(&json["listings"][0]), Annotation::of_perf(&perfs().read()?));
    let [our_ms, perf_ms] = [time(ours(&format!("annotate {name}")))?, time(perfs())?];
    println!(
        "| {target} | `{name}` | {}, {} | {:.1} | {our_ms:.1} | {perf_ms:.1} | {} |",
        mine.total(),
        theirs.total(),
        mine.distance(&theirs),
        verdict(our_ms / perf_ms, 0.1)
    );
    Ok(())
}

fn time(mut command: Command) -> Result<f64> {
    let once = |_| {
        let start = Instant::now();
        command.output().map(|_| 1000.0 * start.elapsed().as_secs_f64())
    };
    Ok(median((0..RUNS).map(once).collect::<Result<Vec<_>, _>>()?))
}
