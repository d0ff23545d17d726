//! `--mode resident` on redis and on Python.

use std::fs;

use stackpulse_tests::{Folded, MB, Redis, Session, succeed, wait_until};

fn resident_bytes(pid: u32) -> u64 {
    let sizes = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).unwrap();
    let rss = sizes.lines().find_map(|line| line.strip_prefix("Rss:")?.strip_suffix("kB"));
    1024 * rss.unwrap().trim().parse::<u64>().unwrap()
}

#[test]
fn the_total_follows_redis_as_it_is_filled_and_emptied() {
    let (redis, session) = (Redis::start(), Session::empty());
    let before = resident_bytes(redis.pid());
    let mut recorder = session.start_recording(&format!("--mode resident --pid {}", redis.pid()));
    succeed(&mut redis.benchmark("-t set -n 100000 -r 100000000 -d 1000 -P 50"));
    let growth = resident_bytes(redis.pid()) - before;
    assert!(growth > 100 * MB);
    wait_until("the growth is written", || session.folded().has_about(growth, "."));

    for command in ["flushall", "memory purge"] {
        redis.ask(command);
    }
    wait_until("the total falls", || session.folded().total() < growth / 4);
    recorder.finish(libc::SIGTERM);
    let peak = Folded::parse(&session.run("export --format folded --at peak"));
    assert!(peak.has_about(growth, "."), "{} of {growth}", peak.total());
    peak.at_least(90.0, ";main;aeMain;");
}

mod statistical {
    use std::time::Duration;

    use stackpulse_tests::{Obedient, likely, repeat_if_unlucky};

    use super::*;

    #[test]
    fn a_leak_of_small_python_objects_comes_first() {
        repeat_if_unlucky(|| {
            let session = Session::with("python-leak");
            let mut target = Obedient::start(&mut session.tool("/usr/bin/python3 leak.py"));
            let pid = target.running.pid();
            let mut recorder = session.start_recording(&format!("--mode resident --pid {pid}"));
            for _ in 0..40 {
                target.tell("serve");
                // Requests come at a pace.
                std::thread::sleep(Duration::from_millis(25));
            }
            recorder.finish(libc::SIGTERM);
            let report = session.run("report --leaks -n 1");
            likely!(
                report.contains(" remember ") && report.contains("MB/s"),
                "{}",
                session.run("report --leaks")
            );
            Ok(())
        });
    }
}
