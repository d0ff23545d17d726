//! What cannot be recorded gets one message, and leaves nothing behind.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use stackpulse_tests::{Session, fail, succeed};

#[track_caller]
fn refuse(command: &mut Command, parts: &[&str]) {
    let message = fail(command, 1);
    assert_eq!(message.lines().count(), 1, "{message}");
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

#[test]
fn a_missing_process_a_wild_rate_and_a_bad_path() {
    let session = Session::empty();
    for (arguments, parts) in [
        ("--pid 4194304", ["there is no process 4194304", "ps -e"]),
        ("-F 1000000 -- touch ran", ["not 1000000", "lower -F"]),
        ("-o missing/out -- touch ran", ["cannot write missing/out", "-o"]),
        ("-o /dev/full -- touch ran", ["No space left", "free some space"]),
    ] {
        refuse(&mut session.command(arguments), &parts);
        assert_eq!(fs::read_dir(session.path("")).unwrap().count(), 0, "{arguments}");
    }
}

#[test]
fn without_privileges_the_capabilities_are_named() {
    let session = Session::empty();
    succeed(&mut session.shell("cp $SP .; chmod 777 ."));
    refuse(
        session.tool("./stackpulse-user --capture bpf -- true").uid(1234),
        &["CAP_BPF and CAP_PERFMON", "sudo"],
    );
}

#[test]
fn a_lack_of_descriptors_is_named_wherever_it_strikes() {
    let session = Session::empty();
    for limit in [5, 8, 11, 12, 13, 14, 18, 24] {
        let script = format!("ulimit -n {limit}; exec $SP -d 0.1s --pid $$");
        refuse(&mut session.shell(&script), &["Too many open files", "ulimit -n"]);
    }
}

#[test]
fn a_lack_of_memory_is_named() {
    // The stack of the namer's thread alone is as large as this.
    let script = "ulimit -d 16000; exec $SP -d 0.1s --pid $$";
    let message = fail(&mut Session::empty().shell(script), 1);
    assert!(message.contains("ulimit -v") && !message.contains("with -o"), "{message}");
}

#[test]
fn a_usage_error_exits_with_2() {
    let session = Session::empty();
    for arguments in ["record", "--pid 1 --all", "-F 0 -- true", "-d soon -- true"] {
        assert!(fail(&mut session.command(arguments), 2).contains("--help"), "{arguments}");
    }
}
