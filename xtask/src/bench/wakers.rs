//! How much more CPU time a program takes while its wakers are recorded, beside bpftrace.

use std::fs::{self, File};
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use stackpulse_tests::{Running, Session, cpu_of, wait_until};

use super::cost::{estimate, median, verdict};
use super::profilers::family;
use super::service::PostgreSql;
use crate::shell::apt;

const SPELL: Duration = Duration::from_millis(900);
/// Files are read for their names after the first second.
const WARM_UP: Duration = Duration::from_millis(1400);

struct Load<'a> {
    name: &'static str,
    rounds: usize,
    /// It and its descendants are recorded.
    pid: u32,
    /// Is not recorded, but pays for the wake-ups that it makes.
    client: Option<u32>,
    /// How much work it has done.
    work: &'a dyn Fn() -> Result<u64>,
}

impl Load<'_> {
    /// The CPU time for a unit of work during a spell.
    fn spell(&self) -> Result<f64> {
        let pids: Vec<u32> =
            family(self.pid).iter().flat_map(|pid| pid.parse()).chain(self.client).collect();
        let read = || -> Result<[f64; 2]> {
            let alive = pids.iter().filter(|pid| Path::new(&format!("/proc/{pid}")).exists());
            Ok([(self.work)()? as f64, alive.map(|&pid| cpu_of(pid)).sum()])
        };
        let before = read()?;
        sleep(SPELL);
        let after = read()?;
        Ok((after[1] - before[1]) / (after[0] - before[0]))
    }

    fn start_ours(&self, program: &Path, session: &Session) -> Running {
        let line = format!("{} record -q --wakers --pid {}", program.display(), self.pid);
        let mut recorder = Running::start(&mut session.tool(&line));
        session.wait_for_file("stackpulse.spool", &mut recorder);
        recorder
    }

    fn start_bpftrace(&self, session: &Session) -> Result<Running> {
        let tests: Vec<String> =
            family(self.pid).iter().map(|pid| format!("pid == {pid}")).collect();
        let script = include_str!("offwaketime.bt").replace("IS_TARGET", &tests.join(" || "));
        fs::write(session.path("script"), script)?;
        let mut command = session.tool("unshare --mount sh -ec");
        command.arg("mount -t tracefs none /sys/kernel/tracing || :; exec bpftrace -B none script");
        let mut tracer = Running::start(command.stdout(File::create(session.path("out"))?));
        wait_until("bpftrace has seen a wait", || {
            assert!(tracer.is_alive(), "bpftrace has failed");
            fs::read_to_string(session.path("out")).is_ok_and(|text| text.contains("ready"))
        });
        Ok(tracer)
    }

    /// Prints a row. Each spell with a recording is compared with the two around it.
    fn measure(&self, program: &Path, goal_percent: Option<f64>) -> Result<()> {
        let (mut columns, mut before) = ([Vec::new(), Vec::new()], self.spell()?);
        for _ in 0..self.rounds {
            for (column, is_ours) in columns.iter_mut().zip([true, false]) {
                let session = Session::empty();
                let recorder = if is_ours {
                    self.start_ours(program, &session)
                } else {
                    self.start_bpftrace(&session)?
                };
                sleep(WARM_UP);
                let during = self.spell()?;
                drop(recorder);
                let after = self.spell()?;
                let alone = f64::midpoint(std::mem::replace(&mut before, after), after);
                column.push(100.0 * (during / alone - 1.0));
            }
        }
        let cells = columns.each_ref().map(|column| estimate(column)).join(" | ");
        let [ours, peer] = columns.map(median);
        let limit = goal_percent.map(|goal| verdict(ours, goal)).unwrap_or_default();
        println!(
            "| {}, {} rounds | {cells} | {} | {limit} |",
            self.name,
            self.rounds,
            verdict(ours / peer, 0.5)
        );
        Ok(())
    }
}

pub fn run(program: &Path) -> Result<()> {
    apt("bpftrace postgresql")?;
    println!("| More CPU for the same work | `--wakers` | bpftrace | Ratio | Ours, % |");
    println!("|---|---|---|---|---|");
    {
        let session = Session::with("wakers");
        // On one CPU nothing is idle, and a round is little more than two switches.
        let mut pair = Running::start(&mut session.tool("taskset 1 ./run ping-pong 3600"));
        session.wait_for_file("ready", &mut pair);
        let work = &|| {
            let bytes = fs::read(session.path("count"))?;
            Ok(u64::from_ne_bytes(bytes[..].try_into()?))
        };
        let load =
            Load { name: "Two threads and pipes", rounds: 5, pid: pair.pid(), client: None, work };
        load.measure(program, None)?;
    }
    let server = PostgreSql::busy(None)?;
    let (pid, client, work) = (server.pid(), Some(server.client_pid()), &|| server.transactions());
    Load { name: "PostgreSQL and pgbench", rounds: 21, pid, client, work }
        .measure(program, Some(5.0))
}
