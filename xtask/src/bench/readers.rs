//! How fast spools are read, in how much memory, and how the flame graph copes with many stacks.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use stackpulse_tests::synthetic::Spool;

use crate::readers;
use crate::shell::{Run, command};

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
        let runs = (0..RUNS).map(|_| measure(program, arguments, &large));
        let runs = runs.collect::<Result<Vec<_>>>()?;
        let rate = SAMPLES as f64 / 1e6 / runs.iter().map(|it| it.cpu_s).fold(f64::MAX, f64::min);
        let verdict = if rate >= goal { "met" } else { "MISSED" };
        let (rss, fewer) = (runs[0].rss_mb, measure(program, arguments, &small)?.rss_mb);
        println!("| `{arguments}` | {rate:.1} | {goal}, {verdict} | {rss:.0} | {fewer:.0} |");
    }

    std::process::Command::new(program).arg("export").arg(&large).arg("-o").arg(&page).run()?;
    let timings = readers::tool("node smoothness.js")?.arg(&page).read()?;
    let megabytes = page.metadata()?.len() as f64 / 1e6;
    println!("\nIts flame graph ({megabytes:.0} MB) in headless Chromium, without a GPU\n");
    println!("| Gesture | Median ms |\n|---|---|");
    for (gesture, ms) in serde_json::from_str::<Vec<(String, f64)>>(&timings)? {
        println!("| {gesture} | {ms:.0} |");
    }
    Ok(())
}

struct Cost {
    cpu_s: f64,
    rss_mb: f64,
}

/// Measures through GNU time: a child of ours would inherit our own peak RSS.
fn measure(program: &Path, arguments: &str, spool: &Path) -> Result<Cost> {
    let mut time = command("time --format=%U,%S,%M");
    time.arg(program).args(arguments.split(' ')).arg(spool).stdout(Stdio::null());
    let output = time.output().context("cannot start GNU time")?;
    let report = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{arguments} failed: {report}");
    let figures: Vec<f64> = report.trim().split(',').map(str::parse).collect::<Result<_, _>>()?;
    let &[user, system, rss_kb] = &figures[..] else { anyhow::bail!("GNU time said {report}") };
    Ok(Cost { cpu_s: user + system, rss_mb: rss_kb / 1024.0 })
}
