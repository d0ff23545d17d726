//! How much more CPU time a request takes while its server is recorded.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use stackpulse_tests::{Redis, Running, Session, cpu_of};

use super::cost::median;
use super::profilers::{Profiler, Profilers};

const ROUNDS: usize = 25;
const SPELL: Duration = Duration::from_millis(900);
/// Files are read for their names after the first second.
const WARM_UP: Duration = Duration::from_millis(1400);

/// The CPU time per request during a spell: the server's, and the recorder's.
fn spell(redis: &Redis, recorder: Option<&Running>) -> [f64; 2] {
    let own = || recorder.map_or(0.0, |recorder| cpu_of(recorder.pid()));
    let read = || [redis.requests() as f64, cpu_of(redis.pid()), own()];
    let before = read();
    sleep(SPELL);
    let after = read();
    [1, 2].map(|part| (after[part] - before[part]) / (after[0] - before[0]))
}

/// The median and its standard error, as a cell of a table.
fn estimate(percents: &[f64]) -> String {
    let middle = median(percents.iter().copied());
    let deviation = median(percents.iter().map(|percent| (percent - middle).abs()));
    // The factor is that of a normal distribution.
    format!("{middle:+.1}% ± {:.1}", 1.86 * deviation / (percents.len() as f64).sqrt())
}

/// Each spell with a recording is compared with the two around it.
pub fn run(profilers: &Profilers) -> Result<()> {
    println!(
        "| redis, unpipelined; median of {ROUNDS} | More CPU per request | Our own CPU | Both | Lost |"
    );
    println!("|---|---|---|---|---|");
    // One kind of request, so that all spells are alike.
    let redis = Redis::under("-n 100000000 -r 100000 -t set");
    for (mode, hz) in [("cpu", 19), ("cpu", 99), ("cpu", 999), ("wall", 99)] {
        let (mut columns, mut lost) = ([const { Vec::new() }; 3], 0);
        let [mut before, _] = spell(&redis, None);
        for _ in 0..ROUNDS {
            let session = Session::empty();
            let mut record = profilers.record(Profiler::Ours, &session, hz);
            let mut recorder =
                Running::start(record.args(["--mode", mode, "--pid", &redis.pid().to_string()]));
            sleep(WARM_UP);
            let [target, own] = spell(&redis, Some(&recorder));
            recorder.signal(libc::SIGTERM);
            recorder.wait();
            let [after, _] = spell(&redis, None);
            let alone = f64::midpoint(std::mem::replace(&mut before, after), after);
            for (column, more) in
                columns.iter_mut().zip([target - alone, own, target + own - alone])
            {
                column.push(100.0 * more / alone);
            }
            lost += profilers.lost(&session)?;
        }
        let cells = columns.each_ref().map(|column| estimate(column)).join(" | ");
        println!("| `--mode {mode} -F {hz}` | {cells} | {lost} |");
    }
    Ok(())
}
