//! Processes that start and end all the time, beside the target and in it.

use std::fs::{self, File};

use stackpulse_tests::{Agent, Running, Session, wait_until};

fn start_forking(session: &Session) -> Running {
    let dots = File::create(session.path("dots")).unwrap();
    Running::start(session.tool("./run 1000").stdout(dots))
}

fn forks(session: &Session) -> u64 {
    fs::metadata(session.path("dots")).unwrap().len()
}

#[test]
fn other_processes_hardly_ever_wake_the_agent() {
    let session = Session::with("fork-loop");
    let sleeper = Running::start(&mut session.tool("sleep 600"));
    let agent = Agent::start(&session, &format!("-p {}", sleeper.pid()));
    let wakeups = || {
        let status = fs::read_to_string(format!("/proc/{}/status", agent.running.pid())).unwrap();
        let count = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
        count.unwrap().trim().parse::<u64>().unwrap()
    };
    let (before, _neighbour) = (wakeups(), start_forking(&session));
    wait_until("it has forked enough", || forks(&session) >= 1000);
    let (wakeups, forks) = (wakeups() - before, forks(&session));
    assert!(wakeups < forks / 2, "{wakeups} wake-ups for {forks} forks");
}

#[test]
fn the_cost_of_a_targets_forks_does_not_lower_the_rate() {
    let session = Session::with("fork-loop");
    let target = start_forking(&session);
    let arguments = format!("{} -p {} --max-overhead 0.5%", Agent::ARGUMENTS, target.pid());
    let agent = Agent::spawn(&session, &mut session.command(&arguments));
    // The rate falls after two windows above the limit.
    let mut windows = std::collections::BTreeSet::new();
    wait_until("four windows were above the limit", || {
        let overhead = agent.metric("overhead_ratio");
        windows.extend((overhead > 0.005).then(|| overhead.to_bits()));
        windows.len() >= 4
    });
    assert!(agent.metric("sample_period") < 0.06, "{}", agent.log());
}
