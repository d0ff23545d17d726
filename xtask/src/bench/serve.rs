//! How long `serve` takes to index weeks of a busy host, and then to answer.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::Result;
use stackpulse_tests::synthetic::{START, rfc_3339, write_busy_host};
use stackpulse_tests::{Server, wait_until};

use super::cost::median;
use crate::shell::{Run, command};

const RANGES: u64 = 12;
const GOAL_SECONDS: f64 = 1.0;
const GOAL_MB: f64 = 300.0;

/// Prints the figures of `program`, a release build, as Markdown.
pub fn run(program: &Path, days: f64) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let [spools, index] = ["history", "index"].map(|it| folder.path().join(it));
    fs::create_dir(&spools)?;
    let minutes = ((days * 1440.0) as u64).max(120);
    let samples = write_busy_host(&spools, minutes)?;

    let start = Instant::now();
    let server =
        Server::start(Command::new(program).arg("serve").arg(&spools).arg("--index").arg(&index));
    // The chart needs nearly all of the index, and shares that work with the indexer.
    let ((), first_mb) = with_peak_mb(&server, Duration::from_millis(500), || {
        server.text("/chart", 200);
        wait_until("the indexer has ended", || server.jobs().is_empty());
    });
    let first_seconds = start.elapsed().as_secs_f64();
    let megabytes = |path: &Path| {
        anyhow::Ok(command("du -sm").arg(path).read()?.split('\t').next().unwrap_or("").to_owned())
    };
    println!(
        "{minutes} spools with {} million samples, in {} MB. The first start takes {first_seconds:.0} s and {first_mb:.0} MB, and leaves an index of {} MB.\n",
        samples / 1_000_000,
        megabytes(&spools)?,
        megabytes(&index)?
    );

    // From nearly all of the history down to a few hours, with ends that fit no summary.
    let seconds = minutes * 60;
    let range = |at: u64| {
        let length = seconds * 19 / 20 / (1 + at * at / 2);
        let from = START + (seconds - length) * (1 + at * 7 % RANGES) / (RANGES + 1) + 17;
        format!("{}..{}", rfc_3339(from), rfc_3339(from + length))
    };
    let ranges = |query: &str| (0..RANGES).map(|at| query.replace("RANGE", &range(at))).collect();
    let queries: [(&str, Vec<String>, bool); 7] = [
        ("The chart of all", vec!["/chart".into(); 3], true),
        ("The chart of a range", ranges("/chart?range=RANGE"), true),
        ("The graph of all", vec!["/graph".into(); 3], true),
        ("The graph of a range", ranges("/graph?range=RANGE"), true),
        ("The same of one service", ranges("/graph?range=RANGE&where=service=cart"), true),
        (
            "Two ranges compared",
            vec![format!("/graph?range={}&baseline={}", range(2), range(3))],
            false,
        ),
        (
            "One function over all time",
            vec!["/chart?follow=cart::module_0::function_9".into()],
            false,
        ),
    ];
    println!("| Query | Median, s | Slowest, s | Peak RSS, MB | Goal |\n|---|---|---|---|---|");
    for (name, paths, has_goal) in queries {
        let time = |path: &String| {
            let start = Instant::now();
            server.text(path, 200);
            start.elapsed().as_secs_f64()
        };
        let (times, mb) = with_peak_mb(&server, Duration::from_millis(30), || {
            paths.iter().map(time).collect::<Vec<_>>()
        });
        let slowest = times.iter().copied().fold(0.0, f64::max);
        let verdict = match (has_goal, slowest < GOAL_SECONDS && mb < GOAL_MB) {
            (false, _) => "none",
            (true, true) => "met",
            (true, false) => "MISSED",
        };
        println!("| {name} | {:.2} | {slowest:.2} | {mb:.0} | {verdict} |", median(times));
    }
    Ok(())
}

/// The most that the server and its jobs had together during `work`, each at its own peak so far.
fn with_peak_mb<T>(server: &Server, interval: Duration, work: impl FnOnce() -> T) -> (T, f64) {
    let peak_kb = |id: u32| {
        let status = fs::read_to_string(format!("/proc/{id}/status")).ok()?;
        status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<u64>().ok()
    };
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let watcher = scope.spawn(|| {
            let mut most = 0;
            while !is_done.load(Relaxed) {
                let all = server.jobs().into_iter().chain([server.running.pid()]);
                most = all.filter_map(peak_kb).sum::<u64>().max(most);
                std::thread::sleep(interval);
            }
            most as f64 / 1024.0
        });
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        is_done.store(true, Relaxed);
        let result = result.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        (result, watcher.join().unwrap_or(f64::NAN))
    })
}
