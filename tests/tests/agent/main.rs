//! The agent, with its backends and its monitoring. These need root, and the host.

mod backend;
mod bounds;
mod history;
mod operation;
mod push;

use std::path::Path;

use serde_json::Value;
use stackpulse_tests::{Running, Session};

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
