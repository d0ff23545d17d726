//! How fast spools are read, in how much memory, and how the flame graph copes with many stacks.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use stackpulse_tests::Session;
use stackpulse_tests::synthetic::Spool;

use super::cost::{Cost, measure_runs, median, spread, verdict};
use crate::readers;
use crate::shell::Run;

const STACKS: usize = 100_000;
const SAMPLES: u64 = 10_000_000;
const RUNS: usize = 3;

/// Each reader's arguments, its goal in millions of samples a second, and any in MB.
const READERS: [(&str, f64, Option<f64>); 8] = [
    ("report", 5.0, None),
    ("export --format folded", 5.0, None),
    ("export --format flamegraph", 5.0, None),
    ("export --format svg", 5.0, None),
    ("export --format pprof", 5.0, None),
    ("export --format otlp", 5.0, None),
    ("export --format firefox", 1.0, Some(200.0)),
    ("export --format speedscope", 1.0, Some(200.0)),
];

/// The first makes the spool that the others read, and ends with the summary.
const ON_DEEP_STACKS: [&str; 5] = [
    "record -F 4999 -- ./run 7.5",
    "report",
    "export --format folded",
    "export --format pprof",
    "diff stackpulse.spool stackpulse.spool",
];
const DEEP_GOAL_MB: f64 = 400.0;

/// Prints the figures of `program`, a release build, as Markdown.
pub fn run(program: &Path) -> Result<()> {
    readers::install()?;
    deep_stacks(program)?;
    let folder = tempfile::tempdir()?;
    let [large, small, page] = ["large", "small", "page.html"].map(|it| folder.path().join(it));
    Spool::large(STACKS, SAMPLES).write(&large)?;
    Spool::large(STACKS, SAMPLES / 10).write(&small)?;

    println!("{SAMPLES} samples of {STACKS} distinct stacks, in {RUNS} runs\n");
    println!(
        "| Reader | Million samples/s | Goal | Peak RSS, MB | Against its goal | With a tenth of the samples | Growth of RSS | Growth of CPU time |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    for (arguments, goal, goal_mb) in READERS {
        let read = |spool| repeat(Command::new(program).args(arguments.split(' ')).arg(spool));
        let ([seconds, rss], [fewer_seconds, fewer_rss]) = (read(&large)?, read(&small)?);
        let rates: Vec<f64> = seconds.iter().map(|it| SAMPLES as f64 / 1e6 / it).collect();
        let cells = [
            spread(&rates, 1),
            format!("{goal}, {}", if middle(&rates) >= goal { "met" } else { "MISSED" }),
            spread(&rss, 0),
            goal_mb.map(|goal| verdict(middle(&rss), goal)).unwrap_or_default(),
            spread(&fewer_rss, 0),
            verdict(middle(&rss) / middle(&fewer_rss), 10.0),
            verdict(middle(&seconds) / middle(&fewer_seconds), 10.0),
        ];
        println!("| `{arguments}` | {} |", cells.join(" | "));
    }

    Command::new(program).arg("export").arg(&large).arg("-o").arg(&page).run()?;
    let timings = readers::tool("node smoothness.js")?.arg(&page).read()?;
    let megabytes = page.metadata()?.len() as f64 / 1e6;
    println!("\nIts flame graph ({megabytes:.0} MB) in headless Chromium, without a GPU\n");
    println!("| Gesture | Median ms |\n|---|---|");
    for (gesture, ms) in serde_json::from_str::<Vec<(String, f64)>>(&timings)? {
        println!("| {gesture} | {ms:.0} |");
    }
    Ok(())
}

/// On a recording in which nearly every sample has a new stack, 200 calls deep.
fn deep_stacks(program: &Path) -> Result<()> {
    let session = Session::with("random-stacks");
    let ours = |arguments: &str| session.command_of(program, arguments);
    println!("| On deep stacks that all differ | CPU time, s | Peak RSS, MB | Against its goal |");
    println!("|---|---|---|---|");
    for arguments in ON_DEEP_STACKS {
        let [seconds, rss] = repeat(&ours(arguments))?;
        let verdict = verdict(middle(&rss), DEEP_GOAL_MB);
        println!("| `{arguments}` | {} | {} | {verdict} |", spread(&seconds, 2), spread(&rss, 0));
    }
    let info: serde_json::Value = serde_json::from_str(&ours("info --json").read()?)?;
    println!(
        "\nThat spool has {} samples. The time of `record` has its target's.\n",
        info["samples"]
    );
    Ok(())
}

/// The CPU time and the peak RSS of each run.
fn repeat(command: &Command) -> Result<[Vec<f64>; 2]> {
    let runs = measure_runs(command, RUNS)?.into_iter();
    Ok(runs.map(|Cost { cpu_s, rss_mb }| (cpu_s, rss_mb)).collect::<(Vec<_>, Vec<_>)>().into())
}

fn middle(values: &[f64]) -> f64 {
    median(values.iter().copied())
}
