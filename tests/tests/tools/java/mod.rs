//! JVMs that have no flags for us. `tests/workloads/java` has their program.

mod names;
mod other_jvms;
mod stacks;

use stackpulse_tests::java::{ENDLESS, judge, start};
use stackpulse_tests::{Folded, Session};

/// Inlining is approximate in a leaf and unknown to a perf map, and depends on the machine.
const KEEP_SPIN: &str = "-XX:CompileCommand=quiet -XX:CompileCommand=dontinline,shop.Graph::spin";

/// Attaches to a JVM for so many seconds of its work.
fn record(version: &str, options: &str, scenes: &str, seconds: f64) -> Folded {
    let session = Session::with("java");
    session.record_work(&start(&session, version, options, scenes), seconds, "-F 2999 --no-lines")
}
