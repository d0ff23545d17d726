//! `record -- COMMAND`.

use stackpulse_tests::{Running, Session, fail, succeed, wait_until};

#[test]
fn the_command_keeps_its_input_output_and_status() {
    let session = Session::empty();
    let script = "echo ping | $SP --no-kernel -- sh -c 'cat; exit 7' || echo $?";
    assert_eq!(succeed(&mut session.shell(script)), "ping\n7\n");
    fail(&mut session.shell("exec $SP --no-kernel -- sh -c 'kill -USR1 $$'"), 128 + libc::SIGUSR1);
}

#[test]
fn under_sudo_the_command_and_the_spool_are_the_users() {
    let session = Session::empty();
    let script = "export SUDO_UID=1234 SUDO_GID=2345
        $SP --no-kernel -- sh -c 'id -u; id -g'
        stat -c '%u %g %a' stackpulse.spool
        $SP --no-kernel --as-root -- id -u";
    assert_eq!(succeed(&mut session.shell(script)), "1234\n2345\n1234 2345 600\n0\n");
}

#[test]
fn the_command_is_recorded_from_its_first_instruction() {
    // Most of its life is in the dynamic loader.
    let session = Session::with("pie");
    let script = "i=0; while [ $i -lt 150 ]; do ./run 0; i=$((i + 1)); done";
    std::fs::write(session.path("loop"), script).unwrap();
    let folded = session.record("--no-kernel -- sh loop");
    assert!(folded.only("^run;.*(_dl_start|ld-linux)").total() > 0, "{folded}");
    folded.at_most(0.0, "stackpulse");
}

#[test]
fn the_duration_ends_the_command() {
    let session = Session::with("pie");
    let script = "$SP -q --no-kernel -d 1s -- sh -c 'echo $$; exec ./run 600'";
    let pid = succeed(&mut session.shell(script));
    assert!(!std::fs::exists(format!("/proc/{}", pid.trim())).unwrap());
    assert_eq!(session.info()["finished"], true);
}

#[test]
fn an_earlier_spool_is_kept() {
    let session = Session::empty();
    std::fs::write(session.path("stackpulse.spool"), "precious").unwrap();
    let message = fail(&mut session.command("-- ./missing"), 1);
    assert!(message.contains("cannot run ./missing: No such file"), "{message}");
    assert_eq!(std::fs::read(session.path("stackpulse.spool")).unwrap(), b"precious");

    session.run("--no-kernel -- true");
    assert_eq!(std::fs::read(session.path("stackpulse.spool.old")).unwrap(), b"precious");
    assert_eq!(session.info()["finished"], true);
}

#[test]
fn the_summary_says_what_was_found_and_what_to_type() {
    let session = Session::with("pie");
    let summary = succeed(&mut session.shell("$SP --no-kernel -- ./run 1 2>&1"));
    for part in ["samples", "complete", "lost", "leaf", "stackpulse-user report stackpulse.spool"] {
        assert!(summary.contains(part), "no {part:?} in:\n{summary}");
    }
}

#[test]
fn verbose_shows_the_messages_of_bpf() {
    let session = Session::empty();
    let script = "exec $SP -v --no-kernel -- sh -c 'while sleep 0.1; do :; done' 2>log";
    let mut recorder = Running::start(&mut session.shell(script));
    let log = || std::fs::read_to_string(session.path("log")).unwrap_or_default();
    wait_until("BPF tells of a fork", || {
        !recorder.is_alive() || log().contains("following process")
    });
    assert!(recorder.is_alive(), "{}", log());
    recorder.signal(libc::SIGTERM);
    recorder.wait();
}
