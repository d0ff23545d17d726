//! Checks that an agent does not grow while services run, and short-lived processes come and go.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::Value;
use stackpulse_tests::{Agent, Running, Session, fixture, program};

use crate::mix::{self, Mix};
use crate::shell::{Run, apt, command, is_root};

pub const PACKAGES: &str = "bpftool gcc golang-go";
const SHORT_MAX_RSS_KB: u64 = 100_000;
const PROCESSES_PER_MINUTE: u64 = 2500;
const ROTATIONS: u64 = 20;
/// Each measure, and what it may gain besides a tenth.
const MEASURES: [(&str, u64); 3] =
    [("RSS, KB", 1024), ("Descriptors", 16), ("BPF map entries", 16)];
/// The run is cut into this many parts, of which the first is the warm-up.
const PARTS: usize = 4;

#[derive(clap::Args)]
pub struct Args {
    /// Run only 6,000 brief processes, in 40 seconds, and record only CPU time
    #[arg(long)]
    short: bool,
    /// How long to run, with 2,500 brief processes a minute
    #[arg(long, default_value_t = 20, conflicts_with = "short")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=10_000))]
    minutes: u64,
    /// Check this build, instead of making one
    #[arg(long)]
    program: Option<PathBuf>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        ensure!(is_root(), "the soak test records, so run it as root");
        apt(PACKAGES)?;
        let program = if let Some(program) = self.program {
            program.canonicalize()?
        } else {
            command("cargo build --quiet --locked --workspace").run()?;
            program()
        };
        let (seconds, count, max_rss_kb) = if self.short {
            (40, 6000, SHORT_MAX_RSS_KB)
        } else {
            let max_rss_kb = mix::MAX_RSS_MB as u64 * 1024;
            (self.minutes * 60, self.minutes * PROCESSES_PER_MINUTE, max_rss_kb)
        };
        let mix = (!self.short).then(Mix::prepare).transpose()?;
        let session = Session::with("swarm");
        // Only processes with a runtime get an entry in a BPF hash map.
        let go = fixture::built("go-stripped").join("run");
        let swarm = format!(
            "until [ -e go ]; do sleep 0.1; done; exec ./run {seconds} {count} {}",
            go.display()
        );
        let mut swarm = Running::start(&mut session.shell(&swarm));
        let of_mix = mix.as_ref().map(|mix| format!(",{} --mode {}", mix.pid(), mix::MODES));
        let arguments = format!(
            "{} --rotate {}s -p {}{}",
            Agent::UNLIMITED,
            seconds / ROTATIONS,
            swarm.pid(),
            of_mix.unwrap_or_default()
        );
        let agent = Agent::spawn(&session, &mut session.command_of(&program, &arguments));
        mix.iter().try_for_each(Mix::start)?;
        fs::write(session.path("go"), "")?;

        let (start, mut readings) = (Instant::now(), Vec::new());
        while !session.path("done").exists() {
            ensure!(swarm.is_alive(), "the workload has failed");
            std::thread::sleep(Duration::from_secs(seconds) / 60);
            readings.push(read(&agent.running)?);
            mix.as_ref().map(Mix::pids).transpose()?;
        }
        let peak_kb = agent.running.status("VmHWM");
        agent.stop();
        drop(mix);
        let info = session.command_of(&program, "info history --json").read()?;
        let info: Value = serde_json::from_str(&info)?;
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
        ensure!(peak_kb < max_rss_kb, "RSS has exceeded {max_rss_kb} KB");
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

fn read(agent: &Running) -> Result<[u64; 3]> {
    let files = fs::read_dir(format!("/proc/{}/fdinfo", agent.pid()))?.flatten();
    let descriptors: Vec<String> =
        files.filter_map(|it| fs::read_to_string(it.path()).ok()).collect();
    // Arrays and rings have a fixed size. These are the kinds of hash maps.
    let is_hash = |text: &&String| matches!(field(text, "map_type"), Some(1 | 5 | 9 | 10));
    let mut entries = 0;
    for id in descriptors.iter().filter(is_hash).filter_map(|text| field(text, "map_id")) {
        let dump = command(&format!("/usr/sbin/bpftool --json map dump id {id}")).read()?;
        entries += serde_json::from_str::<Vec<Value>>(&dump)?.len() as u64;
    }
    Ok([agent.status("VmRSS"), descriptors.len() as u64, entries])
}

fn field(text: &str, key: &str) -> Option<u64> {
    let line = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?;
    line.split_whitespace().next()?.parse().ok()
}
