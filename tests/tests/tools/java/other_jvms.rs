//! `--jit-flags`, and a JVM whose tables we cannot read.

use std::fs;

use stackpulse_tests::Runtime::Java;
use stackpulse_tests::{Folded, Session, succeed};

use super::{ENDLESS, KEEP_SPIN, judge};

/// A session whose `jdk/bin/java` has renamed a field that we need, as a later release might.
fn with_unknown_jvm() -> Session {
    let (session, jdk) = (Session::with("java"), Java.prefix("debian").display().to_string());
    succeed(&mut session.shell(&format!(
        "cp -rs {jdk} jdk; cp --remove-destination {jdk}/bin/java jdk/bin
        cp --remove-destination {jdk}/lib/libjli.so jdk/lib
        LC_ALL=C sed -i s/_frame_complete_offset/_frame_finished_offset/g jdk/lib/server/libjvm.so"
    )));
    session
}

/// Launches `java`, and ends it once it has worked. Returns the stacks, and the notes as one text.
fn launch(session: &Session, arguments: &str) -> (Folded, String) {
    let line = format!("--no-lines -F 999 {arguments} shop.Graph split {ENDLESS}");
    let mut recorder = session.start_recording(&line);
    session.wait_for_samples(500, r"Graph\.|\[jit\]");
    recorder.signal(libc::SIGTERM);
    recorder.wait();
    let info = session.info();
    for thread in info["threads"].as_array().unwrap() {
        let _ = fs::remove_file(format!("/tmp/perf-{}.map", thread["pid"]));
    }
    (session.folded(), info["notes"].to_string())
}

#[test]
fn the_flags_take_no_frame_from_a_known_jvm() {
    let arguments = format!("--jit-flags -- {}", Java.program("debian"));
    let (folded, notes) = launch(&Session::with("java"), &arguments);
    // What the JVM does as it exits may be gone before we read it.
    let verdict = judge(&folded.only(r"Graph\."));
    verdict.check(95.0);
    verdict.whole.at_least(20.0, "main;play;heavy;spin");
    assert!(!notes.contains("JVM"), "{notes}");
}

#[test]
fn an_unknown_jvm_gives_native_frames_and_one_note() {
    let (folded, notes) = launch(&with_unknown_jvm(), "-- jdk/bin/java");
    folded.only(r"\[jit\]").at_least(100.0, r"^[^;]+;\[truncated\];\[jit\]");
    assert_eq!(notes.matches("--jit-flags").count(), 1, "{notes}");
}

#[test]
fn the_flags_name_an_unknown_jvm() {
    let arguments = format!("--jit-flags -- jdk/bin/java {KEEP_SPIN}");
    let (folded, notes) = launch(&with_unknown_jvm(), &arguments);
    folded.only("JavaMain").at_least(40.0, r";JavaCalls::call_helper;.*;long shop\.Graph\.spin\(");
    assert!(!notes.contains("JVM"), "{notes}");
}
