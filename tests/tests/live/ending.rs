//! How a launched command ends.

use std::fs;

use stackpulse_tests::{Agent, Running, Session, fail, succeed, wait_until};

fn wait_for_message(session: &Session, part: &str) {
    wait_until(part, || fs::read_to_string(session.path("log")).is_ok_and(|it| it.contains(part)));
}

#[test]
fn only_a_second_signal_kills_it() {
    let session = Session::empty();
    let script =
        "exec $SP --no-kernel -- sh -c 'trap \"\" TERM; touch ready; exec sleep 600' 2>log";
    let mut recorder = Running::start(&mut session.shell(script));
    session.wait_for_file("ready", &mut recorder);
    recorder.signal(libc::SIGTERM);
    wait_for_message(&session, "Ctrl-C kills it");
    assert_eq!(session.info()["finished"], true);
    recorder.signal(libc::SIGTERM);
    assert_eq!(recorder.wait().code(), Some(128 + libc::SIGKILL));
}

#[test]
fn a_full_disk_ends_the_recording_and_not_the_command() {
    let session = Session::with("pie");
    let command = "./run 600 & until [ -e enough ]; do sleep 0.1; done; kill $!; touch whole";
    let script = format!("ulimit -f 4; exec $SP -F 499 --no-kernel -- sh -c '{command}' 2>log");
    let mut recorder = Running::start(&mut session.shell(&script));
    for part in ["cannot write stackpulse.spool", "free some space", "goes on unrecorded"] {
        wait_for_message(&session, part);
    }
    fs::write(session.path("enough"), "").unwrap();
    assert_eq!(recorder.wait().code(), Some(1));
    assert!(session.path("whole").exists());
    assert!(session.info()["samples"].as_u64() > Some(0));
}

/// A shell command that writes its id to `pid`, and becomes `program`.
fn server(program: &str) -> String {
    format!(r#"sh -c "echo \$\$ >new; mv new pid; exec {program}""#)
}

fn server_runs(session: &Session) -> bool {
    let pid = fs::read_to_string(session.path("pid")).unwrap();
    fs::read_to_string(format!("/proc/{}/stat", pid.trim())).is_ok_and(|it| !it.contains(") Z "))
}

/// Returns once the server runs. Whatever is left ends with the result, whose group it is in.
fn launch(session: &Session, options: &str, command: &str) -> Running {
    let script = format!("exec $SP --no-kernel {options} -- sh -c '{command}' 2>log");
    let recorder = Running::start(&mut session.shell(&script));
    wait_until("the server runs", || session.path("pid").exists());
    recorder
}

#[test]
fn its_descendants_end_with_it() {
    let server = server("sleep 600");
    let waits = format!("{server}; touch next");
    // The server is an orphan, and ignores SIGINT.
    let detaches = format!("({server} &); sleep 600");
    for (options, command, signal) in [
        ("", &waits, libc::SIGTERM),
        ("--no-children", &waits, libc::SIGTERM),
        ("", &detaches, libc::SIGINT),
    ] {
        let session = Session::empty();
        let mut recorder = launch(&session, options, command);
        recorder.signal(signal);
        assert_eq!(recorder.wait().code(), Some(128 + signal));
        assert!(!server_runs(&session) && !session.path("next").exists(), "{options} {command}");
    }
}

#[test]
fn the_duration_waits_for_a_descendant_and_spares_its_cleanup() {
    let session = Session::empty();
    let script = "trap 'sleep 0.3 && touch saved; exit' TERM; touch pid; sleep 600 & wait";
    fs::write(session.path("server"), script).unwrap();
    assert!(launch(&session, "-d 2s", "sh server; true").wait().success());
    assert!(session.path("saved").exists());
}

#[test]
fn a_daemon_is_recorded_and_left_running() {
    let session = Session::with("pie");
    let mut recorder = launch(&session, "-d 10m", &format!("{} &", server("./run 600")));
    wait_for_message(&session, "descendants are recorded");
    session.wait_for_samples(20, "leaf");
    recorder.finish(libc::SIGTERM);
    wait_for_message(&session, "has left process");
    assert!(server_runs(&session));
}

#[test]
fn a_daemon_holds_up_no_job_no_failure_and_no_recording_without_a_duration() {
    for (options, job, code) in
        [("-d 10m", "./run 0.8", 0), ("-d 10m", "exit 3", 3), ("", "true", 0)]
    {
        let session = Session::with("pie");
        let mut recorder = launch(&session, options, &format!("{} & {job}", server("sleep 600")));
        assert_eq!(recorder.wait().code(), Some(code));
        wait_for_message(&session, "has left");
        assert!(server_runs(&session), "{options} {job}");
    }
}

#[test]
fn the_agent_goes_on_until_a_daemon_exits() {
    let session = Session::empty();
    succeed(&mut session.shell("mkfifo go; echo 'cat go &' >start"));
    let mut agent = Agent::start(&session, "--no-kernel -- sh start");
    wait_until("the command exits", || agent.log().contains("descendants are recorded"));
    agent.rotate(&session);
    fs::write(session.path("go"), "").unwrap();
    assert!(agent.running.wait().success(), "{}", agent.log());
}

#[test]
fn stopped_commands_are_compared_per_second_unless_one_has_finished() {
    let session = Session::with("pie");
    for (name, arguments) in
        [("a", "-d 1s -- ./run 600"), ("b", "-d 2s -- ./run 600"), ("c", "-d 10m -- ./run 0.2")]
    {
        succeed(&mut session.recorder(&format!("--no-kernel -o {name}.spool {arguments}")));
    }
    assert!(session.run("diff a.spool b.spool").contains("Total CPU time per second:"));
    assert!(session.run("diff c.spool b.spool").contains("Total CPU time:"));
}

mod full {
    use super::*;

    #[test]
    fn it_may_take_its_time_to_stop() {
        let command = "trap \"sleep 13; exit 5\" TERM; while :; do sleep 0.1; done";
        let script = format!("exec $SP --no-kernel -d 2s -- sh -c '{command}'");
        fail(&mut Session::empty().shell(&script), 5);
    }
}
