//! The views of live and allocated memory.

use serde_json::json;
use stackpulse_tests::synthetic::Spool;

use crate::scene::{Scene, assert_lines, succeed};

const MB: u64 = 1_000_000;

/// Twelve seconds. `table` takes 100 MB at once, `warm` 30 MB in the first three seconds, and
/// `spike` has 500 MB for the sixth. `churn` always holds 20 MB, and `leak` gains 1 MB a second.
pub fn scene() -> Scene {
    let mut spool = Spool::of_heap(0);
    let stack = |name: &str| format!("main|{name}@shop.c:7|xmalloc@util.c:3|/lib/libc.so.6`malloc");
    spool.allocate(&stack("table"), [100 * MB, 1], 10, None);
    spool.allocate(&stack("spike"), [500 * MB, 5], 5100, Some(5900));
    for time in (50..12_000).step_by(100) {
        spool.allocate(&stack("leak"), [MB / 10, 1000], time, None);
        spool.allocate(
            &stack("churn"),
            [20 * MB, 2],
            time,
            Some(time + 100).filter(|&it| it < 12_000),
        );
        if time < 3000 {
            spool.allocate(&stack("warm"), [MB, 10], time, None);
        }
    }
    spool.last_until(12_000_000);
    Scene::new(spool)
}

fn in_megabytes(line: &str) -> String {
    line.strip_suffix("000000").map_or_else(|| line.into(), |start| format!("{start} MB"))
}

/// Each caller of `xmalloc` with its count, in the order of their names.
fn held(scene: &Scene, options: &str) -> String {
    let text = scene.run(&format!("export --format folded {options}"));
    let mut lines: Vec<_> = text
        .lines()
        .map(|it| it.replace("shop;main;", "").replace(";xmalloc;malloc", ""))
        .collect();
    lines.sort();
    lines.iter().map(|it| in_megabytes(it)).collect::<Vec<_>>().join(", ")
}

#[test]
fn each_moment_has_its_own_stacks() {
    let scene = scene();
    let end = "churn 20 MB, leak 12 MB, table 100 MB, warm 30 MB";
    assert_eq!(held(&scene, "--stream live"), end);
    assert_eq!(held(&scene, "--stream live --from 11s"), end);
    assert_eq!(
        held(&scene, "--at end --to 2s"),
        "churn 20 MB, leak 2 MB, table 100 MB, warm 20 MB"
    );
    assert!(held(&scene, "--at peak").contains("leak 5900000, spike 500 MB"));
    assert_eq!(held(&scene, "--growth --from 2s --to 9s"), "leak 7 MB, warm 10 MB");
    assert_eq!(held(&scene, "--at end --objects"), "churn 2, leak 120000, table 1, warm 300");
    assert!(held(&scene, "").starts_with("churn 2400 MB, leak 12 MB, spike 500 MB"));
    assert!(scene.run("report --at oom").contains("no process was killed"));
}

#[test]
fn a_small_leak_ranks_above_all_that_is_larger() {
    let scene = scene();
    let leaks = scene.json("report --leaks");
    let rows = leaks["leaks"].as_array().unwrap().iter();
    let rows = rows.map(|it| json!([it["callers"][0]["name"], it["growing"], it["objects"]]));
    let expected = json!([
        ["leak", true, 120_000],
        ["table", false, 1],
        ["warm", false, 300],
        ["churn", false, 2]
    ]);
    assert_eq!(rows.collect::<serde_json::Value>(), expected);
    assert!(scene.run("report --leaks").contains("+1.00 MB/s  12.0 MB"));
    assert!(scene.run("report --leaks --ignore leak").contains("Nothing kept growing"));
}

#[test]
fn the_chart_has_levels_and_the_report_has_objects() {
    let scene = scene();
    let chart = scene.json("report --stream live --over-time -n 12");
    let [fifth, sixth] = [4, 5].map(|it| &chart["periods"][it]);
    assert_eq!([&fifth["held"], &sixth["held"]], [155 * MB, 156 * MB]);
    assert_eq!([&sixth["peak"], &chart["profile"]["peak"]["weight"]], [655_900_000; 2]);
    let top = &scene.json("report --stream live")["rows"][0];
    assert_eq!([&top["self"]["weight"], &top["objects"]["self"]], [162 * MB, 120_303]);
}

#[test]
fn two_moments_are_compared_as_amounts_and_not_as_rates() {
    let diff =
        scene().run("diff stackpulse.spool --at end --before-range ..2s --after-range ..12s");
    assert!(diff.contains("Total live memory: 142 MB → 162 MB"), "{diff}");
}

#[test]
fn pprof_finds_the_four_types_of_gos_heap() {
    let scene = scene();
    scene.run("export -o out.pb.gz");
    let pprof = |view: &str| {
        succeed(&mut scene.tool(&format!("go tool pprof -symbolize=none {view} out.pb.gz")))
    };
    let types = "alloc_objects/count alloc_space/bytes inuse_objects/count inuse_space/bytes[dflt]";
    assert_lines(&pprof("-raw"), &["PeriodType: space bytes", types]);
    for (view, total) in [
        ("-unit=B", "162000000B"),
        ("-inuse_objects", "120303"),
        ("-unit=B -alloc_space", "3042000000B"),
        ("-alloc_objects", "120546"),
    ] {
        let top = pprof(&format!("-top {view}"));
        assert!(top.contains(&format!("of {total} total")), "{top}");
    }
}

#[test]
fn views_of_memory_are_refused_for_time() {
    for view in ["--leaks", "--at peak", "--growth"] {
        let message = Scene::shop().message(&format!("report {view}"), 1);
        assert!(message.contains("record with --mode resident or heap"), "{message}");
    }
    assert!(Scene::shop().message("report --objects", 1).contains("does not count objects"));
}
