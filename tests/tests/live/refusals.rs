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
        session.tool("./stackpulse-user -- true").uid(1234),
        &["CAP_BPF and CAP_PERFMON", "sudo"],
    );
}

#[test]
fn a_disk_that_fills_up_ends_the_command_and_keeps_what_was_written() {
    let session = Session::with("pie");
    let script = "ulimit -f 4; exec $SP -F 499 --no-kernel -- sh -c 'echo $$ >pid; exec ./run 600'";
    refuse(&mut session.shell(script), &["cannot write stackpulse.spool", "free some space"]);
    let pid = fs::read_to_string(session.path("pid")).unwrap();
    assert!(!fs::exists(format!("/proc/{}", pid.trim())).unwrap());
    assert!(session.info()["samples"].as_u64() > Some(0));
}

#[test]
fn a_usage_error_exits_with_2() {
    let session = Session::empty();
    for arguments in ["record", "--pid 1 --all", "-F 0 -- true", "-d soon -- true"] {
        assert!(fail(&mut session.command(arguments), 2).contains("--help"), "{arguments}");
    }
}
