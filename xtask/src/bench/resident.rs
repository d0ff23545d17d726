//! How much more CPU time `--mode resident` costs two programs that take many page faults.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use stackpulse_tests::{Redis, Running, Session, cpu_of, succeed};

use super::cost::{estimate, median, verdict};

const ROUNDS: usize = 21;
const MAX_PERCENT: f64 = 2.0;
const SOURCE: &str =
    "#include <regex>\nbool f(char *s) { return std::regex_match(s, std::regex(s)); }";

fn recorder(program: &Path, session: &Session) -> Command {
    let mut command = session.tool("env");
    command.arg(program).args(["record", "-q", "--mode", "resident"]);
    command
}

/// The server's CPU time while it takes in 100 MB.
fn fill_redis(program: Option<&Path>) -> f64 {
    let (redis, session) = (Redis::start(), Session::empty());
    let _recorder = program.map(|program| {
        let pid = redis.pid().to_string();
        let mut recorder = Running::start(recorder(program, &session).args(["--pid", &pid]));
        session.wait_for_file("stackpulse.spool", &mut recorder);
        recorder
    });
    let before = cpu_of(redis.pid());
    succeed(&mut redis.benchmark("-t set -n 300000 -r 100000000 -d 256 -P 4"));
    cpu_of(redis.pid()) - before
}

fn compile(program: Option<&Path>) -> Result<f64> {
    let session = Session::empty();
    std::fs::write(session.path("a.cc"), SOURCE)?;
    let mut command = program.map_or_else(|| session.tool("env"), |it| recorder(it, &session));
    let script = "TIMEFORMAT='%3U %3S'; { time g++ -O1 -c a.cc; } 2>&1";
    let times = succeed(command.args(["--", "bash", "-c", script]));
    let times: Vec<f64> = times.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
    ensure!(times.len() == 2, "no times");
    Ok(times.iter().sum())
}

/// Each run with a recording is compared with the two around it.
pub fn run(program: &Path) -> Result<()> {
    type Work = fn(Option<&Path>) -> Result<f64>;
    println!("| `--mode resident`; median of {ROUNDS} | More CPU in the target | In percent |");
    println!("|---|---|---|");
    let redis: Work = |program| Ok(fill_redis(program));
    for (name, work) in [("redis, being filled", redis), ("g++", compile)] {
        let (mut before, mut percents) = (work(None)?, Vec::new());
        for _ in 0..ROUNDS {
            let (recorded, after) = (work(Some(program))?, work(None)?);
            let alone = f64::midpoint(std::mem::replace(&mut before, after), after);
            percents.push(100.0 * (recorded / alone - 1.0));
        }
        let spread = estimate(&percents);
        println!("| {name} | {spread} | {} |", verdict(median(percents), MAX_PERCENT));
    }
    Ok(())
}
