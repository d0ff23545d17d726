//! The limits on CPU time, memory and open files.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use stackpulse_tests::{Agent, Folded, Running, Session, python, succeed, wait_until};

use crate::busy;

#[test]
fn endless_new_stacks_reset_the_caches_and_cost_no_sample_or_name() {
    let (session, target) = busy(500);
    let agent = Agent::start(&session, &format!("-p {} -F 499", target.pid()));
    agent.wait_for("cache_resets", 2);
    agent.settle(&session, &target);
    wait_until("the time of each sample is counted", || {
        agent.metric("profiled_cpu") / agent.metric("sample_period") + 0.5
            > agent.metric("stackpulse_samples_total")
    });
    let taken = agent.count("stackpulse_samples_total");
    agent.stop();

    assert!(
        Agent::spools(&session).len() >= 5,
        "each reset begins a spool, as did the two rotations"
    );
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
    targets.iter().for_each(|target| target.let_work(0.5));
    let holds = |name: &str| {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", agent.running.pid())).unwrap();
        let mut paths = descriptors.flatten().flat_map(|it| fs::read_link(it.path()));
        paths.any(|path| path.ends_with(name))
    };
    wait_until("both files are open", || holds("gone (deleted)") && holds("kept"));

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

mod statistical {
    use std::time::Duration;

    use stackpulse_tests::{Agent, Attempt, cpu_of, likely, repeat_if_unlucky, wait_until};

    use crate::{busy, info, number};

    #[test]
    fn the_rate_falls_and_rises_and_the_total_stays_right() {
        repeat_if_unlucky(vary_the_rate);
    }

    fn vary_the_rate() -> Attempt {
        let (session, target) = busy(500);
        target.suspend();
        let arguments =
            format!("{} -p {} -F 2000 --max-overhead 4%", Agent::ARGUMENTS, target.pid());
        let agent = Agent::spawn(&session, &mut session.command(&arguments));
        let is_slow = || {
            // Serving metrics is overhead too, so we ask less often.
            std::thread::sleep(Duration::from_millis(300));
            agent.metric("sample_period") > 0.0005
        };
        let before = cpu_of(target.pid());
        target.signal(libc::SIGCONT);
        wait_until("the rate falls", is_slow);
        target.let_work(cpu_of(target.pid()) - before);
        target.suspend();
        wait_until("the rate is back", || !is_slow());
        agent.stop();

        let (found, used) = (info(&session, "history"), 1e9 * (cpu_of(target.pid()) - before));
        let (weight, samples) = (number(&found, "weight") as f64, number(&found, "samples") as f64);
        likely!((weight / used - 1.0).abs() < 0.2, "{weight} ns were recorded of {used}");
        likely!(samples * 500_000.0 < 0.8 * weight, "{samples} samples weigh {weight}");
        Ok(())
    }
}
