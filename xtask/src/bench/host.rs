//! What the agent costs with everything on, while seven runtimes are busy, and what it sees of them.

use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use stackpulse_tests::{Agent, Folded, Session, cpu_of};

use super::cost::{spread, verdict};
use crate::mix::{MAX_RSS_MB, MODES, Mix, SERVICES};
use crate::shell::Run;

const WARM_UP: Duration = Duration::from_secs(20);
/// Together they last a minute, and so hold one rotation.
const SPELLS: usize = 4;
const SPELL: Duration = Duration::from_secs(15);
const MAX_PERCENT: f64 = 0.3;
const MAX_PERCENT_TRUNCATED: f64 = 1.0;

/// With its default limit the agent takes fewer stacks, so it is also measured without one.
pub fn run(program: &Path) -> Result<()> {
    measure(program, "")?;
    println!();
    measure(program, " --max-overhead 100%")
}

fn measure(program: &Path, limit: &str) -> Result<()> {
    let (mix, session) = (Mix::prepare()?, Session::empty());
    let options = format!("--mode {MODES}{limit}");
    let arguments = format!("agent --dir history --listen 0 {options} -p {}", mix.pid());
    let agent = Agent::spawn(&session, &mut session.command_of(program, &arguments));
    mix.start()?;
    let services_cpu = || anyhow::Ok(mix.pids()?.into_iter().map(cpu_of).collect::<Vec<_>>());
    let read =
        || anyhow::Ok([agent.metric("stackpulse_cpu_seconds"), services_cpu()?.into_iter().sum()]);

    sleep(WARM_UP);
    let (mut readings, mut rss_mb) = (vec![read()?], Vec::new());
    for _ in 0..SPELLS {
        sleep(SPELL);
        readings.push(read()?);
        rss_mb.push(agent.running.megabytes("VmRSS"));
    }
    let (peak_mb, pids, true_cpu) =
        (agent.running.megabytes("VmHWM"), mix.pids()?, services_cpu()?);
    agent.stop();
    drop(mix);

    let percent = |from: [f64; 2], to: [f64; 2]| 100.0 * (to[0] - from[0]) / (to[1] - from[1]);
    let percents: Vec<f64> = readings.windows(2).map(|it| percent(it[0], it[1])).collect();
    let (first, last) = (readings[0], readings[SPELLS]);
    println!("| Seven runtimes under `agent {options}` | Spells of {SPELL:?} | In all |");
    println!("|---|---|---|");
    println!(
        "| Agent and BPF, % of {:.0} s of profiled CPU | {} | {} |",
        last[1] - first[1],
        spread(&percents, 3),
        verdict(percent(first, last), MAX_PERCENT)
    );
    println!(
        "| RSS and its peak, MB | {} | {} |",
        spread(&rss_mb, 1),
        verdict(peak_mb, MAX_RSS_MB)
    );
    println!();
    check_history(&|arguments| session.command_of(program, arguments).read(), &pids, &true_cpu)
}

/// Prints what the history has of each service, and fails if a stream lacks its code.
fn check_history(
    ask: &dyn Fn(&str) -> Result<String>,
    pids: &[u32],
    true_cpu: &[f64],
) -> Result<()> {
    let info = |options: &str| -> Result<Value> {
        Ok(serde_json::from_str(&ask(&format!("info history --json {options}"))?)?)
    };
    let number = |info: &Value, key: &str| info[key].as_f64().with_context(|| format!("no {key}"));
    println!(
        "| In the history | CPU, s | By the kernel | In its own code, % | Whole, % | Waits between requests, s | Resident in its own code, MB |"
    );
    println!("|---|---|---|---|---|---|---|");
    let mut faults = Vec::new();
    for ((service, pid), true_cpu) in SERVICES.iter().zip(pids).zip(true_cpu) {
        let stacks = |stream: &str| {
            let export = format!("export history --format folded --pid {pid} --stream {stream}");
            anyhow::Ok(Folded::parse(&ask(&export)?))
        };
        let all = [stacks("cpu")?, stacks("off-cpu")?, stacks("resident --at peak")?];
        let verdicts = all.each_ref().map(|stacks| service.judge(stacks));
        let waits = service.waits_between_requests(&all[1]);
        let own = [&verdicts[0].whole, &waits, &verdicts[2].whole].map(|it| it.total() as f64);
        let cpu = info(&format!("--pid {pid} --stream cpu"))?;
        println!(
            "| {} | {:.1} | {true_cpu:.1} | {:.0} | {:.1} | {:.1} | {:.0} |",
            service.name,
            number(&cpu, "weight")? / 1e9,
            100.0 * own[0] / all[0].total() as f64,
            100.0 * number(&cpu, "complete")? / number(&cpu, "samples")?,
            own[1] / 1e6,
            own[2] / 1e6
        );
        for ((stream, own), (stacks, verdict)) in
            MODES.split(',').zip(own).zip(all.iter().zip(verdicts))
        {
            if own == 0.0 {
                faults.push(format!("{stream} lacks the code of {}:\n{stacks}", service.name));
            }
            if verdict.wrong.total() > 0 {
                faults.push(format!(
                    "{stream} has wrong stacks of {}:\n{}",
                    service.name, verdict.wrong
                ));
            }
        }
    }

    println!("\n| Stream | Samples | Truncated, % | Lost | Why |\n|---|---|---|---|---|");
    for stream in MODES.split(',') {
        let info = info(&format!("--stream {stream}"))?;
        let reasons = info["truncated"].as_object().context("no truncations")?;
        let truncated: f64 = reasons.values().filter_map(Value::as_f64).sum();
        let samples = number(&info, "samples")?;
        println!(
            "| {stream} | {samples} | {} | {} | {} {} |",
            verdict(100.0 * truncated / samples, MAX_PERCENT_TRUNCATED),
            verdict(number(&info, "lost")?, 0.0),
            info["truncated"],
            info["losses"]
        );
    }
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(())
}
