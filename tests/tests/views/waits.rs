//! Blame and the lengths of waits, on recordings with known culprits.

use serde_json::{Value, json};
use stackpulse_tests::synthetic::{Spool, State};

use crate::scene::{HOSTILE_FUNCTION, Scene, assert_lines};

pub const MS: u64 = 1000;
pub const LOCK: &str = "pthread_mutex_lock|k:futex_wait";
const UNLOCK: &str = "pthread_mutex_unlock|k:futex_wake|k:try_to_wake_up";

pub fn on(spool: &mut Spool, word: &str, name: &str) {
    spool.select(0, &[("futex", word), ("lock", name)]);
}

/// In one second, `web` waits 900 ms for `table`. For 800 of those its holder `db` waits for `log`,
/// whose holder `disk` waits for the disk. `db` computes for the other 100. `pool` has no work.
pub fn chain() -> Scene {
    let mut spool = Spool::with_wakers();
    let [web, db, disk, pool] = [(11, "web"), (12, "db"), (13, "disk"), (14, "pool")]
        .map(|it| spool.thread(10, it.0, it.1));
    let io = spool.thread(0, 0, "[io]");
    on(&mut spool, "0x1000", "table");
    let lookup = format!("main|lookup@shop.c:5|{LOCK}");
    // The first piece is written before the waker is known.
    spool.sleep((web, &lookup), 0..300 * MS, None);
    spool.sleep(
        (web, &lookup),
        300 * MS..900 * MS,
        Some((db, &format!("main|update@shop.c:14|{UNLOCK}"))),
    );
    on(&mut spool, "0x2040", "log+0x40");
    let waker = Some((disk, &*format!("main|flush@shop.c:23|{UNLOCK}")));
    spool.sleep((db, &format!("main|update@shop.c:11|{LOCK}")), 0..800 * MS, waker);
    on(&mut spool, "0x3028", "jobs+0x28");
    let waker = Some((web, "main|submit|pthread_cond_signal"));
    spool.sleep((pool, "worker|pthread_cond_wait"), 0..1000 * MS, waker);
    spool.select(0, &[]);
    let fsync = (disk, "main|flush@shop.c:22|fsync|k:io_schedule");
    spool.interval(fsync, State::DiskWait, 0..800 * MS, 1, Some((io, "k:blk_done")));
    spool.interval((db, "main|update@shop.c:13|sort"), State::Running, 800 * MS..900 * MS, 1, None);
    Scene::new(spool)
}

pub fn column(rows: &Value, keys: &[&str]) -> Value {
    let row = |row: &Value| keys.iter().map(|&key| row[key].clone()).collect::<Value>();
    rows.as_array().unwrap().iter().map(row).collect()
}

#[test]
fn blame_follows_a_chain_to_the_disk() {
    assert_lines(
        &chain().run("report --blame"),
        &[
            "94.1% 1.60 s flush shop",
            "at 100.0% flush (shop.c:23) ← main",
            "held up 50.0% lookup (shop.c:5) on table, behind update (shop.c:11) on log+0x40",
            "50.0% update (shop.c:11) on log+0x40",
            "meanwhile 100.0% disk-wait in fsync at flush (shop.c:22), woken by io",
            "5.9% 100 ms update shop",
            "meanwhile 100.0% running at sort",
            "waits that no thread ended: 800 ms io",
        ],
    );
}

#[test]
fn filters_choose_the_waits_and_leave_their_chains_whole() {
    let scene = chain();
    for filter in [
        "--thread web",
        "--focus lookup",
        "--where lock=table",
        "--min-wait 850ms",
        "-t 11 --hide-kernel",
    ] {
        let rows = &scene.json(&format!("report --blame {filter}"))["rows"];
        let expected = json!([["flush", 800_000_000], ["update", 100_000_000]]);
        assert_eq!(column(rows, &["name", "weight"]), expected, "{filter}");
    }
    let rows = &scene.json("report --blame --from 700ms --to 850ms")["rows"];
    assert_eq!(
        column(rows, &["name", "weight"]),
        json!([["flush", 200_000_000], ["update", 50_000_000]])
    );
}

#[test]
fn blame_is_a_profile_for_any_view() {
    let scene = chain();
    assert_eq!(
        scene.run("export --blame -f folded"),
        "db;main;update 100000\ndisk;main;flush 1600000\n"
    );
    assert_lines(&scene.run("report --blame --by thread"), &["94.1% 94.1% 1.60 s disk 10/13"]);
    assert!(scene.run("diff --blame stackpulse.spool stackpulse.spool --noise").contains("flush"));
    for view in ["--tree", "--over-time", "--callers flush"] {
        assert!(scene.run(&format!("report --blame {view}")).contains("1.70 s of waiting caused"));
    }
}

#[test]
fn an_export_can_continue_a_wait_with_its_waker() {
    let folded = chain().run("export --wakers -f folded --hide-kernel");
    assert_lines(
        &folded,
        &[
            "web;main;lookup;pthread_mutex_lock;[sleeping];[woken by db];pthread_mutex_unlock;update;main 900000",
            "db;main;update;sort 100000",
        ],
    );
    assert!(folded.contains("fsync;[disk-wait];[woken by io]"), "{folded}");
}

#[test]
fn a_function_that_jumps_to_its_unlock_is_blamed_and_not_its_caller() {
    let mut spool = Spool::with_wakers();
    let (one, other) = (spool.thread(10, 10, "one"), spool.thread(10, 11, "other"));
    spool.interval((other, "main@shop.c:3|rebuild|hash"), State::Running, 0..MS, 1, None);
    spool.sleep(
        (one, &format!("lookup|{LOCK}")),
        0..MS,
        Some((other, &format!("main@shop.c:3|{UNLOCK}"))),
    );
    assert_eq!(Scene::new(spool).run("export --blame -f folded"), "other;main;rebuild 1000\n");
}

/// A thousand samples stand for a million waits of 50 µs. The stall comes in two pieces.
fn stall() -> Scene {
    let mut spool = Spool::with_wakers();
    let (web, db) = (spool.thread(10, 10, "web"), spool.thread(10, 11, "db"));
    let (lookup, quick) = (format!("main|lookup|{LOCK}"), format!("quick|{UNLOCK}"));
    for start in (0..1000).map(|it| it * 60 * MS + 1000 * MS) {
        spool.interval(
            (web, &lookup),
            State::Sleeping,
            start..start + 50,
            1000,
            Some((db, &quick)),
        );
    }
    spool.sleep((web, &lookup), 500 * MS..695 * MS, None);
    spool.sleep((web, &lookup), 695 * MS..700 * MS, Some((db, &format!("main|compact|{UNLOCK}"))));
    Scene::new(spool)
}

#[test]
fn one_stall_stands_out_of_a_million_short_waits() {
    let scene = stall();
    let found = ["in lookup ← main", "woken by 100.0% compact ← main"];
    let text = scene.run("report --durations");
    assert_lines(
        &text,
        &["50.2 s 1,000,001 50.0 µs 50.0 µs 200 ms lookup sleeping", "200 ms 500 ms 1 200 ms 0.4%"],
    );
    assert_lines(&text, &found);
    assert_lines(&scene.run("report --min-wait 10ms"), &found);
    let longest = &scene.json("report --min-wait 10ms")["longest"];
    assert_eq!(column(longest, &["time_ns", "duration_ns"]), json!([[500_000_000, 200_000_000]]));
    let folded = scene.run("export --min-wait 10ms -f folded --hide-kernel");
    assert_eq!(folded, "web;main;lookup;pthread_mutex_lock;[sleeping] 200000\n");
}

#[test]
fn a_recording_that_lacks_what_a_view_needs_is_refused_with_the_cure() {
    for command in ["report --blame", "export --wakers -f folded"] {
        assert!(Scene::waits().message(command, 1).contains("record with --wakers"));
    }
    for command in ["report --locks", "report --durations", "export --min-wait 1ms -f folded"] {
        assert!(Scene::shop().message(command, 1).contains("record with --mode wall"));
    }
    assert!(chain().message("export --blame -o part.spool", 1).contains("when you read it"));
}

#[test]
fn random_waits_never_gain_or_lose_time_and_their_names_stay_text() {
    for seed in 0..8 {
        let (mut rng, mut spool) = (fastrand::Rng::with_seed(seed), Spool::with_wakers());
        let threads = [1, 2, 3, 4].map(|tid| spool.thread(1, tid, HOSTILE_FUNCTION));
        let calls = [LOCK, "ObjectMonitor::enter", "pthread_rwlock_rdlock"];
        let mut expected = 0;
        for _ in 0..300 {
            let owner = rng.u8(..6).to_string();
            let (word, name) = (format!("{:#x}", rng.u8(..16)), format!("{HOSTILE_FUNCTION}+0x4"));
            spool.select(0, &[("futex", &word), ("lock", &name), ("lock.owner", &owner)]);
            let [waiter, waker] = [(); 2].map(|()| {
                (threads[rng.usize(..4)], format!("{HOSTILE_FUNCTION}|{}", calls[rng.usize(..3)]))
            });
            let (start, length, count) = (rng.u64(..100 * MS), rng.u64(1..20 * MS), rng.u64(1..3));
            let waker = rng.bool().then_some((waker.0, &*waker.1));
            spool.interval(
                (waiter.0, &waiter.1),
                State::Sleeping,
                start..start + length,
                count,
                waker,
            );
            expected += length * count * 1000;
        }
        let scene = Scene::new(spool);
        let sum = |rows: &Value| -> u64 {
            rows.as_array().unwrap().iter().map(|it| it["weight"].as_u64().unwrap()).sum()
        };
        let blame = scene.json("report --blame");
        assert!(
            (sum(&blame["rows"]) + sum(&blame["unblamed"])).abs_diff(expected) < 10_000,
            "{seed}"
        );
        assert_eq!(sum(&scene.json("report --locks")["rows"]), expected);
        let view = ["--blame", "--locks", "--durations"][seed as usize % 3];
        assert!(!scene.run(&format!("report {view}")).contains(['\x1b', '\u{9b}']));
    }
}
