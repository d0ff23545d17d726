//! The limits on CPU time, memory and open files.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use stackpulse_tests::{Agent, Folded, Running, Session, python, succeed, wait_until};

use crate::{busy, info, number};

fn cpu_ns(pid: u32) -> f64 {
    let text = fs::read_to_string(format!("/proc/{pid}/schedstat")).unwrap();
    text.split(' ').next().unwrap().parse().unwrap()
}

#[test]
fn the_rate_falls_and_rises_and_the_total_stays_right() {
    let (session, target) = busy(500);
    target.signal(libc::SIGSTOP);
    let arguments = format!("{} -p {} -F 2000 --max-overhead 4%", Agent::ARGUMENTS, target.pid());
    let agent = Agent::spawn(&session, &mut session.command(&arguments));
    let is_slow = || {
        // Serving metrics is overhead too.
        std::thread::sleep(Duration::from_millis(300));
        agent.metric("sample_period") > 0.0005
    };
    let before = cpu_ns(target.pid());
    target.signal(libc::SIGCONT);
    wait_until("the rate falls", is_slow);
    let slowed = cpu_ns(target.pid()) - before;
    wait_until("half of the work is done slowly", || cpu_ns(target.pid()) - before > 2.0 * slowed);
    target.signal(libc::SIGSTOP);
    wait_until("the rate is back", || !is_slow());
    agent.stop();

    let (found, used) = (info(&session, "history"), cpu_ns(target.pid()) - before);
    let (weight, samples) = (number(&found, "weight") as f64, number(&found, "samples") as f64);
    assert!((weight / used - 1.0).abs() < 0.2, "{weight} ns were recorded of {used}");
    assert!(samples * 500_000.0 < 0.8 * weight, "{samples} samples weigh {weight}");
}

#[test]
fn endless_new_stacks_reset_the_caches_and_cost_no_sample_or_name() {
    let (session, target) = busy(500);
    let agent = Agent::start(&session, &format!("-p {} -F 499", target.pid()));
    agent.wait_for("cache_resets", 2);
    target.signal(libc::SIGSTOP);
    wait_until("each sample is written", || {
        agent.count("profiled_cpu") > 0
            && agent.metric("profiled_cpu") / agent.metric("sample_period") + 0.5
                > agent.metric("stackpulse_samples_total")
    });
    let taken = agent.count("stackpulse_samples_total");
    agent.stop();

    assert!(Agent::spools(&session).len() >= 3);
    let folded =
        Folded::parse(&session.run("export history --format folded --hide ^(step|left|right)$"));
    assert_eq!(folded.total(), taken);
    folded.at_least(97.0, "^run;_start;.*main");
    folded.at_most(0.0, "run\\+0x");
}

#[test]
fn python_keeps_its_frames_after_the_caches_are_reset() {
    let ((_folder, wanderer), session) = (busy(500), Session::with("python"));
    let python = python::start(&session, "bin/python3 -S work.py sort 600");
    let agent = Agent::start(&session, &format!("-p {},{} -F 499", wanderer.pid(), python.pid()));
    agent.wait_for("cache_resets", 2);
    agent.stop();
    let export = session.run("export history --format folded --process python");
    Folded::parse(&export).at_least(97.0, r";<module> \(work.py\);.*run \(work.py\)");
}

#[test]
fn a_deleted_program_is_closed_soon_after_its_last_process_and_others_are_kept() {
    let (session, sleeper) =
        (Session::with("wander"), Running::start(Command::new("sleep").arg("600")));
    succeed(&mut session.shell("cp run kept && cp run gone"));
    let targets = ["./kept", "./gone"].map(|name| Running::start(&mut session.tool(name)));
    let pids = format!("{},{},{}", sleeper.pid(), targets[0].pid(), targets[1].pid());
    let agent = Agent::start(&session, &format!("-p {pids} -F 99"));
    fs::remove_file(session.path("gone")).unwrap();
    agent.wait_for("stackpulse_samples_total", 100);
    let holds = |name: &str| {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", agent.running.pid())).unwrap();
        let mut paths = descriptors.flatten().flat_map(|it| fs::read_link(it.path()));
        paths.any(|path| path.ends_with(name))
    };
    assert!(holds("gone (deleted)"));

    drop(targets);
    let ended = Instant::now();
    wait_until("the deleted file is closed", || !holds("gone (deleted)"));
    // Other files stay for a minute.
    assert!(ended.elapsed() < Duration::from_secs(30), "it took {:?}", ended.elapsed());
    assert!(holds("kept"));
    agent.stop();
    let export = session.run("export history --format folded --process gone");
    Folded::parse(&export).at_least(90.0, ";main;step");
}
