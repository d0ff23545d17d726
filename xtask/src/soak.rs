//! Checks that an agent does not grow while short-lived processes come and go.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use stackpulse_tests::{Agent, Running, Session, fixture};

use crate::shell::{Run, apt, command, is_root};

pub const PACKAGES: &str = "bpftool gcc golang-go";
const MAX_RSS_KB: u64 = 100_000;
/// Each measure, and what it may gain besides a tenth.
const MEASURES: [(&str, u64); 3] =
    [("RSS, KB", 1024), ("Descriptors", 16), ("BPF map entries", 16)];
/// The run is cut into this many parts, of which the first is the warm-up.
const PARTS: usize = 4;

#[derive(clap::Args)]
pub struct Args {
    /// Run 6,000 processes in 40 seconds, not 50,000 in 20 minutes
    #[arg(long)]
    short: bool,
}

impl Args {
    pub fn run(self) -> Result<()> {
        ensure!(is_root(), "the soak test records, so run it as root");
        apt(PACKAGES)?;
        command("cargo build --quiet --locked --workspace").run()?;
        let (seconds, count, rotate) = if self.short { (40, 6000, 2) } else { (1200, 50_000, 60) };
        let session = Session::with("swarm");
        // Only processes with a runtime get an entry in a BPF hash map.
        let go = fixture::built("go-stripped").join("run");
        let swarm = format!(
            "until [ -e go ]; do sleep 0.1; done; exec ./run {seconds} {count} {}",
            go.display()
        );
        let mut swarm = Running::start(&mut session.shell(&swarm));
        let agent = Agent::start(&session, &format!("-p {} --rotate {rotate}s", swarm.pid()));
        fs::write(session.path("go"), "")?;

        let (start, mut readings) = (Instant::now(), Vec::new());
        while !session.path("done").exists() {
            ensure!(swarm.is_alive(), "the workload has failed");
            std::thread::sleep(Duration::from_secs(seconds) / 60);
            readings.push(read(agent.running.pid())?);
        }
        let peak_kb = status(agent.running.pid(), "VmHWM")?;
        agent.stop();
        let info: Value = serde_json::from_str(&session.run("info history --json"))?;
        println!(
            "{count} processes in {} s: {} samples, {} complete, {} lost, in {} spools. Peak RSS {peak_kb} KB.\n",
            start.elapsed().as_secs(),
            info["samples"],
            info["complete"],
            info["lost"],
            Agent::spools(&session).len()
        );
        judge(&readings)?;
        ensure!(info["samples"].as_u64() > Some(0), "nothing was recorded");
        ensure!(peak_kb < MAX_RSS_KB, "RSS has exceeded {MAX_RSS_KB} KB");
        Ok(())
    }
}

/// Compares each measure's median in the last part with its highest value in the second.
fn judge(readings: &[[u64; 3]]) -> Result<()> {
    println!("| Median | Warm-up | Second quarter | Third | Fourth |\n|---|---|---|---|---|");
    let mut growing = Vec::new();
    for (column, (name, slack)) in MEASURES.into_iter().enumerate() {
        let parts: [Vec<u64>; PARTS] = std::array::from_fn(|part| {
            let part =
                &readings[readings.len() * part / PARTS..readings.len() * (part + 1) / PARTS];
            let mut values: Vec<u64> = part.iter().map(|reading| reading[column]).collect();
            values.sort_unstable();
            values
        });
        let medians = parts.each_ref().map(|values| values[values.len() / 2]);
        println!("| {name} | {} |", medians.map(|it| it.to_string()).join(" | "));
        let settled = parts[1][parts[1].len() - 1];
        growing.extend((medians[PARTS - 1] > settled + settled / 10 + slack).then_some(name));
    }
    ensure!(growing.is_empty(), "these grow: {growing:?}");
    Ok(())
}

fn read(pid: u32) -> Result<[u64; 3]> {
    let files = fs::read_dir(format!("/proc/{pid}/fdinfo"))?.flatten();
    let descriptors: Vec<String> =
        files.filter_map(|it| fs::read_to_string(it.path()).ok()).collect();
    // Arrays and rings have a fixed size. These are the kinds of hash maps.
    let is_hash = |text: &&String| matches!(field(text, "map_type"), Some(1 | 5 | 9 | 10));
    let mut entries = 0;
    for id in descriptors.iter().filter(is_hash).filter_map(|text| field(text, "map_id")) {
        let dump = command(&format!("/usr/sbin/bpftool --json map dump id {id}")).read()?;
        entries += serde_json::from_str::<Vec<Value>>(&dump)?.len() as u64;
    }
    Ok([status(pid, "VmRSS")?, descriptors.len() as u64, entries])
}

fn status(pid: u32, key: &str) -> Result<u64> {
    field(&fs::read_to_string(format!("/proc/{pid}/status"))?, key).context("the agent has exited")
}

fn field(text: &str, key: &str) -> Option<u64> {
    let line = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?;
    line.split_whitespace().next()?.parse().ok()
}
