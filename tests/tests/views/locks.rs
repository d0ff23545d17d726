//! Locks, their holders and deadlocks, on recordings with known culprits.

use serde_json::json;
use stackpulse_tests::synthetic::{Spool, State};

use crate::scene::{Scene, assert_lines};
use crate::waits::{LOCK, MS, chain, column, on};

#[test]
fn a_lock_has_a_row_and_an_idle_worker_has_none() {
    let scene = chain();
    let text = scene.run("report --locks");
    assert_lines(
        &text,
        &[
            "52.9% 900 ms 1 900 ms 900 ms 900 ms table mutex",
            "waited in 100.0% lookup (shop.c:5) ← main",
            "released by 100.0% update (shop.c:14) ← main",
            "1.00 s of waiting for work is no contention; --durations lists it",
        ],
    );
    assert!(!text.contains("eadlock"), "{text}");
    let rows = &scene.json("report --locks")["rows"];
    assert_eq!(
        column(rows, &["name", "address"]),
        json!([["table", "0x1000"], ["log+0x40", "0x2040"]])
    );
    assert_eq!(rows[0]["releasers"][0]["frames"][2], "pthread_mutex_unlock");
}

#[test]
fn the_words_of_one_lock_make_one_row() {
    let mut spool = Spool::with_wakers();
    let rust = "std::sys::sync::rwlock::futex::RwLock";
    let waits = [
        ("0x1008", "index+0x8", "pthread_rwlock_rdlock".to_owned()),
        ("0x100c", "index+0xc", "pthread_rwlock_wrlock".into()),
        ("0x2004", "CACHE+0x4", format!("{rust}::write_contended")),
        ("0x2000", "CACHE", format!("{rust}::read_contended")),
        ("0x3000", "queue", "pthread_mutex_lock".into()),
        ("0x3000", "queue", "pthread_cond_wait".into()),
        ("0x4028", "ready+0x28", "pthread_cond_wait".into()),
        ("0x402c", "ready+0x2c", "pthread_cond_wait".into()),
    ];
    let thread = spool.thread(10, 10, "shop");
    for (turn, (word, name, call)) in (0..).zip(waits) {
        on(&mut spool, word, name);
        spool.sleep(
            (thread, &format!("a|b|c|d|e|{call}")),
            turn * 100..turn * 100 + 90 - turn,
            None,
        );
    }
    assert_eq!(
        column(&Scene::new(spool).json("report --locks")["rows"], &["name", "kind", "count"]),
        json!([
            ["index", "rwlock", 2],
            ["CACHE", "rwlock", 2],
            ["queue", "mutex", 2],
            ["ready", "condition variable", 2]
        ])
    );
}

/// Three threads take turns. `slow` holds the monitor for 8 ms, and each of the others for 1 ms.
/// Another pair has a monitor of its own.
#[test]
fn a_lock_without_an_address_is_divided_among_its_holders() {
    let mut spool = Spool::with_wakers();
    let stack = |name: &str, line: u32, call: &str| {
        format!(
            "i:[java]`Shop.{name}@Shop.java:{line}|/jdk/libjvm.so`ObjectMonitor::{call}|pthread_cond_wait"
        )
    };
    for (first, turns) in
        [(11, &[("slow", 8), ("quick", 1), ("brief", 1)][..]), (21, &[("ping", 1), ("pong", 1)])]
    {
        let threads: Vec<_> =
            (first..).zip(turns).map(|(tid, it)| spool.thread(10, tid, it.0)).collect();
        let (round, mut now) = (turns.iter().map(|it| it.1 * MS).sum::<u64>(), 0);
        for turn in 0..turns.len() * 200 {
            let (own, last) = (turn % turns.len(), (turn + turns.len() - 1) % turns.len());
            spool.select(0, &[("futex", &format!("{:#x}", threads[own] * 64))]);
            let (name, held) = (turns[own].0, turns[own].1 * MS);
            let waker = Some((threads[last], &*stack(turns[last].0, 9, "exit")));
            spool.sleep((threads[own], &stack(name, 7, "enter")), now + held..now + round, waker);
            now += held;
        }
    }
    let scene = Scene::new(spool);
    let rows = &scene.json("report --locks")["rows"];
    assert_eq!(
        column(rows, &["kind", "count", "address"]),
        json!([["monitor", 600, null], ["monitor", 400, null]])
    );
    let blamed = &scene.json("report --blame --ignore ping --ignore pong")["rows"][0];
    assert_eq!(blamed["name"], "Shop.slow");
    for share in
        [blamed["share"].as_f64(), rows[0]["releasers"][0]["weight"].as_f64().map(|it| it / 4e9)]
    {
        assert!((share.unwrap() - 0.8).abs() < 0.005, "{share:?}");
    }
}

#[test]
fn the_turns_of_a_monitors_polling_waiter_are_one_wait() {
    let mut spool = Spool::with_wakers();
    let (one, other, timer) =
        (spool.thread(10, 10, "one"), spool.thread(10, 11, "other"), spool.thread(0, 0, "[timer]"));
    let waiter = (one, "lookup|/jdk/libjvm.so`ObjectMonitor::enter");
    spool.sleep(waiter, 0..1000, Some((timer, "k:hrtimer_wakeup")));
    spool.sleep(waiter, 1020..9020, Some((timer, "k:hrtimer_wakeup")));
    spool.sleep(waiter, 9040..20040, Some((other, "rebuild|/jdk/libjvm.so`ObjectMonitor::exit")));
    let scene = Scene::new(spool);
    assert_eq!(
        column(&scene.json("report --locks")["rows"], &["count", "longest_ns"]),
        json!([[1, 20_040_000]])
    );
    assert_eq!(scene.run("export --blame -f folded"), "other;rebuild 20000\n");
}

/// Of the same turns only each seventh wait is recorded, so hardly any has its releases.
#[test]
fn sampled_waits_for_such_a_lock_are_divided_by_the_time_between_its_lines() {
    let (mut spool, turns) =
        (Spool::with_wakers(), [("slow", 800), ("quick", 100), ("brief", 100)]);
    let threads = [0, 1, 2].map(|it| spool.thread(10, 11 + it as u64, turns[it].0));
    let method = |own: usize, line: u32| format!("i:[java]`Shop.{}@Shop.java:{line}", turns[own].0);
    let mut now = 0;
    for turn in 0..6300 {
        let (own, last, held) = (turn % 3, (turn + 2) % 3, turns[turn % 3].1);
        if turn % 7 == 0 {
            let [enter, exit] =
                [(own, 7, "enter"), (last, 9, "exit")].map(|(thread, line, call)| {
                    format!("{}|/jdk/libjvm.so`ObjectMonitor::{call}", method(thread, line))
                });
            let (time, waker) = (now + held..now + 1000, Some((threads[last], &*exit)));
            spool.interval((threads[own], &enter), State::Sleeping, time, 7, waker);
            spool.interval(
                (threads[own], &method(own, 8)),
                State::Running,
                now..now + held,
                7,
                None,
            );
        }
        now += held;
    }
    // After the release.
    spool.interval((threads[1], &method(1, 12)), State::Running, now..2 * now, 1, None);
    let blamed = &Scene::new(spool).json("report --blame")["rows"][0];
    assert_eq!(blamed["name"], "Shop.slow");
    assert!((blamed["share"].as_f64().unwrap() - 0.8).abs() < 0.03, "{blamed}");
}

/// Each of three threads waits until the end for a lock of its own, which has the given owner.
fn stuck(owners: [&str; 3]) -> Scene {
    let mut spool = Spool::with_wakers();
    for ((tid, name), owner) in
        [(11, "credit"), (12, "debit"), (13, "audit")].into_iter().zip(owners)
    {
        let (thread, word, lock) =
            (spool.thread(10, tid, name), format!("{tid:#x}0"), format!("lock_{tid}"));
        let labels = [("futex", &*word), ("lock", &lock), ("lock.owner", owner)];
        spool.select(0, &labels[..if owner.is_empty() { 2 } else { 3 }]);
        spool.sleep((thread, &format!("{name}|{LOCK}")), tid * MS..1000 * MS, None);
    }
    let holder = spool.thread(10, 14, "backup");
    spool.select(0, &[]);
    spool.sleep((holder, "backup|read"), 0..1000 * MS, None);
    Scene::new(spool)
}

#[test]
fn a_deadlock_is_named_with_its_cycle() {
    let scene = stuck(["12", "11", "11"]);
    for view in ["--locks", "--blame"] {
        assert_lines(
            &scene.run(&format!("report {view}")),
            &[
                "Deadlock since 0.012s: 2 threads wait for each other",
                "credit (11) waits for lock_11, held by debit (12)",
                "debit (12) waits for lock_12, held by credit (11)",
            ],
        );
    }
    let deadlocks = |owners| column(&stuck(owners).json("report --locks")["deadlocks"], &["cycle"]);
    assert_eq!(deadlocks(["11", "11", "12"]), json!([[true]]));
    assert_eq!(deadlocks(["", "", ""]), json!([[false]]));
    assert_eq!(deadlocks(["12", "14", "14"]), json!([]));
}

#[test]
fn a_holder_that_never_releases_is_blamed() {
    let rows = &stuck(["12", "14", "14"]).json("report --blame")["rows"];
    assert_eq!(rows[0]["name"], "backup");
    assert!(rows[0]["share"].as_f64() > Some(0.99), "{rows}");
}
