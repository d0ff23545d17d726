//! Streams and labels, on `tests/formats/v2.spool`, alone and merged with spools of format 1.
//!
//! It is from the host `web-1`, has the label `env=prod`, and holds:
//! - `cpu`: 900 samples of `endpoint=/cart`, 300 of `/login` and 80 of neither, 60 of those in the
//!   thread `io`. The last 20 come at twice the period.
//! - `off-cpu`: three waits of 200 ms for `/cart`, with their waker, ten of 50 µs that each stand for
//!   20, and one of 400 ns with a parent task.
//! - `allocated`: four samples of 512 KiB in 32,768 objects.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use stackpulse_tests::synthetic::{Mode, Spool};

use crate::scene::{Scene, assert_lines};

/// `v2.spool`, next to a later `old.spool` of format 1 with 100 samples of CPU time.
fn scene() -> Scene {
    let (scene, mut old) = (Scene::waits(), Spool::new(Mode::Cpu, 60));
    let thread = old.thread(20, 20, "old");
    old.run(thread, "main|parse", 100);
    scene.add("old.spool", old);
    let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("formats/v2.spool");
    fs::copy(sample, scene.path("v2.spool")).unwrap();
    scene
}

fn column(streams: &Value, key: &str) -> Value {
    streams.as_array().unwrap().iter().map(|stream| stream[key].clone()).collect()
}

#[test]
fn each_stream_counts_in_its_own_unit() {
    let scene = scene();
    let folded = |stream| scene.run(&format!("export -f folded v2.spool --stream {stream}"));
    assert_lines(&folded("cpu"), &["shop;main;parse 1200", "shop;main;flush 40"]);
    assert_lines(
        &folded("off-cpu"),
        &["shop;main;lock;[sleeping] 600000", "io;main;poll;[state-17] 1000"],
    );
    assert_eq!(folded("allocated"), "shop;main;grow 2097152\n");
}

#[test]
fn a_reader_takes_the_first_stream_and_names_the_others() {
    let scene = scene();
    let hint = scene.message("report v2.spool", 0);
    assert!(hint.contains("the stream cpu") && hint.contains("off-cpu, allocated"), "{hint}");
    assert!(!scene.message("report v2.spool --stream off-cpu", 0).contains("stream"));
    let refusal = scene.message("report v2.spool --stream wall", 1);
    assert!(refusal.contains("'wall'") && refusal.contains("cpu, off-cpu, allocated"), "{refusal}");
    let diff = scene.json("diff v2.spool v2.spool --stream off-cpu --where endpoint=/cart");
    assert_eq!([&diff["before"]["samples"], &diff["after"]["samples"]], [3, 3]);
}

#[test]
fn info_tells_of_every_stream_and_of_codes_that_it_does_not_know() {
    let scene = scene();
    let info = scene.json("info v2.spool --stream off-cpu");
    assert_eq!((&info["stream"], &info["samples"]), (&json!("off-cpu"), &json!(14)));
    for (key, values) in [
        ("name", json!(["cpu", "off-cpu", "allocated"])),
        ("count", json!([1280, 204, 131_072])),
        ("interval_ns", json!([0, 600_500_400, 0])),
        ("linked", json!([{}, { "waker": 3, "parent": 1 }, {}])),
        ("lost", json!([7, 2, 2])),
        ("truncated", json!([{ "reason-17": 10 }, {}, {}])),
    ] {
        assert_eq!(column(&info["streams"], key), values, "{key}");
    }
    assert_lines(
        &scene.run("info v2.spool"),
        &[
            "off-cpu: 14 samples, 611 ms of off-CPU time in 14.0 s",
            "2 samples were lost (reason-17); a later stackpulse tells why",
            "stream cpu, a sample every 10.0 ms",
            "then 20.0 ms from 13.0 s",
            "endpoint /cart, /login",
        ],
    );
    let changes = |range| scene.json(&format!("info v2.spool {range}"))["period_changes"].clone();
    assert_eq!(changes("--from 13.2s"), json!([{ "time_ns": 0, "period": 20_000_000 }]));
    assert_eq!(changes("--to 12s"), json!([]));
}

#[test]
fn where_matches_the_labels_of_samples_recordings_and_threads() {
    let scene = scene();
    for (conditions, samples) in [
        ("endpoint=/cart", 900),
        ("endpoint=/cart --where label:endpoint=/login", 1200),
        ("endpoint=/login --where tenant=acme", 0),
        ("endpoint=", 180),
        ("env=prod", 1280),
        ("host=", 100),
        ("service=cart --where thread=io", 60),
        ("pid=20", 100),
    ] {
        let info = scene.json(&format!("info old.spool v2.spool --where {conditions}"));
        assert_eq!(info["samples"], samples, "{conditions}");
    }
}

#[test]
fn a_condition_that_matches_nothing_is_answered_with_what_exists() {
    let scene = scene();
    let message = |condition| scene.message(&format!("info v2.spool --where {condition}"), 0);
    assert!(message("endpoint=/cat").contains("its values are /cart, /login"));
    assert!(
        message("route=/cart").contains("the keys are cgroup, endpoint, env, executable, host")
    );
    // The stream `allocated` lacks it.
    assert_eq!(message("tenant=acme"), "");
    assert!(scene.message("info v2.spool --where endpoint", 2).contains("KEY=VALUE"));
}

#[test]
fn recordings_merge_by_stream_in_either_format() {
    let scene = scene();
    let info = scene.json("info old.spool v2.spool");
    assert_eq!(column(&info["streams"], "samples"), json!([1380, 14, 4]));
    assert_eq!((&info["labels"], &info["label_values"]["host"]), (&json!({}), &json!(["web-1"])));
    // The format 1 spool knows less of `parse`, and still it is one row.
    let rows = &scene.json("report old.spool v2.spool")["rows"];
    assert_eq!((&rows[0]["name"], &rows[0]["self"]["samples"]), (&json!("parse"), &json!(1300)));
    assert_lines(
        &scene.run("report old.spool v2.spool --callers parse"),
        &["100.0% 92.9% main shop"],
    );

    // A recording that lacks the stream adds neither samples nor time.
    let waits = scene.json("info old.spool v2.spool --stream off-cpu");
    assert_eq!([&waits["samples"], &waits["duration_ns"]], [14, 14_000_000_000_u64]);
    // The scene's default spool has only wall-clock time.
    assert!(scene.message("report .", 1).contains("choose one with --stream"));
    assert_eq!(scene.json("info . --stream wall")["samples"], 4);
}

#[test]
fn a_copy_by_symbolize_keeps_the_id_and_every_field() {
    let scene = scene();
    for name in ["v2.spool", "old.spool"] {
        scene.run(&format!("symbolize {name} -o copy.spool"));
        assert_eq!(scene.json("info copy.spool"), scene.json(&format!("info {name}")));
    }
    assert_ne!(scene.json("info old.spool")["id"], scene.json("info stackpulse.spool")["id"]);
}
