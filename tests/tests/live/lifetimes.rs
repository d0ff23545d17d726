//! Wall time adds up to the threads' lifetimes, and lies in the right ranges of time.

use std::collections::HashMap;

use serde_json::Value;
use stackpulse_tests::{Attempt, Folded, Session, in_guest, likely};

fn json(session: &Session, arguments: &str) -> Value {
    serde_json::from_str(&session.run(&format!("{arguments} stackpulse.spool --json"))).unwrap()
}

/// Microseconds, by thread id.
fn totals(session: &Session) -> HashMap<u64, f64> {
    let export = session.run("export stackpulse.spool --format speedscope");
    let (export, mut totals) = (serde_json::from_str::<Value>(&export).unwrap(), HashMap::new());
    for thread in export["profiles"].as_array().unwrap() {
        let (_, tid) = thread["name"].as_str().unwrap().rsplit_once('(').unwrap();
        let total = totals.entry(tid.trim_end_matches(')').parse().unwrap()).or_default();
        *total += thread["endValue"].as_f64().unwrap() / 1e3;
    }
    totals
}

/// Records `many-sleepers`, and returns for each thread its total and the bounds of its lifetime.
fn record_sleepers(session: &Session, options: &str, arguments: &str) -> Vec<[f64; 3]> {
    let printed = session.run(&format!("record -q {options} -- ./run {arguments}"));
    assert_eq!(session.info()["lost"], 0);
    let totals = totals(session);
    let thread = |line: &str| {
        let numbers: Vec<u64> = line.split(' ').map(|it| it.parse().unwrap()).collect();
        [totals.get(&numbers[0]).copied().unwrap_or(0.0), numbers[1] as f64, numbers[2] as f64]
    };
    printed.lines().map(thread).collect()
}

#[test]
fn each_brief_thread_has_its_lifetime_also_without_a_sample() {
    let session = Session::with("many-sleepers");
    // At this rate nearly no stack is taken. Threads that never sleep have no wait either.
    for arguments in ["200 0 0", "200 3 300"] {
        let threads = record_sleepers(&session, "--mode wall -F 1", arguments);
        assert_eq!(threads.len(), 200);
        let is_short = |[total, least, _]: &&[f64; 3]| *total == 0.0 || total + 1.0 < *least;
        assert_eq!(threads.iter().find(is_short), None);
        let folded = session.folded();
        assert!(folded.only(r"^run;\[unattributed\];\[runnable\]$").total() > 0, "{folded}");
        folded.at_most(0.0, r"\[unattributed\];[^\[]|;.*;\[unattributed\]");
        let (all, rest) = (session.info(), json(&session, "info --ignore [unattributed]"));
        let [all, rest, part] =
            [&all, &rest, &all["unattributed"]].map(|it| it["weight"].as_u64().unwrap());
        assert_eq!(all - rest, part);
    }
}

fn check_windows() -> Attempt {
    let session = Session::with("phases");
    session.run("record -q --mode wall -- ./run");
    let whole = session.info();
    let weight = |info: &Value| info["weight"].as_u64().unwrap();
    let count = whole["duration_ns"].as_u64().unwrap().div_ceil(200_000_000);
    let range = |index: u64| format!("--from {}ms --to {}ms", 200 * index, 200 * index + 200);
    let window = |index| weight(&json(&session, &format!("info {}", range(index))));
    let windows: Vec<u64> = (0..count).map(window).collect();
    assert_eq!(windows.iter().sum::<u64>(), weight(&whole));

    // The program starts in the first window that has any time, and ends in the last.
    let first = windows.iter().position(|&it| it > 0).unwrap();
    let inner = &windows[first + 1..windows.iter().rposition(|&it| it > 0).unwrap()];
    assert!(inner.len() >= 18, "{windows:?}");
    likely!(inner.iter().all(|it| it.abs_diff(200_000_000) <= 20_000_000), "{windows:?}");
    for (index, phase) in [(5, "first_nap"), (11, "work"), (17, "second_nap")] {
        let range = range(first as u64 + index);
        let folded = session.run(&format!("export stackpulse.spool --format folded {range}"));
        let own = format!(r";main;{phase}\b|;\[unattributed\]");
        Folded::parse(&folded).likely_at_least(100.0, &own)?;
    }
    session.folded().likely_at_most(5.0, r"\[unattributed\]")
}

fn many() -> usize {
    if in_guest() { 200 } else { 2000 }
}

mod statistical {
    use stackpulse_tests::{Running, Session, in_guest, likely, repeat_if_unlucky};

    use super::{many, record_sleepers, totals};

    #[test]
    fn every_window_holds_its_length_and_the_windows_add_up() {
        repeat_if_unlucky(super::check_windows);
    }

    #[test]
    fn many_sleepers_have_their_lifetimes_and_their_stacks() {
        let session = Session::with("many-sleepers");
        for mode in ["wall", "off-cpu"] {
            repeat_if_unlucky(|| {
                let arguments = format!("{} 4 500000", many());
                let threads = record_sleepers(&session, &format!("--mode {mode}"), &arguments);
                let [total, least, most] =
                    [0, 1, 2].map(|at| threads.iter().map(|it| it[at]).sum::<f64>());
                assert!(0.98 * least < total && total < 1.02 * most, "{total}: {least} to {most}");
                session.folded().only(r"\[sleeping\]").likely_at_least(95.0, ";doze;")
            });
        }
    }

    #[test]
    fn threads_from_before_the_recording_have_all_of_it() {
        let session = Session::with("many-sleepers");
        let target = Running::start(&mut session.tool(&format!("./run {} 3000 200000", many())));
        let threads = || std::fs::read_dir(format!("/proc/{}/task", target.pid())).unwrap().count();
        stackpulse_tests::wait_until("all threads have started", || threads() == many() + 1);
        repeat_if_unlucky(|| {
            session.run(&format!("record -q --mode wall -d 2s --pid {}", target.pid()));
            let duration = session.info()["duration_ns"].as_f64().unwrap() / 1e3;
            let totals = totals(&session);
            assert_eq!(totals.len(), many() + 1);
            let wrong = totals.values().filter(|&total| (total / duration - 1.0).abs() > 0.02);
            let wrong: Vec<_> = wrong.collect();
            likely!(wrong.is_empty(), "{} are not {duration}: {wrong:?}", wrong.len());
            Ok(())
        });
    }

    #[test]
    fn sleepers_in_step_with_the_rate_have_their_shares() {
        let session = Session::with("naps-in-step");
        for hz in [19, 99, 100] {
            repeat_if_unlucky(|| {
                // They wait more often than the budget allows, so chance chooses among the waits.
                let threads = if in_guest() { 12 } else { 60 };
                let command = format!("record -q -F {hz} --mode off-cpu -- ./run 3 {hz} {threads}");
                let measured: f64 = session.run(&command).trim().parse().unwrap();
                let naps = session.folded().only("_nap;");
                let found = naps.percent(";short_nap;");
                likely!((found - measured).abs() < 2.5, "{found}%, not {measured}%:\n{naps}");
                Ok(())
            });
        }
    }
}
