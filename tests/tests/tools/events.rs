//! The names of events, and events in programs that are not native. `tests/workloads/known-writes`
//! has their numbers.

use std::io::{Read, Write};
use std::process::Stdio;

use stackpulse_tests::{Folded, Running, Runtime, Session, fail};

/// Their stacks fit in the rings, however late the reader is.
const ROUNDS: u64 = 120;

/// Records all of the program's work, and returns the stacks of its page faults, writes and bytes.
fn record(line: &str) -> [Folded; 3] {
    let session = Session::with("known-writes");
    let mut command = session.tool(&format!("{line} {ROUNDS} 500"));
    let mut target = Running::start(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
    let mut output = target.0.stdout.take().unwrap();
    output.read_exact(&mut [0]).expect(line);
    let events =
        "page-faults,syscalls:sys_enter_write/name=writes/,syscalls:sys_exit_write/name=bytes/";
    let mut recorder =
        session.start_recording(&format!("-e {events} --weight ret -c 1 -p {}", target.pid()));
    target.0.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    output.read_exact(&mut [0]).unwrap();
    recorder.finish(libc::SIGTERM);
    ["page-faults", "writes", "bytes"].map(|stream| session.stream(stream))
}

#[track_caller]
fn assert_writes(writes: &Folded, bytes: &Folded, [small, large]: [&str; 2]) {
    let totals = [writes, bytes].map(|stacks| [small, large].map(|it| stacks.only(it).total()));
    assert_eq!(totals, [[3 * ROUNDS, ROUNDS], [300 * ROUNDS, 4096 * ROUNDS]], "{writes}{bytes}");
}

#[test]
fn the_faults_writes_and_bytes_of_python_functions_are_exact() {
    let [faults, writes, bytes] =
        record(&format!("{} -S writes.py", Runtime::Python.program("debian")));
    let under = |name| {
        format!(r"^python3;_start;[^(]+;<module> \(writes.py\);main \(writes.py\);{name} \(")
    };
    assert_writes(&writes, &bytes, [&under("small_writes"), &under("large_write")]);
    // The interpreter may touch a page of its own.
    let touched = faults.only(&under("touch"));
    assert_eq!(touched.0.first().map(|(_, count)| *count), Some(500), "{faults}");
}

#[test]
fn the_writes_and_bytes_of_java_methods_are_exact() {
    let [_, writes, bytes] = record(&format!("{} Writes", Runtime::Java.program("debian")));
    let under = |name| {
        format!(
            r"^main;(?!\[truncated).*;Writes\.main;Writes\.{name};java\.io\.FileOutputStream\.write;"
        )
    };
    assert_writes(&writes, &bytes, [&under("smallWrites"), &under("largeWrite")]);
}

#[test]
fn a_wrong_event_is_refused_with_the_near_ones() {
    let session = Session::empty();
    for (arguments, words) in [
        ("-e page-fault", "did you mean page-faults"),
        ("-e syscalls:sys_enter_wirte", "did you mean syscalls:sys_enter_write"),
        ("-e syscalls:sys_enter_write --weight size", "it has fd, count"),
        ("-e page-faults --capture perf", "-e page-faults cannot be recorded without BPF"),
        ("-c 10", "name one with -e"),
    ] {
        let message = fail(&mut session.command(&format!("{arguments} -- true")), 1);
        assert!(message.contains(words), "{arguments}: {message}");
    }
    assert!(!session.path("stackpulse.spool").exists());
    let listed = session.run("list sys_enter_wr?te");
    let first: Vec<_> = listed.lines().next().unwrap().split_whitespace().collect();
    assert_eq!(first, ["syscalls:sys_enter_write", "tracepoint", "--weight", "fd,", "count"]);
}
