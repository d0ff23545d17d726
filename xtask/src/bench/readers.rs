//! How fast spools are read, in how much memory, and how the flame graph copes with many stacks.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use stackpulse_tests::synthetic::Spool;

use super::cost::{Cost, measure};
use crate::readers;
use crate::shell::Run;

const STACKS: usize = 100_000;
const SAMPLES: u64 = 10_000_000;
const RUNS: usize = 3;

/// Each reader's arguments, and its goal in millions of samples a second.
const READERS: [(&str, f64); 8] = [
    ("report", 5.0),
    ("export --format folded", 5.0),
    ("export --format flamegraph", 5.0),
    ("export --format svg", 5.0),
    ("export --format pprof", 5.0),
    ("export --format otlp", 5.0),
    ("export --format firefox", 1.0),
    ("export --format speedscope", 1.0),
];

/// Prints the figures of `program`, a release build, as Markdown.
pub fn run(program: &Path) -> Result<()> {
    readers::install()?;
    let folder = tempfile::tempdir()?;
    let [large, small, page] = ["large", "small", "page.html"].map(|it| folder.path().join(it));
    Spool::large(STACKS, SAMPLES).write(&large)?;
    Spool::large(STACKS, SAMPLES / 5).write(&small)?;

    println!("{SAMPLES} samples of {STACKS} distinct stacks; the least CPU time of {RUNS} runs\n");
    println!("| Reader | Million samples/s | Goal | Peak RSS, MB | With a fifth of the samples |");
    println!("|---|---|---|---|---|");
    for (arguments, goal) in READERS {
        let runs = (0..RUNS).map(|_| read(program, arguments, &large));
        let runs = runs.collect::<Result<Vec<_>>>()?;
        let rate = SAMPLES as f64 / 1e6 / runs.iter().map(|it| it.cpu_s).fold(f64::MAX, f64::min);
        let verdict = if rate >= goal { "met" } else { "MISSED" };
        let (rss, fewer) = (runs[0].rss_mb, read(program, arguments, &small)?.rss_mb);
        println!("| `{arguments}` | {rate:.1} | {goal}, {verdict} | {rss:.0} | {fewer:.0} |");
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

fn read(program: &Path, arguments: &str, spool: &Path) -> Result<Cost> {
    measure(Command::new(program).args(arguments.split(' ')).arg(spool))
}
