//! Names that are copied from one view into an option of another.

use stackpulse_tests::synthetic::{Mode, Spool, State};

use crate::scene::{Scene, succeed};

/// Each function has a power of two of samples, so that a sum tells which were chosen.
fn awkward() -> Scene {
    let mut spool = Spool::new(Mode::Wall, 0);
    let (main, other) = (spool.thread(1, 1, "Thread-1 (run)"), spool.thread(1, 2, "Thread-1 run"));
    spool.run(main, "main|i:price@/srv/shop/app.py:7", 1);
    spool.run(main, "main|Cart::operator[]@/src/cart.h:3", 2);
    spool.run(main, "main|parse@/src/json/parse.c:9", 4);
    spool.run(main, "main|parse_header@/src/json/parse.c:90", 8);
    spool.run(other, "main|k:vfs_read", 16);
    spool.run(other, "[truncated]|j:tab\there", 32);
    let nap = spool.stack("main|nap");
    (0..64).for_each(|n| spool.sample(n, other, nap, State::Sleeping, 1000));
    Scene::new(spool)
}

fn samples(scene: &Scene, options: &[&str]) -> u64 {
    let json = succeed(scene.command("report --json").args(options));
    serde_json::from_str::<serde_json::Value>(&json).unwrap()["profile"]["samples"]
        .as_u64()
        .unwrap()
}

#[test]
fn every_printed_name_selects_its_own_row() {
    let scene = awkward();
    for by in ["function", "line", "file", "address"] {
        for row in scene.json(&format!("report --by {by}"))["rows"].as_array().unwrap() {
            let name = row["name"].as_str().unwrap().replace('\t', "?");
            if name != "[unknown]" {
                let total = row["total"]["samples"].as_u64().unwrap();
                assert_eq!(samples(&scene, &["--focus", &name]), total, "{name}");
                assert_eq!(samples(&scene, &["--ignore", &name]), 127 - total, "{name}");
            }
        }
    }
    let callers = succeed(scene.command("report --callers").arg("tab?here"));
    assert!(callers.contains("tab?here:"), "{callers}");
    let hidden = succeed(scene.command("export -f folded --hide").arg("price (app.py)"));
    assert!(!hidden.contains("price") && hidden.contains("parse"), "{hidden}");
}

#[test]
fn filters_repeat_and_take_paths_libraries_and_markers() {
    let scene = awkward();
    for (options, expected) in [
        (&["--focus", "price (app.py)", "--focus", "parse"][..], 1 + 4),
        (&["--ignore", "nap", "--ignore", "vfs_read_[k]"], 127 - 64 - 16),
        (&["--focus", "^parse"], 4 + 8),
        (&["--focus", "operator[]"], 2),
        (&["--focus", "rice (app.py)"], 1),
        (&["--focus", "parse.c:9"], 4),
        (&["--focus", "json/parse.c"], 4 + 8),
        (&["--focus", "/src/"], 2 + 4 + 8),
        (&["--focus", "file:shop"], 1),
        (&["--focus", "lib:kern"], 16),
        (&["--focus", "[kernel]"], 16),
        (&["--ignore", "/opt/shop"], 32),
        (&["--focus", "[sleeping]"], 64),
        (&["--focus", "[truncated]"], 32),
        (&["--focus", "[disk-wait]"], 0),
        (&["--thread", "Thread-1 (run)"], 15),
        (&["--thread", "Thread-1 (run)", "--thread", "n$"], 127),
        (&["-t", "1", "-C", "0-1"], 15),
        (&["-C", "1"], 0),
    ] {
        assert_eq!(samples(&scene, options), expected, "{options:?}");
    }
}

#[test]
fn views_of_one_function_take_what_filters_take() {
    let scene = awkward();
    for (typed, name) in [
        ("operator[]", "Cart::operator[]"),
        ("parse.c:9", "parse"),
        ("json/parse.c", "parse_header"),
        ("[kernel]", "vfs_read"),
        ("[sleeping]", "[sleeping]"),
    ] {
        assert_eq!(scene.json(&format!("report --callers {typed}"))["name"], name);
    }
    assert_eq!(scene.json("report --callers [sleeping]")["callers"][0]["name"], "nap");
    // As a regex it would match `main`.
    assert!(scene.message("report --root [unknown]", 1).contains("no function matches"));
}

#[test]
fn a_name_may_lack_its_scope_or_be_shortened_as_in_a_graph() {
    let mut spool = Spool::new(Mode::Cpu, 0);
    let thread = spool.thread(1, 1, "shop");
    spool.run(thread, "list_orders|i:Cart.orders@/srv/app.py:7", 1);
    spool.run(thread, "list_orders|std::function<void ()>::operator()", 2);
    spool.run(thread, "list_orders|Cart::operator[]", 4);
    let scene = Scene::new(spool);
    assert_eq!(scene.json("report --callers orders")["name"], "Cart.orders (app.py)");
    for (typed, expected) in
        [("orders (app.py)", 1), ("function::operator()", 2), ("operator()", 2)]
    {
        assert_eq!(samples(&scene, &["--focus", typed]), expected, "{typed}");
    }
}

#[test]
fn readers_take_a_process_by_name_as_record_does() {
    let mut spool = Spool::new(Mode::Cpu, 0);
    for (pid, name) in [(1, "cc1"), (2, "cc1plus"), (4, "ld")] {
        let thread = spool.thread_of(name, pid, pid, name);
        spool.run(thread, "main", pid);
    }
    let scene = Scene::new(spool);
    assert_eq!(samples(&scene, &["-p", "cc1"]), 1);
    assert_eq!(samples(&scene, &["-p", "cc1,4"]), 1 + 4);
    assert_eq!(samples(&scene, &["--program", "ld"]), 4);
    assert!(scene.message("report -p as", 0).contains("'as' matches no process"));
}

#[test]
fn the_heading_has_the_whole_name_of_a_program() {
    let mut spool = Spool::new(Mode::Cpu, 0);
    let thread = spool.thread_of("inventory-service", 1, 1, "main");
    spool.run(thread, "main", 1);
    let report = Scene::new(spool).run("report");
    assert!(report.starts_with("inventory-service: "), "{report}");
}

#[test]
fn a_pattern_that_matches_nothing_is_named_by_every_reader() {
    let scene = awkward();
    for reader in ["report", "info", "export -f folded", "diff stackpulse.spool stackpulse.spool"] {
        let message = scene.message(&format!("{reader} --ignore prise --ignore nap --hide a("), 0);
        assert!(message.contains("--ignore 'prise' matches no function"), "{message}");
        assert!(message.contains("--hide 'a('") && message.contains("not a valid regex"));
        assert_eq!(message.matches("matches no").count(), 2, "{message}");
    }
    assert!(scene.message("report --process nobody", 0).contains("'nobody' matches no process"));
}

#[test]
fn a_name_that_only_a_later_spool_has_is_no_regex_in_an_earlier_one() {
    let scene = Scene::shop();
    for (name, delay, frames) in [("a", 0, "main|parse_header"), ("b", 60, "main|parse")] {
        let mut spool = Spool::new(Mode::Cpu, delay);
        let thread = spool.thread(1, 1, "shop");
        spool.run(thread, frames, 3);
        spool.run(thread, "main", 1);
        scene.add(&format!("runs/{name}.spool"), spool);
    }
    assert_eq!(scene.run("export -f folded runs --focus parse"), "shop;main;parse 3\n");
    let diff = scene.json("diff runs/a.spool runs/b.spool --ignore parse");
    assert_eq!([&diff["before"]["samples"], &diff["after"]["samples"]], [4, 1]);
}
