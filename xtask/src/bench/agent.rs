//! What a warm agent at its defaults costs, as a share of the CPU time that it profiles.

use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use stackpulse_tests::{Agent, Running, Session, cpu_of};

use super::cost::verdict;
use super::service::Service;
use crate::shell::apt;

const WARM_UP: Duration = Duration::from_secs(15);
/// It holds one rotation, so rotations weigh twice what they do at the default of a minute.
const MEASURED: Duration = Duration::from_secs(30);

pub fn run(program: &Path) -> Result<()> {
    apt("linux-perf")?;
    println!(
        "| Agent at 19 Hz | Profiled CPU, s | Agent and BPF, ms | Percent | `perf record`, ms | Ratio to it |"
    );
    println!("|---|---|---|---|---|---|");
    for service in [Service::Redis, Service::PostgreSql] {
        let (busy, session) = (service.start()?, Session::empty());
        let arguments = format!("{} -p {}", Agent::ARGUMENTS, busy.pid);
        let agent = Agent::spawn(&session, &mut session.command_of(program, &arguments));
        // perf only copies stacks to a file here: it neither unwinds nor names them.
        let children = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", busy.pid))?;
        let pids = format!("{children}{}", busy.pid).replace(' ', ",");
        let perf = format!("perf record -q -N -B -e cpu-clock --call-graph dwarf -F 19 -p {pids}");
        let perf = Running::start(&mut session.tool(&perf));
        let read = || {
            let ours = ["profiled_cpu", "stackpulse_cpu_seconds"].map(|name| agent.metric(name));
            [ours[0], ours[1], cpu_of(perf.pid())]
        };
        sleep(WARM_UP);
        let before = read();
        agent.running.signal(libc::SIGUSR1);
        sleep(MEASURED);
        let after = read();
        let [profiled, ours, peer] = [0, 1, 2].map(|index| after[index] - before[index]);
        println!(
            "| {} | {profiled:.1} | {:.1} | {} | {:.1} | {:.2} |",
            service.name(),
            ours * 1e3,
            verdict(100.0 * ours / profiled, 0.1),
            peer * 1e3,
            ours / peer
        );
    }
    Ok(())
}
