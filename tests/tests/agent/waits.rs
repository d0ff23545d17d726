//! Waits in the history and in pushes, and what they cost.

use stackpulse_tests::{Agent, Folded, Running, Session, wait_until};

use crate::backend::Backend;
use crate::{drain, idle_agent, info, number};

#[test]
fn waits_for_a_lock_are_in_the_history_and_are_pushed() {
    let session = Session::with("deadlock");
    let target = Running::start(&mut session.tool("./run"));
    let backend = Backend::start(&session, "otlp", &[]);
    let url = format!("--otlp {}", backend.url);
    let agent = Agent::start(&session, &format!("-p {} --mode cpu,off-cpu {url}", target.pid()));
    let locks = || {
        let export = session.run("export history --stream off-cpu --format folded");
        Folded::parse(&export).only(r"pthread_mutex_lock.*;\[sleeping\]$").total()
    };
    wait_until("a second of waits is written", || locks() > 1_000_000);
    agent.stop();
    let (_sleeper, agent) = idle_agent(&session, &url);
    drain(&agent);
    agent.stop();

    let pushed = backend.stacks().only(r"\[(sleeping|disk-wait|runnable)\]$");
    assert_eq!(pushed.total(), number(&info(&session, "history --stream off-cpu"), "weight"));
    assert!(pushed.only("pthread_mutex_lock").total() > 1_000_000_000);
}

mod statistical {
    use std::time::{Duration, Instant};

    use stackpulse_tests::{Attempt, likely, repeat_if_unlucky};

    use super::*;

    #[test]
    fn waits_come_within_the_limit_and_keep_their_total_and_their_stack() {
        repeat_if_unlucky(limit_waits);
    }

    fn limit_waits() -> Attempt {
        let session = Session::with("many-sleepers");
        let target = Running::start(&mut session.tool("./run 10 1000000 2000"));
        let threads = format!("/proc/{}/task", target.pid());
        wait_until("all have started", || std::fs::read_dir(&threads).unwrap().count() == 11);
        let arguments = format!(
            "{} -p {} --mode off-cpu -F 999 --max-overhead 0.3%",
            Agent::ARGUMENTS,
            target.pid()
        );
        let agent = Agent::spawn(&session, &mut session.command(&arguments));
        let overhead = || {
            let (before, start) = (agent.metric("sampling_cpu"), Instant::now());
            std::thread::sleep(Duration::from_secs(2));
            (agent.metric("sampling_cpu") - before) / start.elapsed().as_secs_f64()
        };
        let at_first = overhead();
        likely!(at_first > 0.006, "at the full rate they cost only {at_first}");
        wait_until("they fit", || overhead() < 0.003);
        assert!(agent.metric("wait_rate") < 1.0, "{}", agent.log());
        agent.stop();

        let found = info(&session, "history");
        let threads = number(&found, "weight") as f64 / number(&found, "duration_ns") as f64;
        likely!((10.5..11.01).contains(&threads), "{threads} of 11 threads have waited");
        let folded = Folded::parse(&session.run("export history --format folded"));
        folded.likely_at_least(80.0, "usleep")
    }
}
