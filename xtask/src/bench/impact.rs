//! What the target notices: the stall at each sample, and the wait for a start.

use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use stackpulse_tests::Session;

use super::cost::{median, verdict};
use super::floor;
use super::profilers::{Profiler, Profilers};

const HZ: u32 = 999;
const RUNS: usize = 7;

/// What a recorded command prints, without the profiler's own summary.
fn printed(command: &mut Command) -> Result<String> {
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
        "| Stall in µs, least median of {RUNS} | Ours | The crate | Empty program | Ours / the crate's | Ours / empty |"
    );
    println!("|---|---|---|---|---|---|");
    for (index, (name, shape)) in shapes.into_iter().enumerate() {
        let mut least = [f64::NAN; 3];
        for _ in 0..RUNS {
            for (least, profiler) in
                least.iter_mut().zip([Some(Profiler::Ours), Some(Profiler::Crate), None])
            {
                *least = least.min(stall(profilers, profiler, shape)?.unwrap_or(f64::NAN));
            }
        }
        let [ours, peer, empty] = least;
        let (to_peer, to_empty) = match index {
            0 => (verdict(ours / peer, 0.9), verdict(ours / empty, 1.2)),
            1 => (verdict(ours / peer, 0.9), format!("{:.3}", ours / empty)),
            _ => ("it stops at 32 KB".into(), verdict(ours / empty, 3.0)),
        };
        println!("| {name} | {ours:.2} | {peer:.2} | {empty:.2} | {to_peer} | {to_empty} |");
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
    let [ours, perf] = times.map(median);
    println!("| | Ours | perf | Ratio |\n|---|---|---|---|");
    println!(
        "| Start to first sample, ms | {ours:.0} | {perf:.0} | {} |",
        verdict(ours / perf, 1.0)
    );
    Ok(())
}
