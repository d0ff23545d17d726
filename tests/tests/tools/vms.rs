//! A Node whose V8 we cannot read. `tests/workloads/vms` has its program.

use std::fs;

use stackpulse_tests::{Folded, Session, installed, lines, succeed};

const NODE_CHAIN: &str = r";JS:\W+outer [^;]+;[^;]*Sort.*;JS:\W+inner ";

/// A folder with that Node.
fn disguised() -> Session {
    let session = Session::with("vms");
    succeed(session.tool("bash disguise.sh").arg(installed("readers-conda")));
    session
}

fn record(session: &Session, arguments: &str) -> (Folded, String) {
    succeed(&mut session.recorder(&format!("--no-lines {arguments}")));
    recorded(session)
}

/// The stacks, and the notes as one text. The runtime's perf map is removed.
fn recorded(session: &Session) -> (Folded, String) {
    let (folded, info) = (session.folded(), session.info());
    for thread in info["threads"].as_array().unwrap() {
        let _ = fs::remove_file(format!("/tmp/perf-{}.map", thread["pid"]));
    }
    (folded, info["notes"].to_string())
}

/// `generated` matches the names that the runtime gives.
#[track_caller]
fn check_whole_and_named(folded: &Folded, generated: &str) {
    folded.at_most(1.0, r"\[truncated\]");
    let count = |part: &str| -> u64 {
        folded.0.iter().map(|(stack, count)| stack.matches(part).count() as u64 * count).sum()
    };
    let (named, unnamed) = (count(generated), count("[jit]+0x"));
    println!("{}% truncated; {named} named, {unnamed} not", folded.percent(r"\[truncated\]"));
    assert!(named > 99 * unnamed, "{unnamed} frames lack names:\n{}", folded.only(r"\[jit\]"));
}

#[test]
fn node_with_a_perf_map() {
    let (folded, _) = record(&disguised(), "--jit-flags -- ./node work.js 1");
    check_whole_and_named(&folded, ";JS:");
    folded.at_least(40.0, NODE_CHAIN);
}

#[test]
fn node_with_a_jitdump() {
    let session = disguised();
    let flags = "--perf-prof --interpreted-frames-native-stack";
    let (folded, _) = record(&session, &format!("-- ./node {flags} work.js 1"));
    check_whole_and_named(&folded, ";JS:");
    folded.at_least(40.0, NODE_CHAIN);
    session.run("export stackpulse.spool -o out.pb.gz");
    let locations = lines::of_pprof(&session.path("out.pb.gz"));
    let of_loop = |line: &String| line.starts_with("JS:*") && line.ends_with("work.js:4");
    assert!(locations.iter().flat_map(|it| &it.lines).any(of_loop), "{locations:?}");
}

#[test]
fn node_without_flags_has_whole_stacks_and_one_note() {
    let (folded, notes) = record(&disguised(), "-- ./node work.js 1");
    folded.at_most(1.0, r"\[truncated\]");
    assert!(notes.contains("with pointer compression"), "{notes}");
    assert_eq!(notes.matches("JavaScript").count(), 1, "{notes}");
}
