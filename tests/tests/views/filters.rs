//! The filters that all readers share.

use stackpulse_tests::synthetic::{Mode, Spool};

use crate::scene::{Scene, assert_lines};

#[test]
fn a_name_that_is_pasted_matches_itself() {
    let mut spool = Spool::new(Mode::Cpu, 0);
    let thread = spool.thread(1, 1, "shop");
    spool.run(thread, "main|encode(int)", 3);
    spool.run(thread, "main|encode(long)", 1);
    let folded = Scene::new(spool).run("export --format folded --focus encode(int)");
    assert_eq!(folded, "shop;main;encode(int) 3\n");
}

#[test]
fn every_reader_selects_the_same_samples() {
    let scene = Scene::shop();
    for (filter, samples) in [
        ("--from 2.5s --to 6s", 350),
        ("--from 03:00:09", 100),
        ("--to 2026-03-14T04:00:01+01:00", 100),
        ("--pid 20", 300),
        ("--tid 10,12", 700),
        ("--thread ^io$", 300),
        ("--process nobody", 0),
        ("--cgroup /10$", 700),
        ("--container c20", 300),
        ("--focus hash|reply", 650),
        ("--focus parse --ignore hash", 100),
        ("--hide .", 1000),
    ] {
        let folded = scene.run(&format!("export --format folded {filter}"));
        let counts =
            folded.lines().map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap());
        assert_eq!(counts.sum::<u64>(), samples, "{filter}");
        assert_eq!(scene.json(&format!("info {filter}"))["samples"], samples, "{filter}");
        assert_eq!(
            scene.json(&format!("report {filter}"))["profile"]["samples"],
            samples,
            "{filter}"
        );
    }
    assert!(scene.message("report --from soon", 2).contains("10m ago"));
    assert!(scene.message("report --from 3s --to 2s", 1).contains("earlier than --to"));
}

#[test]
fn the_time_of_hidden_frames_goes_to_their_callers() {
    let scene = Scene::shop();
    let folded = |filter: &str| scene.run(&format!("export --format folded {filter}"));
    assert_lines(&folded("--hide ^(parse|render)$"), &["shop;main 300", "shop;main;hash 400"]);
    assert_lines(
        &folded("--hide-kernel --hide-inlined"),
        &["shop;main;parse 500", "io;main;reply 250"],
    );
}

#[test]
fn interpreted_functions_stand_in_for_the_evaluator() {
    let mut spool = Spool::new(Mode::Cpu, 0);
    let thread = spool.thread(1, 1, "py");
    spool.run(thread, "main|e:eval|i:Cart.total@/srv/cart.py:9|qsort", 3);
    let scene = Scene::new(spool);
    let folded = |filter: &str| scene.run(&format!("export --format folded {filter}"));
    assert_eq!(folded(""), "py;main;Cart.total (cart.py);qsort 3\n");
    assert_eq!(folded("--show-evaluator"), "py;main;eval;Cart.total (cart.py);qsort 3\n");
    assert_eq!(folded("--interpreted-only"), "py;Cart.total (cart.py) 3\n");
}

#[test]
fn waits_are_told_apart_and_counted_in_microseconds() {
    let scene = Scene::waits();
    let lines = [
        "worker;main;work 1000000",
        "worker;main;read;[disk-wait] 500000",
        "idler;main;park;[sleeping] 1500000",
    ];
    assert_lines(&scene.run("export --format folded"), &lines);
    assert_eq!(scene.run("export --format folded --state disk-wait").trim(), lines[1]);
    assert_lines(&scene.run("report --by state"), &["70.0% 70.0% 3.50 s sleeping"]);
    let busy = scene.run("report --hide-idle");
    assert!(busy.contains("3.50 s of wall-clock time") && !busy.contains("park"), "{busy}");
    assert_lines(&busy, &["57.1% 57.1% 2.00 s lock shop"]);
    let asleep = scene.run("export --format folded --hide-idle --state sleeping");
    assert_eq!(asleep, "worker;main;lock;[sleeping] 2000000\n");
    assert_eq!(scene.json("report --callers lock")["self"]["samples"], 1);
    assert!(!scene.run("export --format speedscope --hide-idle").contains("idler"));
}
