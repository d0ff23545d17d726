//! `--mode wall` and `--mode off-cpu`. Folded counts are microseconds.

use std::collections::HashMap;
use std::sync::Mutex;

use stackpulse_tests::{Folded, Running, Session, in_guest, wait_until};

/// Waits for a CPU are few and long, so a test that competes for one would add much noise.
static ALONE: Mutex<()> = Mutex::new(());

/// The worker's stacks, and the time that it measured itself in each of its functions.
fn record_worker(options: &str, microseconds: u32) -> (Folded, HashMap<String, f64>) {
    let (_alone, session) = (ALONE.lock(), Session::with("waits"));
    let printed = session.run(&format!("record -q {options} -- ./run 6 {microseconds}"));
    let entry =
        |line: &str| line.split_once(' ').map(|(name, time)| (name.into(), time.parse().unwrap()));
    assert_eq!(session.info()["lost"], 0);
    (session.folded().only("^worker;"), printed.lines().filter_map(entry).collect())
}

fn assert_shares(microseconds: u32) {
    let (worker, mut measured) = record_worker("--mode wall", microseconds);
    let lifetime = measured.remove("lifetime").unwrap();
    let total = worker.total() as f64;
    assert!((total / lifetime - 1.0).abs() < 0.03, "{total} of {lifetime}:\n{worker}");
    for (name, time) in measured {
        let (found, expected) =
            (worker.percent(&format!(";work;{name}(;|$)")), 100.0 * time / lifetime);
        assert!(
            (found - expected).abs() < if in_guest() { 8.0 } else { 3.0 },
            "{name}: {found:.1}%, not {expected:.1}%:\n{worker}"
        );
    }
    worker.at_most(0.5, r"\[truncated\]");
}

#[test]
fn wall_shares_and_total_are_right_for_long_waits() {
    assert_shares(20_000);
}

#[test]
fn wall_shares_and_total_are_right_for_50_microsecond_waits() {
    // An emulator needs longer than that to switch.
    assert_shares(if in_guest() { 2000 } else { 50 });
}

#[test]
fn a_long_wait_among_many_short_ones_is_never_missed() {
    let (_alone, session) = (ALONE.lock(), Session::with("rare-waits"));
    // An emulator's visits are so slow that they come only once a second.
    let microseconds = if in_guest() { 1_500_000 } else { 300_000 };
    let printed = session.run(&format!("record -q --mode off-cpu -- ./run {microseconds}"));
    let (measured, folded) = (printed.trim().parse::<f64>().unwrap(), session.folded());
    let found = folded.only(";main;rarely;").total() as f64;
    assert!((found / measured - 1.0).abs() < 0.03, "{found} of {measured}:\n{folded}");
}

#[test]
fn off_cpu_leaves_out_the_work_and_has_kernel_frames() {
    let (worker, _) = record_worker("--mode off-cpu", 20_000);
    let asleep = worker.only(r"\[sleeping\]");
    asleep.at_most(0.0, ";working");
    asleep.only(";reading;").at_least(99.0, r";reading;.*;ksys_read_\[k\];.*pipe_read_\[k\];");
    asleep.only(";locking;").at_least(30.0, r";locking;.*pthread_mutex_lock;.*futex\w*_\[k\];");
    worker.at_least(100.0, r"\[(sleeping|runnable|disk-wait)\]");
    worker.at_most(0.0, r";bpf_\w+_\[k\]");
}

#[test]
fn wall_shows_threads_that_were_stuck_all_along() {
    let session = Session::with("deadlock");
    let target = Running::start(&mut session.tool("./run"));
    wait_until("it is stuck", || session.path("stuck").exists());
    let switches = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", target.pid())).unwrap();
        status.split_once("voluntary_ctxt").unwrap().1.to_owned()
    };
    let before = switches();
    let folded = session.record(&format!("--mode wall --no-children -d 3s --pid {}", target.pid()));
    assert_eq!(switches(), before, "the target was woken");

    let elapsed = session.info()["duration_ns"].as_f64().unwrap() / 1e3;
    for pattern in [
        r"^credit;([^;\[]+;){2}credit;take;.*pthread_mutex_lock;.*futex.*\[sleeping\]",
        r"^debit;([^;\[]+;){2}debit;take;.*pthread_mutex_lock;.*futex.*\[sleeping\]",
        r"^run;_start;.*;main;\w*vfork;.*\[disk-wait\]",
    ] {
        let (share, slack) =
            (folded.only(pattern).total() as f64 / elapsed, if in_guest() { 0.25 } else { 0.03 });
        assert!((share - 1.0).abs() < slack, "{share} of the time matches /{pattern}/:\n{folded}");
    }
}

#[test]
fn wall_tells_the_wait_for_a_cpu_apart() {
    let (_alone, session) = (ALONE.lock(), Session::with("pie"));
    session.run("record -q --mode wall -- taskset 1 sh -c ./run&./run&./run;wait");
    let spinning = session.folded().only(";middle;leaf");
    spinning.at_least(60.0, r"\[runnable\]");
    spinning.at_most(0.5, r"\[sleeping\]");
}
