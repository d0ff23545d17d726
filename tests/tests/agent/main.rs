//! The agent, with its backends and its monitoring. These need root, and the host.

mod backend;
mod backlog;
mod bounds;
mod collector;
mod events;
mod folder;
mod history;
mod memory;
mod neighbours;
mod operation;
mod pods;
mod push;
mod resident;
mod series;
mod serve;
mod waits;

use std::fs;
use std::path::Path;

use serde_json::Value;
use stackpulse_tests::synthetic::{Mode, START, Spool, rotated_name};
use stackpulse_tests::{Agent, Running, Session, wait_until};

/// A session with a process that is always busy, in stacks of `2 * depth` random frames.
fn busy(depth: u32) -> (Session, Running) {
    let session = Session::with("wander");
    let target = Running::start(&mut session.tool(&format!("./run {depth}")));
    (session, target)
}

fn info(session: &Session, path: impl AsRef<Path>) -> Value {
    let arguments = format!("info --json {}", path.as_ref().display());
    serde_json::from_str(&session.run(&arguments)).unwrap()
}

fn number(info: &Value, key: &str) -> u64 {
    info[key].as_u64().unwrap()
}

fn unix_seconds() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

/// Leaves a spool in the folder as an earlier agent would have, `age` seconds ago.
fn leave(session: &Session, number: u64, age: u64, fill: impl FnOnce(&mut Spool, u64)) {
    let start = unix_seconds() - age;
    let mut spool = Spool::new(Mode::Cpu, start - START);
    let thread = spool.thread(1, 1, "shop");
    fill(&mut spool, thread);
    put(session, number, start, spool);
}

fn put(session: &Session, number: u64, start: u64, spool: Spool) {
    fs::create_dir_all(session.path("history")).unwrap();
    spool.write(&session.path("history").join(rotated_name(number, start))).unwrap();
}

/// An agent whose own spools are empty. Bound in this order, it is dropped before its target, whose
/// exit it could sample.
fn idle_agent(session: &Session, arguments: &str) -> (Running, Agent) {
    let sleeper = Running::start(&mut session.tool("sleep 600"));
    sleeper.suspend();
    let agent = Agent::start(session, &format!("-p {} {arguments}", sleeper.pid()));
    (sleeper, agent)
}

fn drain(agent: &Agent) {
    wait_until("all is sent", || agent.count("push_backlog") == 0);
}
