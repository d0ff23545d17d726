//! The contestants, each from attaching to named stacks.

use std::io::{BufRead, BufReader, read_to_string};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use stackpulse_tests::{Folded, Session};

use super::cost::{Cost, measure, measure_reading};
use crate::shell::{Run, apt, command, root};

/// The peers do not say which stacks are whole. One of these names anywhere counts as a root.
const ROOTS: [&str; 9] = [
    "libc_start_main",
    "dl_start",
    "dl_init",
    "start_thread",
    "clone3",
    "runtime.goexit",
    "runtime.mstart",
    "runtime.mcall",
    "runtime.rt0_go",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Profiler {
    Ours,
    /// The same with an empty cache of inflated DWARF, which it fills for the next.
    Cold,
    /// The unrelated `stackpulse` library on crates.io, through `xtask/peer`.
    Crate,
    Perf,
}

/// One recording.
pub struct Outcome {
    pub cost: Cost,
    pub samples: u64,
    pub complete: u64,
    pub lost: u64,
    pub file_bytes: u64,
}

impl Outcome {
    pub fn per_sample(&self, amount: f64) -> f64 {
        amount / self.samples as f64
    }
}

pub struct Profilers {
    pub ours: PathBuf,
    peer: PathBuf,
    cache: Session,
    /// Runs each as another user, and the folder in which that user can reach them.
    wrapper: Option<(&'static str, Session)>,
}

impl Profilers {
    pub fn build(ours: &Path) -> Result<Self> {
        apt("libc6-dbg linux-perf time")?;
        command("cargo build --quiet --release --locked --manifest-path xtask/peer/Cargo.toml --target-dir target/peer").run()?;
        let peer = root().join("target/peer/release/peer");
        Ok(Self { ours: ours.into(), peer, cache: Session::empty(), wrapper: None })
    }

    /// The same, run as `nobody` with no capabilities.
    pub fn of_nobody(self) -> Result<Self> {
        let folder = Session::empty();
        folder.tool("chmod 755 .").run()?;
        let (ours, peer) = (folder.path("ours"), folder.path("peer"));
        std::fs::copy(self.ours, &ours)?;
        std::fs::copy(self.peer, &peer)?;
        let wrapper = "setpriv --reuid 65534 --regid 65534 --clear-groups --bounding-set -all";
        self.cache.tool("chown 65534 .").run()?;
        Ok(Self { ours, peer, cache: self.cache, wrapper: Some((wrapper, folder)) })
    }

    pub fn wrapper(&self) -> Option<&str> {
        self.wrapper.as_ref().map(|(wrapper, _)| *wrapper)
    }

    fn program(&self, profiler: Profiler, session: &Session, arguments: &str) -> Command {
        let program = match profiler {
            Profiler::Ours | Profiler::Cold => &self.ours,
            Profiler::Crate => &self.peer,
            Profiler::Perf => Path::new("perf"),
        };
        let mut command = Command::new(program);
        if let Some(wrapper) = self.wrapper() {
            command = session.tool(wrapper);
            command.arg(program);
        }
        command.args(arguments.split_whitespace()).current_dir(session.path(""));
        command.env("STACKPULSE_CACHE", self.cache.path("dwarf"));
        command
    }

    /// Records into `out`. The caller adds the target.
    pub fn record(&self, profiler: Profiler, session: &Session, hz: u32) -> Command {
        let arguments = match profiler {
            Profiler::Ours | Profiler::Cold => format!("record -q -o out -F {hz}"),
            Profiler::Crate => format!("record out --hz {hz}"),
            Profiler::Perf => {
                format!("record -q -N -B -o out -e cpu-clock --call-graph dwarf -F {hz}")
            }
        };
        self.program(profiler, session, &arguments)
    }

    /// Attaches to `pid` and its descendants, and then reads the stacks.
    pub fn profile(&self, profiler: Profiler, pid: u32, hz: u32, seconds: u32) -> Result<Outcome> {
        let session = Session::empty();
        if profiler == Profiler::Cold {
            self.cache.tool("rm -rf dwarf").run()?;
        }
        if self.wrapper.is_some() {
            session.tool("chmod 777 .").run()?;
        }
        let target = match profiler {
            Profiler::Ours | Profiler::Cold => format!("--pid {pid} -d {seconds}"),
            Profiler::Crate => format!("--pid {pid} --secs {seconds}"),
            Profiler::Perf => format!("--pid {} -- sleep {seconds}", family(pid).join(",")),
        };
        let mut record = self.record(profiler, &session, hz);
        let (recording, (), messages) =
            measure_reading(record.args(target.split(' ')), |_| Ok(()))?;
        let program = |arguments: &str| self.program(profiler, &session, arguments);
        let fold = |arguments: &str, is_whole: &dyn Fn(&str) -> bool| {
            measure_reading(&program(arguments), |output| {
                let folded = Folded::parse(&read_to_string(output)?);
                let whole = folded.0.iter().filter(|(stack, _)| is_whole(stack));
                Ok((folded.total(), whole.map(|(_, count)| count).sum()))
            })
        };
        let ((reading, (samples, complete), _), lost) = match profiler {
            Profiler::Ours | Profiler::Cold => (
                fold("export out --format folded", &|stack| !stack.contains(";[truncated]"))?,
                Some(self.lost(&session)?),
            ),
            Profiler::Crate => (fold("fold out", &has_root)?, number_after(&messages, " lost=")),
            Profiler::Perf => {
                let stats = program("report -i out --stats").read()?;
                let script =
                    measure_reading(&program("script -i out --no-inline"), count_perf_stacks)?;
                (script, number_after(&stats, "LOST_SAMPLES events:").or(Some(0)))
            }
        };
        let file_bytes = session.path("out").metadata()?.len();
        let lost = lost.context("the profiler did not tell its losses")?;
        Ok(Outcome { cost: recording + reading, samples, complete, lost, file_bytes })
    }

    /// How many samples our own recording has lost.
    pub fn lost(&self, session: &Session) -> Result<u64> {
        let info = self.program(Profiler::Ours, session, "info out --json").read()?;
        serde_json::from_str::<serde_json::Value>(&info)?["lost"].as_u64().context("no losses")
    }

    /// The cost of our own `record` with `arguments`.
    pub fn cost_of(&self, session: &Session, hz: u32, arguments: &str) -> Result<Cost> {
        measure(self.record(Profiler::Ours, session, hz).args(arguments.split_whitespace()))
    }
}

fn has_root(text: &str) -> bool {
    ROOTS.iter().any(|root| text.contains(root))
}

fn number_after(text: &str, label: &str) -> Option<u64> {
    text.split_once(label)?.1.split_whitespace().next()?.parse().ok()
}

/// `pid` and its descendants. perf follows only those that are born later.
pub fn family(pid: u32) -> Vec<String> {
    let children =
        std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
    let descendants =
        children.split_whitespace().filter_map(|child| child.parse().ok()).flat_map(family);
    [pid.to_string()].into_iter().chain(descendants).collect()
}

/// All stacks, and the whole ones. An empty line ends each.
pub fn count_perf_stacks(output: std::process::ChildStdout) -> Result<(u64, u64)> {
    let (mut samples, mut complete, mut is_whole) = (0, 0, false);
    for line in BufReader::new(output).split(b'\n') {
        let line = line?;
        is_whole |= has_root(&String::from_utf8_lossy(&line));
        if line.is_empty() {
            samples += 1;
            complete += u64::from(std::mem::take(&mut is_whole));
        }
    }
    Ok((samples, complete))
}
