//! `--mode wall` and `--mode off-cpu`. Folded counts are microseconds.

use std::collections::HashMap;

use stackpulse_tests::{Folded, Session};

/// The worker's stacks, and the time that it measured itself in each of its functions.
fn record_worker(mode: &str, seconds: u32, microseconds: u32) -> (Folded, HashMap<String, f64>) {
    let session = Session::with("waits");
    let printed = session.run(&format!("record -q {mode} -- ./run {seconds} {microseconds}"));
    let entry =
        |line: &str| line.split_once(' ').map(|(name, time)| (name.into(), time.parse().unwrap()));
    assert_eq!(session.info()["lost"], 0);
    (session.folded().only("^worker;"), printed.lines().filter_map(entry).collect())
}

#[test]
fn off_cpu_leaves_out_the_work_and_has_kernel_frames() {
    let (worker, _) = record_worker("--mode off-cpu", 2, 20_000);
    let asleep = worker.only(r"\[sleeping\]");
    asleep.at_most(0.0, r";working\b");
    asleep.only(";reading;").at_least(99.0, r";reading;.*;ksys_read_\[k\];.*pipe_read_\[k\];");
    asleep.only(";locking;").at_least(30.0, r";locking;.*pthread_mutex_lock;.*futex\w*_\[k\];");
    worker.at_least(100.0, r"\[(sleeping|runnable|disk-wait)\]");
    worker.at_most(0.0, r";bpf_\w+_\[k\]");
}

mod statistical {
    use stackpulse_tests::{
        Attempt, Folded, Running, Session, in_guest, likely, repeat_if_unlucky,
    };

    fn check_shares(microseconds: u32) -> Attempt {
        let (worker, mut measured) = super::record_worker("--mode wall", 6, microseconds);
        worker.at_most(0.5, r"\[truncated\]");
        let (total, lifetime) = (worker.total() as f64, measured.remove("lifetime").unwrap());
        likely!((total / lifetime - 1.0).abs() < 0.03, "{total} of {lifetime}:\n{worker}");
        for (name, time) in measured {
            let (found, expected) =
                (worker.percent(&format!(";work;{name}(;|$)")), 100.0 * time / lifetime);
            likely!(
                (found - expected).abs() < 3.0,
                "{name}: {found:.1}%, not {expected:.1}%:\n{worker}"
            );
        }
        Ok(())
    }

    #[test]
    fn wall_shares_and_total_are_right_for_long_waits() {
        repeat_if_unlucky(|| check_shares(20_000));
    }

    #[test]
    fn wall_shares_and_total_are_right_for_50_microsecond_waits() {
        // A guest's CPU is ten times slower, so its waits are as many instructions long.
        repeat_if_unlucky(|| check_shares(if in_guest() { 500 } else { 50 }));
    }

    #[test]
    fn each_of_several_streams_has_its_own_total() {
        repeat_if_unlucky(|| {
            let session = Session::with("waits");
            let printed = session.run("record -q -F 499 --mode cpu,off-cpu,wall -- ./run 3 20000");
            let measured = |name: &str| -> f64 {
                printed
                    .lines()
                    .find_map(|line| line.strip_prefix(name)?.trim().parse().ok())
                    .unwrap()
            };
            let [cpu, off_cpu, wall] = ["cpu", "off-cpu", "wall"].map(|stream| {
                let command = format!("export stackpulse.spool --format folded --stream {stream}");
                Folded::parse(&session.run(&command)).only("^worker;")
            });
            cpu.at_most(0.0, r"\[(sleeping|runnable|disk-wait)\]");
            off_cpu.at_least(100.0, r"\[(sleeping|runnable|disk-wait)\]");
            let (working, lifetime) = (measured("working"), measured("lifetime"));
            let totals = [
                (cpu.only(r";working\b").total() as f64 * 1e6 / 499.0, working),
                (off_cpu.total() as f64, lifetime - working),
                (wall.total() as f64, lifetime),
            ];
            likely!(
                totals.iter().all(|(found, truth)| (found / truth - 1.0).abs() < 0.05),
                "{totals:?}"
            );
            Ok(())
        });
    }

    #[test]
    fn a_long_wait_among_many_short_ones_is_never_missed() {
        // Scans get a fixed share of a CPU, so on a guest's slow one they come more rarely.
        let microseconds = if in_guest() { 1_500_000 } else { 300_000 };
        repeat_if_unlucky(|| {
            let session = Session::with("rare-waits");
            let printed = session.run(&format!("record -q --mode off-cpu -- ./run {microseconds}"));
            let (measured, folded) = (printed.trim().parse::<f64>().unwrap(), session.folded());
            let found = folded.only(";main;rarely;").total() as f64;
            likely!((found / measured - 1.0).abs() < 0.03, "{found} of {measured}:\n{folded}");
            Ok(())
        });
    }

    #[test]
    fn a_wait_that_scans_miss_goes_to_no_other() {
        // Too short for the scans, and too long for the chance that its place gives it.
        let microseconds = if in_guest() { 150_000 } else { 15_000 };
        repeat_if_unlucky(|| {
            let session = Session::with("rare-waits");
            let printed =
                session.run(&format!("record -q -F 1 --mode off-cpu -- ./run {microseconds}"));
            let (measured, folded) = (printed.trim().parse::<f64>().unwrap(), session.folded());
            let found =
                folded.only(r";(main;rarely;.*|\[unattributed\];)\[sleeping\]").total() as f64;
            likely!((found / measured - 1.0).abs() < 0.1, "{found} of {measured}:\n{folded}");
            Ok(())
        });
    }

    #[test]
    fn wall_shows_threads_that_were_stuck_all_along() {
        let session = Session::with("deadlock");
        let mut target = Running::start(&mut session.tool("./run"));
        session.wait_for_file("stuck", &mut target);
        target.wait_until_blocked();
        let switches = || {
            let status = std::fs::read_to_string(format!("/proc/{}/status", target.pid())).unwrap();
            status.split_once("voluntary_ctxt").unwrap().1.to_owned()
        };
        repeat_if_unlucky(|| {
            let before = switches();
            let folded =
                session.record(&format!("--mode wall --no-children -d 3s --pid {}", target.pid()));
            assert_eq!(switches(), before, "the target was woken");
            let patterns = [
                r"^credit;([^;\[]+;){2}credit;take;.*pthread_mutex_lock;.*futex.*\[sleeping\]",
                r"^debit;([^;\[]+;){2}debit;take;.*pthread_mutex_lock;.*futex.*\[sleeping\]",
                r"^run;_start;.*;main;\w*vfork;.*\[disk-wait\]",
            ];
            patterns.iter().for_each(|pattern| folded.at_least(30.0, pattern));

            let elapsed = session.info()["duration_ns"].as_f64().unwrap() / 1e3;
            for pattern in patterns {
                let share = folded.only(pattern).total() as f64 / elapsed;
                likely!(
                    (share - 1.0).abs() < 0.03,
                    "{share} of the time is /{pattern}/:\n{folded}"
                );
            }
            Ok(())
        });
    }

    #[test]
    fn wall_tells_the_wait_for_a_cpu_apart() {
        repeat_if_unlucky(|| {
            let session = Session::with("pie");
            let three = "./run 0.6 & ./run 0.6 & ./run 0.6; wait";
            stackpulse_tests::succeed(
                session.recorder("--mode wall -- taskset 1 sh -c").arg(three),
            );
            let spinning = session.folded().only(";middle;leaf");
            spinning.at_most(0.5, r"\[sleeping\]");
            spinning.likely_at_least(60.0, r"\[runnable\]")
        });
    }
}
