//! Targets at the edge: very brief processes, very many threads or CPUs, and very much DWARF.

use std::fmt::Write;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, Result};
use stackpulse_tests::{Running, Session, bpf};

use super::cost::{judged, measure, spread, verdict};
use crate::shell::{Run, apt};

/// The large program is this many copies of one unit with this many functions.
const UNITS: usize = 320;
const FUNCTIONS: usize = 2000;

pub fn run(program: &Path) -> Result<()> {
    apt("binutils gcc lld time")?;
    let ours = |session: &Session, arguments: &str| session.command_of(program, arguments);
    let info = |session: &Session| -> Result<serde_json::Value> {
        Ok(serde_json::from_str(&ours(session, "info stackpulse.spool --json").read()?)?)
    };
    println!("| Target | Measure | Result |\n|---|---|---|");

    let session = Session::with("brief-children");
    let charged: f64 = ours(&session, "record -q -F 99 -- ./run 20").read()?.parse()?;
    let sampled = info(&session)?["samples"].as_f64().context("no samples")? / 99.0;
    let error = verdict((sampled / charged - 1.0).abs(), 0.05);
    println!("| Processes of 2 ms, at 99 Hz | Error in CPU time | {error} |");

    let session = Session::with("idle-threads");
    let mut crowd = Running::start(session.tool("./run 5000").stdout(Stdio::piped()));
    BufReader::new(crowd.0.stdout.take().context("no pipe")?).read_line(&mut String::new())?;
    let start = Instant::now();
    ours(&session, &format!("record -q -d 1ms --pid {}", crowd.pid())).run()?;
    let seconds = verdict(start.elapsed().as_secs_f64(), 1.0);
    println!("| 5,000 threads | Seconds to attach and detach | {seconds} |");
    drop(crowd);

    let session = Session::empty();
    let megabytes = build_large(&session)?;
    for flag in ["", "--no-lines"] {
        let (mut rss_mb, mut cpu_s, mut lost) = (Vec::new(), Vec::new(), 0);
        for _ in 0..3 {
            let cost = measure(&ours(&session, &format!("record -q -F 999 {flag} -- ./run")))?;
            rss_mb.push(cost.rss_mb);
            cpu_s.push(cost.cpu_s);
            lost += info(&session)?["lost"].as_u64().context("no losses")?;
        }
        let (rss_mb, cpu_s) = (judged(&rss_mb, 0, 100.0), spread(&cpu_s, 1));
        println!(
            "| {megabytes} MB of DWARF {flag} | Peak RSS in MB / CPU with the target's in s / lost | {rss_mb} / {cpu_s} / {lost} |"
        );
    }

    let mib = verdict(rings_on_192_cpus(program)? as f64 / f64::from(1 << 20), 64.0);
    println!("| 192 CPUs, at 19 Hz | Rings, MiB | {mib} |");
    Ok(())
}

/// The bytes that a recorder takes for rings when its own mounts tell it of 192 CPUs.
fn rings_on_192_cpus(program: &Path) -> Result<u64> {
    let session = Session::empty();
    let script = r#"echo 0-191 >cpus
        for list in present possible; do mount --bind cpus /sys/devices/system/cpu/$list; done
        exec "$0" record -q -F 19 -- sh -c 'touch ready; exec sleep 3600'"#;
    let mut recorder =
        Running::start(session.tool("unshare --mount sh -ec").arg(script).arg(program));
    session.wait_for_file("ready", &mut recorder);
    bpf::bytes_of_array(recorder.pid(), "RINGS").context("the recorder has no rings")
}

/// Builds a program that spends time in every unit. Returns the megabytes of its DWARF.
fn build_large(session: &Session) -> Result<u64> {
    let mut source = String::from(
        "static inline void spin(int n) { while (n--) __asm__ volatile(\"\"); }
         __attribute__((weak)) int main(void) { return 0; }\n",
    );
    let fields: String =
        ('a'..='p').map(|name| ["int ", &name.to_string(), ";"].concat()).collect();
    for n in 0..FUNCTIONS {
        writeln!(source, "__attribute__((constructor)) static void f{n}(void)")?;
        writeln!(source, "{{ struct {{ {fields} }} volatile it; it.a = 20000; spin(it.a); }}")?;
    }
    fs::write(session.path("unit.c"), source)?;
    session.tool("gcc -O1 -g -c unit.c").run()?;
    session.tool("gcc -fuse-ld=lld -o run").args(["unit.o"; UNITS]).run()?;
    session.tool("strip --strip-debug run -o plain").run()?;
    let len = |name: &str| fs::metadata(session.path(name)).map(|file| file.len());
    Ok((len("run")? - len("plain")?) / 1_000_000)
}
