//! Recordings through perf events alone. Root makes them, whatever this host lets other users do.

use std::fs;
use std::process::Command;

use stackpulse_tests::{Agent, Running, Session, cpu_of, fail, fixture, program};

/// The program under a seccomp filter, which refuses `bpf` or `both` ways.
fn confined(session: &Session, refused: &str, arguments: &str) -> Command {
    let forbid = fixture::built("forbid").join("run");
    session.tool(&format!("{} {refused} {} {arguments}", forbid.display(), program().display()))
}

#[track_caller]
fn assert_one_line(message: &str, parts: &[&str]) {
    assert_eq!(message.lines().count(), 1, "{message}");
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

#[test]
fn where_bpf_is_refused_one_line_and_info_say_what_is_lost() {
    let session = Session::with("pie");
    let message = fail(&mut confined(&session, "bpf", "-q -F 499 -- ./run 0.3"), 0);
    let first = message.lines().next().unwrap();
    assert_one_line(first, &["without BPF", "64 KiB", "Python", "every mode but cpu", "container"]);
    assert_eq!(message.matches("without BPF").count(), 1, "{message}");
    session.folded().at_least(80.0, "^run;_start;.*;main;outer;middle;leaf");
    let info = session.info();
    assert_eq!(info["labels"]["capture"], "perf");
    assert!(first.ends_with(info["notes"][0].as_str().unwrap()), "{info}");

    assert_eq!(fail(&mut session.recorder("--no-kernel -o bpf.spool -- ./run 0.1"), 0), "");
    let warning = fail(&mut session.command("diff bpf.spool stackpulse.spool"), 0);
    assert!(
        warning.contains("stackpulse.spool was recorded without BPF and bpf.spool"),
        "{warning}"
    );
}

#[test]
fn what_cannot_be_given_is_refused() {
    let session = Session::empty();
    for (refused, arguments, parts) in [
        ("bpf", "--mode cpu,wall -- touch ran", ["--mode wall", "without BPF", "container"]),
        ("bpf", "--capture bpf -- touch ran", ["error", "not permitted", "container"]),
        (
            "bpf",
            "--capture perf --mode off-cpu -- touch ran",
            ["off-cpu", "leave out", "--capture"],
        ),
        ("bpf", "--capture perf -F 1000000 -- touch ran", ["error", "not 1000000", "lower -F"]),
        ("both", "-- touch ran", ["seccomp", "--cap-add PERFMON", "Nor can BPF"]),
    ] {
        assert_one_line(&fail(&mut confined(&session, refused, arguments), 1), &parts);
        assert_eq!(fs::read_dir(session.path("")).unwrap().count(), 0, "{arguments}");
    }
}

#[test]
fn an_interpreters_stacks_never_look_whole() {
    let session = Session::with("python");
    let folded = session.record("--capture perf -- bin/python3 -S work.py sort 0.4");
    folded.only("_PyEval_EvalFrameDefault").at_least(100.0, r"^[^;]+;\[truncated\];");
    let info = session.info();
    assert!(info["truncated"]["needs-bpf"].as_u64() > Some(0), "{info}");
    assert!(info["notes"].to_string().contains("Python's frames"), "{info}");
}

#[test]
fn children_are_followed_or_left_out() {
    let session = Session::with("pie");
    fs::write(session.path("start"), "read go <go; cp run child; ./child 0.2; exec ./run 0.2")
        .unwrap();
    assert!(session.tool("mkfifo go").status().unwrap().success());
    for (option, has_child) in [("", true), ("--no-children", false)] {
        let shell = Running::start(&mut session.tool("sh start"));
        let mut recorder =
            session.start_recording(&format!("--capture perf {option} -p {}", shell.pid()));
        fs::write(session.path("go"), "\n").unwrap();
        assert!(recorder.wait().success());
        let folded = session.folded();
        assert!(folded.only("^run;_start;.*;leaf").total() > 0, "{folded}");
        assert_eq!(folded.only("^child;_start;.*;leaf").total() > 0, has_child, "{folded}");
        assert_eq!(folded.only("^child;").total() > 0, has_child, "{folded}");
    }
}

#[test]
fn an_orphan_is_recorded_and_ends_with_the_command() {
    let session = Session::with("pie");
    fs::write(session.path("start"), "(./run 600 & echo $! >new; mv new pid); sleep 600").unwrap();
    let mut recorder = session.start_recording("--capture perf -- sh start");
    session.wait_for_file("pid", &mut recorder);
    session.wait_for_samples(1, "leaf");
    recorder.signal(libc::SIGTERM);
    assert_eq!(recorder.wait().code(), Some(128 + libc::SIGTERM));
    let pid = fs::read_to_string(session.path("pid")).unwrap();
    let stat = fs::read_to_string(format!("/proc/{}/stat", pid.trim()));
    assert!(!stat.is_ok_and(|it| !it.contains(") Z ")));
}

#[test]
fn the_agent_says_so_in_each_spool() {
    let session = Session::with("pie");
    let mut agent = Agent::start(&session, "--capture perf -F 499 -- ./run 600");
    agent.wait_for("samples_total", 1);
    agent.rotate(&session);
    agent.running.signal(libc::SIGTERM);
    agent.running.wait();
    let spools = Agent::spools(&session);
    assert!(spools.len() > 1);
    for spool in spools {
        let info = session.run(&format!("info {}", spool.display()));
        assert!(info.contains("without BPF") && info.contains("capture  perf"), "{info}");
    }
}

mod statistical {
    use stackpulse_tests::{likely, repeat_if_unlucky};

    use super::*;

    /// The reader is stopped until the target has done its work, so the ring's last record is early.
    #[test]
    fn kept_and_lost_samples_add_up_to_the_cpu_time() {
        repeat_if_unlucky(|| {
            let session = Session::with("pie");
            let target = session.start_target();
            target.let_work(0.05);
            target.suspend();
            let before = cpu_of(target.pid());
            let mut recorder =
                session.start_recording(&format!("--capture perf -F 2000 -p {}", target.pid()));
            target.signal(libc::SIGCONT);
            for is_last in [false, true] {
                target.let_work(0.05);
                recorder.suspend();
                target.let_work(0.4);
                if is_last {
                    target.suspend();
                }
                recorder.signal(libc::SIGCONT);
            }
            recorder.finish(libc::SIGTERM);
            let (info, due) = (session.info(), (cpu_of(target.pid()) - before) * 2000.0);
            let [kept, lost] = ["samples", "lost"].map(|key| info[key].as_f64().unwrap());
            assert!(lost > 0.0 && info["losses"]["ring-full"] == info["lost"], "{info}");
            likely!(((kept + lost) / due - 1.0).abs() < 0.1, "{kept} + {lost} of {due}");
            Ok(())
        });
    }

    #[test]
    fn a_loop_in_step_with_the_rate_gets_its_true_shares() {
        repeat_if_unlucky(|| {
            let folded = Session::with("in-step").record("--capture perf -F 200 -- ./run 1.5 200");
            let parts = folded.only(r"_part\b");
            let error = 100.0 * (0.2 * 0.8 / parts.total() as f64).sqrt();
            let share = parts.percent("short_part");
            likely!((share - 20.0).abs() < 3.0 * error, "{share}%:\n{folded}");
            Ok(())
        });
    }
}
