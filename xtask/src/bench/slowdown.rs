//! How much more CPU time a request takes while its server is recorded. It has three parts:
//!
//! - What a recorded server pays beyond an unrecorded one, from two that take turns.
//! - What that comparison cannot show, since every process pays it: the timer's interrupts, and the
//!   scheduler's hooks up to their filter. A program that is not recorded times those.
//! - The recorder's own CPU time.

use std::fs;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use stackpulse_tests::{Redis, Running, Session, cpu_of};

use super::cost::verdict;
use super::interval::Interval;
use super::turns::{Twin, percent, ratio, running, take_turns};
use crate::shell::{Run, apt, command};

const MAX_PERCENT: f64 = 2.0;
/// A mode, a rate, the most seconds to spend on turns, and whether the goal is for it.
const ROWS: [(&str, u32, u64, bool); 4] =
    [("wall", 99, 55, true), ("cpu", 19, 18, true), ("cpu", 99, 18, true), ("cpu", 999, 18, false)];
/// The turns end early once there are this many rounds, and their interval is this narrow.
const ENOUGH: (usize, f64) = (6, 0.35);
const TURN: Duration = Duration::from_millis(5);
/// For each twin, in one recording.
const TURNS: u32 = 70;
/// Files are read for their names after the first second.
const WARM_UP: Duration = Duration::from_millis(1400);
/// The recorder writes once in this time.
const SPELL: Duration = Duration::from_millis(900);
const SPELLS: usize = 3;

impl Twin for Redis {
    fn driver(&self) -> &Running {
        self.load()
    }

    fn totals(&self) -> [f64; 2] {
        [cpu_of(self.pid()), self.requests() as f64]
    }
}

fn start_twin() -> Result<Redis> {
    // One kind of request, so that all turns are alike.
    let redis = Redis::under("-n 100000000 -r 100000 -t set");
    // A request costs far less whenever the two happen to share a CPU.
    for (cpu, pid) in [redis.load().pid(), redis.pid()].into_iter().enumerate() {
        command(&format!("taskset --all-tasks --cpu-list --pid {cpu} {pid}")).read()?;
    }
    // By then it has most of its keys.
    redis.server().let_work(1.5);
    redis.load().suspend();
    Ok(redis)
}

/// How often the server and its load have waited so far.
fn waits_of(redis: &Redis) -> f64 {
    [redis.server(), redis.load()]
        .map(|it| it.status("voluntary_ctxt_switches"))
        .iter()
        .sum::<u64>() as f64
}

struct Row<'a> {
    program: &'a Path,
    options: String,
    session: Session,
    lost: u64,
}

impl Row<'_> {
    fn start_recording(&self, redis: &Redis) -> Running {
        let _ = fs::remove_file(self.session.path("stackpulse.spool"));
        let arguments = format!("record -q {} --pid {}", self.options, redis.pid());
        let mut recorder = Running::start(&mut self.session.command_of(self.program, &arguments));
        self.session.wait_for_file("stackpulse.spool", &mut recorder);
        recorder
    }

    fn finish(&mut self, mut recorder: Running) -> Result<()> {
        recorder.finish(libc::SIGTERM);
        let info = self.session.command_of(self.program, "info stackpulse.spool --json").read()?;
        let info: serde_json::Value = serde_json::from_str(&info)?;
        self.lost += info["lost"].as_u64().context("no losses")?;
        Ok(())
    }

    /// The share of time that interrupts take, and the seconds for a wait with its wake-up.
    fn time_bystander(&self) -> Result<[f64; 2]> {
        let output = self.session.tool("taskset --cpu-list 1 ./run").read()?;
        let (share, seconds) = output.split_once(' ').context("no timings")?;
        Ok([share.parse()?, seconds.parse()?])
    }

    /// The recorder's CPU time in percent of the server's, and the waits in a second of the latter.
    /// In turns the server would rest half of the time, and the recorder would not.
    fn own_cost(&mut self, redis: &Redis) -> Result<(Interval, f64)> {
        let recorder = self.start_recording(redis);
        let read = |pause| {
            sleep(pause);
            [cpu_of(recorder.pid()), waits_of(redis), cpu_of(redis.pid())]
        };
        let mut readings = vec![read(WARM_UP)];
        readings.extend((0..SPELLS).map(|_| read(SPELL)));
        self.finish(recorder)?;
        let rate =
            |from: [f64; 3], to: [f64; 3], part: usize| (to[part] - from[part]) / (to[2] - from[2]);
        let own: Vec<f64> = readings.windows(2).map(|it| 100.0 * rate(it[0], it[1], 0)).collect();
        Ok((Interval::of(&own), rate(readings[0], readings[SPELLS], 1)))
    }

    /// Records each twin once. Returns the first two parts, in percent.
    fn round(&mut self, twins: &mut [Redis; 2], waits_per_second: f64) -> Result<[f64; 2]> {
        let (mut product, mut beside) = (1.0, None);
        for _ in 0..2 {
            let recorder = self.start_recording(&twins[0]);
            product *= ratio(take_turns(twins, TURN, TURNS));
            twins.reverse();
            if beside.is_none() {
                let during = self.time_bystander()?;
                self.finish(recorder)?;
                beside = Some((during, self.time_bystander()?));
            } else {
                self.finish(recorder)?;
            }
        }
        let (during, after) = beside.context("no recording")?;
        let [share, seconds] = [0, 1].map(|part| during[part] - after[part]);
        Ok([percent(product), 100.0 * (share + seconds * waits_per_second)])
    }
}

pub fn run(program: &Path) -> Result<()> {
    apt("gcc redis-server redis-tools")?;
    println!(
        "| More CPU per request of redis, %, with 95% intervals | Rounds | As a target | As any process | Our own | All | Its upper end | Lost |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    let mut twins = [start_twin()?, start_twin()?];
    for (mode, hz, seconds, has_goal) in ROWS {
        let (options, session) = (format!("--mode {mode} -F {hz}"), Session::with("bystander"));
        let mut row = Row { program, options, session, lost: 0 };
        let (own, waits_per_second) = running(&mut twins[0], |twin| row.own_cost(twin))?;
        let (start, mut rounds) = (Instant::now(), Vec::new());
        let over = |rounds: &[[f64; 2]], part: fn(&[f64; 2]) -> f64| {
            Interval::of(&rounds.iter().map(part).collect::<Vec<_>>())
        };
        let both = |rounds: &[[f64; 2]]| over(rounds, |it| it[0] + it[1]);
        while rounds.len() < ENOUGH.0
            || (both(&rounds).margin > ENOUGH.1 && start.elapsed().as_secs() < seconds)
        {
            rounds.push(row.round(&mut twins, waits_per_second)?);
        }
        let all = both(&rounds) + own;
        let upper = all.upper();
        println!(
            "| `{}` | {} | {} | {} | {own} | {all} | {} | {} |",
            row.options,
            rounds.len(),
            over(&rounds, |it| it[0]),
            over(&rounds, |it| it[1]),
            if has_goal { verdict(upper, MAX_PERCENT) } else { format!("{upper:.3}") },
            row.lost
        );
    }
    Ok(())
}
