//! Node and Java. `tests/workloads/vms` has their programs.

use std::fs;
use std::io::Read;
use std::process::Stdio;

use stackpulse_tests::{Folded, Running, Session, lines, python, succeed};

const NODE_CHAIN: &str = r";JS:\W+outer [^;]+;[^;]*Sort.*;JS:\W+inner ";
const JAVA_CHAIN: &str = r";JavaCalls::call_helper;.*;long Work\.inner\(";
/// A map has no inlined methods, and when the JVM would inline that one depends on the machine.
const KEEP_INNER: &str = "-XX:CompileCommand=quiet -XX:CompileCommand=dontinline,Work::inner";

fn node() -> String {
    python::installed("readers-conda/bin/node").display().to_string()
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
    let session = Session::with("vms");
    let (folded, notes) = record(&session, &format!("--jit-flags -- {} work.js 2", node()));
    check_whole_and_named(&folded, ";JS:");
    folded.at_least(40.0, NODE_CHAIN);
    assert!(!notes.contains("JavaScript"), "{notes}");
}

#[test]
fn node_with_a_jitdump() {
    let session = Session::with("vms");
    let flags = "--perf-prof --interpreted-frames-native-stack";
    let (folded, _) = record(&session, &format!("-- {} {flags} work.js 2", node()));
    check_whole_and_named(&folded, ";JS:");
    folded.at_least(40.0, NODE_CHAIN);
    session.run("export stackpulse.spool -o out.pb.gz");
    let locations = lines::of_pprof(&session.path("out.pb.gz"));
    let of_loop = |line: &String| line.starts_with("JS:*") && line.ends_with("work.js:4");
    assert!(locations.iter().flat_map(|it| &it.lines).any(of_loop), "{locations:?}");
}

#[test]
fn node_without_flags_is_told_them() {
    let (folded, notes) = record(&Session::with("vms"), &format!("-- {} work.js 1", node()));
    folded.at_most(1.0, r"\[truncated\]");
    for flag in ["--perf-basic-prof", "--interpreted-frames-native-stack"] {
        assert!(notes.contains(flag), "{notes}");
    }
}

fn compiled() -> Session {
    let session = Session::with("vms");
    succeed(&mut session.tool("javac Work.java"));
    session
}

#[test]
fn java_that_we_launch_and_end_is_named() {
    let session = compiled();
    let mut recorder =
        session.start_recording(&format!("--no-lines --jit-flags -- java {KEEP_INNER} Work 600"));
    session.wait_for_samples(1500, "JavaMain");
    recorder.signal(libc::SIGTERM);
    recorder.wait();
    let (folded, notes) = recorded(&session);
    check_whole_and_named(&folded.only("JavaMain"), "Work.");
    folded.at_most(1.0, r"\[truncated\]");
    folded.at_least(40.0, JAVA_CHAIN);
    assert!(!notes.contains("Java"), "{notes}");
}

#[test]
fn java_is_named_by_a_map_that_comes_late() {
    let session = compiled();
    let mut command =
        session.tool(&format!("java -XX:+PreserveFramePointer {KEEP_INNER} Work 600"));
    let mut java = Running::start(command.stdout(Stdio::piped()));
    java.0.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    let mut recorder = session.start_recording(&format!("--no-lines --pid {}", java.pid()));
    session.wait_for_samples(750, "JavaMain");
    succeed(&mut session.tool(&format!("jcmd {} Compiler.perfmap", java.pid())));
    recorder.finish(libc::SIGINT);
    fs::remove_file(format!("/tmp/perf-{}.map", java.pid())).unwrap();
    session.folded().only("JavaMain").at_least(70.0, JAVA_CHAIN);
}

#[test]
fn java_without_flags_is_told_them_and_skips_no_frame() {
    let (folded, notes) = record(&compiled(), "-- java Work 1");
    folded.only(r"\[jit\]").at_least(100.0, r"^[^;]+;\[truncated\];\[jit\]");
    for cure in ["-XX:+PreserveFramePointer", "jcmd PID Compiler.perfmap"] {
        assert!(notes.contains(cure), "{notes}");
    }
}
