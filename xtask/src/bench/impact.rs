//! What the target notices: the stall at each sample, and the wait for a start.

use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use stackpulse_tests::{Running, Session};

use super::cost::{judged, measure, median, ratios, spread, verdict};
use super::floor;
use super::profilers::{Profiler, Profilers};

/// Its period is no whole number of milliseconds, as that of other interrupts is.
const HZ: u32 = 900;
const RUNS: usize = 7;

/// What a recorded command prints, without the profiler's own summary.
pub fn printed(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

/// The median stall in microseconds, under a profiler or under the empty program. `None` if too
/// few samples could be told from other interrupts.
fn stall(profilers: &Profilers, profiler: Option<Profiler>, shape: &str) -> Result<Option<f64>> {
    let (session, line) = (Session::with("stall"), format!("./run 1 {shape} {HZ}"));
    let printed = if let Some(profiler) = profiler {
        printed(profilers.record(profiler, &session, HZ).arg("--").args(line.split(' ')))?
    } else {
        let _clocks = floor::start(HZ)?;
        printed(&mut session.tool(&line))?
    };
    let (count, nanoseconds) = printed.split_once(' ').context("no stalls")?;
    Ok((count.parse::<u32>()? > HZ / 4).then_some(nanoseconds.parse::<f64>()? / 1e3))
}

pub fn stalls(profilers: &Profilers) -> Result<()> {
    let shapes = [("2 KB", "2 8"), ("16 KB", "16 64"), ("512 KB in 50 frames", "512 50")];
    println!(
        "| Stall in µs, {RUNS} runs | Ours | The crate | Empty program | Ours / the crate's | Ours / empty |"
    );
    println!("|---|---|---|---|---|---|");
    for (index, (name, shape)) in shapes.into_iter().enumerate() {
        let mut runs = Vec::new();
        for _ in 0..RUNS {
            let turns = [Some(Profiler::Ours), Some(Profiler::Crate), None];
            let stalls = turns.into_iter().map(|profiler| stall(profilers, profiler, shape));
            runs.extend(stalls.collect::<Result<Option<Vec<f64>>>>()?);
        }
        ensure!(
            !runs.is_empty(),
            "samples cannot be told from other interrupts; is the machine busy?"
        );
        let [ours, peer, empty] =
            [0, 1, 2].map(|at| runs.iter().map(|it| it[at]).collect::<Vec<_>>());
        let (to_peer, to_empty) = (ratios(&ours, &peer), ratios(&ours, &empty));
        let (to_peer, to_empty) = match index {
            0 => (judged(&to_peer, 2, 0.9), judged(&to_empty, 2, 1.2)),
            1 => (judged(&to_peer, 2, 0.9), spread(&to_empty, 2)),
            _ => ("it stops at 32 KB".into(), judged(&to_empty, 2, 1.3)),
        };
        let cells = [ours, peer, empty].map(|it| spread(&it, 1)).join(" | ");
        println!("| {name} | {cells} | {to_peer} | {to_empty} |");
    }
    Ok(())
}

/// Each records a command from its first instruction, so the command's own start is the measure.
pub fn start_up(profilers: &Profilers) -> Result<()> {
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..RUNS {
        for (times, profiler) in times.iter_mut().zip([Profiler::Ours, Profiler::Perf]) {
            let session = Session::empty();
            let mut record = profilers.record(profiler, &session, HZ);
            let start = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs_f64();
            let started = printed(record.args(["--", "date", "+%s.%N"]))?;
            times.push((started.parse::<f64>()? - start) * 1e3);
        }
    }
    println!("| | Ours | perf | Ratio |\n|---|---|---|---|");
    let [ours, perf] = times.each_ref().map(|it| spread(it, 0));
    let ratio = verdict(median(ratios(&times[0], &times[1])), 1.0);
    println!("| Start to first sample, ms | {ours} | {perf} | {ratio} |");
    fixed_cost(profilers)
}

/// The CPU time of a recording that ends at once, of a process that sleeps.
fn fixed_cost(profilers: &Profilers) -> Result<()> {
    let session = Session::empty();
    let sleeper = Running::start(&mut session.tool("sleep 3600"));
    for (mode, goal) in [("cpu", 30.0), ("wall", 125.0)] {
        let (mut ours, mut perf) = (Vec::new(), Vec::new());
        for _ in 0..RUNS {
            let (session, pid) = (Session::empty(), sleeper.pid().to_string());
            let arguments = format!("--mode {mode} --pid {pid} -d 1ms");
            ours.push(1e3 * profilers.cost_of(&session, 99, &arguments)?.cpu_s);
            let mut record = profilers.record(Profiler::Perf, &session, 99);
            perf.push(1e3 * measure(record.args(["--pid", &pid, "--", "true"]))?.cpu_s);
        }
        println!(
            "| CPU to start and stop, `--mode {mode}`, ms | {} | {} | {} |",
            judged(&ours, 0, goal),
            spread(&perf, 0),
            spread(&ratios(&ours, &perf), 2)
        );
    }
    Ok(())
}
