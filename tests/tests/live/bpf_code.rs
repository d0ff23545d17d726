//! A recording holds the BPF code of only those runtimes that its targets use. The kernel is asked:
//! it keeps the source lines of the instructions that the verifier has not removed.

use std::io::Write;
use std::process::Stdio;

use stackpulse_tests::{Running, Session, bpf, python, wait_until};

const SAMPLERS: [&str; 3] = ["sample_event", "sample_wait", "scan_thread"];

/// The programs of a recorder that have code of `runtime`.
fn programs_with(recorder: &Running, runtime: &str) -> Vec<String> {
    let folder = format!("src/runtime/{runtime}/");
    let mut programs = bpf::programs_of(recorder.pid());
    // One line alone proves nothing: the instruction after removed code can inherit that code's
    // last line. See `bpf_adj_linfo_after_remove` in the kernel.
    let is_of_runtime = |pair: &[String]| pair.iter().all(|file| file.contains(&folder));
    programs.retain(|program| program.files.windows(2).any(is_of_runtime));
    let mut names: Vec<_> = programs.into_iter().map(|program| program.name).collect();
    names.sort();
    names
}

#[track_caller]
fn check(recorder: &Running, expected: &[&str]) {
    let programs = bpf::programs_of(recorder.pid());
    assert!(SAMPLERS.iter().all(|name| programs.iter().any(|program| program.name == *name)));
    for runtime in ["go", "php", "python"] {
        let samplers = if expected.contains(&runtime) { &SAMPLERS[..] } else { &[] };
        assert_eq!(programs_with(recorder, runtime), samplers, "those with code for {runtime}");
    }
    let maps = bpf::maps_of(recorder.pid());
    assert_eq!(maps.contains("PYTHON_MEMO"), expected.contains(&"python"), "{maps:?}");
}

#[test]
fn a_native_recording_has_no_runtimes_code_until_a_target_brings_one() {
    let session = Session::with("python");
    let script = "read -r line; exec bin/python3 -S work.py sort 600";
    let mut target =
        Running::start(session.shell(script).stdin(Stdio::piped()).stdout(Stdio::null()));
    let recorder = session.start_recording(&format!("--mode wall --pid {}", target.pid()));
    check(&recorder, &[]);

    writeln!(target.0.stdin.as_mut().unwrap()).unwrap();
    wait_until("Python's code is loaded", || programs_with(&recorder, "python") == SAMPLERS);
    check(&recorder, &["python"]);
    session.wait_for_samples(30, r";spin \(work.py\)");
}

#[test]
fn an_attached_python_has_its_code_from_the_start_and_not_gos() {
    let session = Session::with("python");
    let target = python::start(&session, "bin/python3 -S work.py sort 600");
    check(&session.start_recording(&format!("--mode wall --pid {}", target.pid())), &["python"]);
}

#[test]
fn a_launched_go_program_has_its_code_from_the_start_and_not_pythons() {
    let session = Session::with("go-stripped");
    check(&session.start_recording("--mode wall -- ./run 600"), &["go"]);
}
