//! `diff`.

use std::{fs, io};

use serde_json::{Value, json};
use stackpulse_tests::synthetic::{Mode, PERIOD, Spool, State};

use crate::scene::{Scene, assert_lines};

/// The later recording is twice as long.
pub fn scene() -> Scene {
    let spool = |counts: [u64; 4]| {
        let mut spool = Spool::new(Mode::Cpu, 0);
        let thread = spool.thread(1, 1, "shop");
        for (name, count) in ["grows", "shrinks", "steady", "vanishes"].into_iter().zip(counts) {
            spool.run(thread, &format!("main|{name}"), count);
        }
        spool
    };
    let scene = Scene::new(spool([1000, 380, 620, 0]));
    scene.add("before.spool", spool([200, 450, 300, 50]));
    scene
}

/// `slower.c`, with this many samples in each of its three steps. `number` makes it a recording of its own.
fn job(number: u64, counts: [u64; 3]) -> Spool {
    let mut spool = Spool::new(Mode::Cpu, number);
    let thread = spool.thread(number, number, "shop");
    for (name, count) in ["parse", "check", "store"].into_iter().zip(counts) {
        spool.run(thread, &format!("main|{name}"), count);
    }
    spool
}

fn jobs(spools: &[(&str, [u64; 3])]) -> Scene {
    let scene = Scene::shop();
    (1..).zip(spools).for_each(|(number, &(name, counts))| scene.add(name, job(number, counts)));
    scene
}

/// Each row's name and verdict.
fn verdicts(diff: &Value) -> Value {
    let rows = diff["rows"].as_array().unwrap().iter();
    rows.map(|row| (row["name"].as_str().unwrap().to_owned(), row["verdict"].clone())).collect()
}

#[test]
fn real_changes_are_set_apart_from_noise() {
    let scene = scene();
    let table = scene.run("diff before.spool stackpulse.spool");
    assert_lines(
        &table,
        &[
            "2.00 s 10.0 s +8.00 s +400.0% ±867 ms grew grows",
            "500 ms 0 ns -500 ms -100.0% ±177 ms shrank vanishes",
        ],
    );
    assert!(table.contains("3 of 5 functions") && !table.contains("shrinks"), "{table}");
    assert!(scene.run("diff before.spool stackpulse.spool --noise").contains("noise   shrinks"));
    assert!(scene.run("diff before.spool before.spool").contains("0 of 5 functions"));
}

#[test]
fn shares_are_an_option_and_stay_in_json() {
    let scene = scene();
    assert_lines(
        &scene.run("diff before.spool stackpulse.spool --shares"),
        &["20.0% 50.0% +30.0 +150.0% ±5.3 grew grows"],
    );
    assert_eq!(
        verdicts(&scene.json("diff before.spool stackpulse.spool --shares"))["steady"],
        "noise"
    );
    let row = &scene.json("diff before.spool stackpulse.spool")["rows"][0];
    assert_eq!([&row["before"], &row["change"], &row["relative"]], [2e9, 8e9, 4.0]);
    assert_eq!([&row["self"]["before"], &row["self"]["after"]], [0.2, 0.5]);
}

#[test]
fn doubled_work_grew_and_untouched_code_did_not() {
    let scene = jobs(&[("base", [100; 3]), ("doubled", [200; 3]), ("slow", [400, 100, 100])]);
    let doubled = scene.json("diff base doubled");
    assert_eq!(doubled["total"]["relative"], 1.0);
    let expected = json!({ "parse": "grew", "check": "grew", "store": "grew", "main": "noise" });
    assert_eq!(verdicts(&doubled), expected);
    let expected =
        json!({ "parse": "shrank", "check": "noise", "store": "noise", "main": "noise" });
    assert_eq!(verdicts(&scene.json("diff slow base")), expected);
}

#[test]
fn the_gate_judges_the_total_or_the_chosen_functions() {
    let scene = jobs(&[("a", [1000; 3]), ("b", [1600, 1000, 1000]), ("c", [1600, 400, 1000])]);
    for (arguments, code) in [
        ("a b --fail-over 19%", 3),
        ("a b --fail-over 21%", 0),
        ("b a --fail-over 0%", 0),
        ("a b --fail-over 10% --shares", 3),
        ("a b --fail-over 10% -o out.html", 3),
        ("a c --fail-over 10%", 0),
        ("a c --fail-over 50% --fail-on parse", 3),
        ("a c --fail-over 70% --fail-on parse", 0),
        ("a c --fail-over 10% --fail-on ^(check|store)$", 0),
        ("a b --fail-over 10% --fail-on main", 3),
        ("a b --fail-over 10% --fail-on nobody", 1),
        ("a b --fail-over 10", 2),
        ("a b --fail-on parse", 2),
    ] {
        scene.message(&format!("diff {arguments}"), code);
    }
    let message = scene.message("diff a c --fail-over 50% --fail-on ^p -o out.json", 3);
    assert!(message.contains("Failed: parse is up by more than 50% (10.0 s → 16.0 s"), "{message}");
    let json: Value = serde_json::from_slice(&fs::read(scene.path("out.json")).unwrap()).unwrap();
    assert!(json["gate"]["failed"] == true && json["gate"]["judged"][0]["name"] == "parse");

    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    let status = scene.command("diff a b --fail-over 10%").stdout(writer).status().unwrap();
    assert_eq!(status.code(), Some(3));
}

#[test]
fn the_gate_gives_no_pass_that_lost_samples_could_have_caused() {
    let scene = jobs(&[("base", [1000; 3]), ("slow", [1200; 3])]);
    for (number, (name, count, lost)) in
        (3..).zip([("hides", 960, 720), ("drops", 800, 600), ("few", 1000, 30)])
    {
        let mut spool = job(number, [count; 3]);
        spool.lose(lost);
        scene.add(name, spool);
    }
    for (arguments, code, words) in [
        ("base hides", 3, "cannot tell whether the total"),
        ("base hides --fail-on parse", 3, "cannot tell whether parse"),
        ("base hides --fail-on parse --shares", 3, "cannot tell whether parse"),
        ("drops base", 3, "cannot tell whether the total"),
        ("few slow", 3, "Failed: the total"),
        ("base few", 0, "Passed: the total"),
        ("hides base", 0, "Passed: the total"),
    ] {
        let message = scene.message(&format!("diff {arguments} --fail-over 10% -o out.md"), code);
        assert!(message.contains(words), "{arguments}: {message}");
    }
    assert_eq!(scene.json("diff base drops")["total"]["verdict"], "noise");
}

/// Jobs of two seconds that vary by up to 2%, under a timer with jitter.
#[test]
fn of_40_pairs_the_gate_fails_the_slower_and_not_the_equal() {
    let (scene, mut rng) = (Scene::shop(), fastrand::Rng::with_seed(1));
    let mut failures = [0, 0];
    for _ in 0..40 {
        for (name, length_us) in [("base", 2_000_000), ("equal", 2_000_000), ("slower", 2_400_000)]
        {
            let mut spool = Spool::new(Mode::Cpu, 0);
            let (thread, stack) = (spool.thread(1, 1, "shop"), spool.stack("main|work"));
            let (mut time_us, end_us) = (rng.u64(..10_000), length_us * rng.u64(980..=1020) / 1000);
            while time_us < end_us {
                spool.sample(time_us, thread, stack, State::Running, PERIOD);
                time_us += rng.u64(5000..=15_000);
            }
            scene.add(name, spool);
        }
        for (count, name) in failures.iter_mut().zip(["equal", "slower"]) {
            let output =
                scene.command(&format!("diff base {name} --fail-over 5%")).output().unwrap();
            assert!(matches!(output.status.code(), Some(0 | 3)), "{output:?}");
            *count += u32::from(!output.status.success());
        }
    }
    assert!(failures[0] <= 2 && failures[1] >= 38, "{failures:?}");
}

/// Three runs a side. `parse` doubles, and `check` grows by less than it varies.
pub fn runs() -> Scene {
    jobs(&[
        ("old/1.spool", [1000, 600, 1000]),
        ("old/2.spool", [1000, 1000, 1000]),
        ("old/3.spool", [1000, 1400, 1000]),
        ("new/1.spool", [2000, 1700, 1000]),
        ("new/2.spool", [2000, 1300, 1000]),
        ("new/3.spool", [2000, 900, 1000]),
    ])
}

#[test]
fn several_runs_are_averaged_and_how_they_vary_is_noise() {
    let scene = runs();
    assert_eq!(verdicts(&scene.json("diff old/2.spool new/2.spool"))["check"], "grew");
    let diff = scene.json("diff old new");
    assert_eq!([&verdicts(&diff)["parse"], &verdicts(&diff)["check"]], ["grew", "noise"]);
    assert_eq!([&diff["total"]["before"], &diff["total"]["after"]], [30e9, 43e9]);
    // Student's t for four degrees of freedom, times 4 s √(2/3).
    assert!((diff["total"]["noise"].as_f64().unwrap() / 9.068e9 - 1.0).abs() < 0.001, "{diff}");
    assert!(scene.run("diff old new").contains("vary by 13.3% before and 9.3% after"));
    let unsure = scene.run("diff old new --fail-over 10% --fail-on check");
    assert!(unsure.contains("more or longer runs are needed to be sure that check"), "{unsure}");
    // A copy is no further run.
    let listed = "diff --before old old/1.spool --after new/1.spool new/2.spool new/3.spool";
    assert_eq!(scene.json(listed), diff);
    assert_eq!(scene.json("diff old/2.spool new")["after"]["runs"], 3);
}

#[test]
fn a_service_is_compared_per_second_and_a_history_with_itself() {
    let scene = crate::inputs::history();
    let diff = scene.json("diff history --before-range 03:00..03:02 --after-range 2m..");
    assert_eq!(diff["basis"], "per-second");
    let expected = json!({
        "minute_0": "shrank", "minute_1": "shrank", "minute_2": "grew", "always": "noise", "main": "noise",
    });
    assert_eq!(verdicts(&diff), expected);
    assert_eq!([&diff["total"]["before"], &diff["total"]["after"]], [1e9, 1e9]);
    // Its spools are one run, and each is an excerpt.
    let longer = format!("diff {} history", crate::inputs::rotated(0));
    assert!(scene.run(&format!("{longer} --fail-over 1%")).contains("1.00 s/s → 1.00 s/s"));
    scene.message(&format!("{longer} --fail-over 1% --shares"), 0);
    scene.message(&format!("{longer} --fail-over 1% --per run"), 3);
    assert_eq!(scene.json(&longer)["after"]["runs"], 1);
    assert!(scene.message("diff history --before-range ..1m", 1).contains("--after-range"));
    assert!(
        scene.message("diff history --before-range 1m --after-range 1m..", 2).contains("FROM..TO")
    );
}

#[test]
fn rows_of_any_kind_match_although_ids_differ() {
    let scene = jobs(&[("a", [100; 3]), ("b", [200; 3])]);
    for by in ["thread", "process", "library"] {
        assert_eq!(
            verdicts(&scene.json(&format!("diff a b --by {by}"))),
            json!({ "shop": "grew" })
        );
    }
    let cgroups = verdicts(&scene.json("diff a b --by cgroup"));
    assert_eq!(cgroups, json!({ "/slice/1": "shrank", "/slice/2": "grew" }));
}

#[test]
fn markdown_has_the_verdict_and_keeps_names_as_text() {
    let scene = scene();
    scene.message("diff before.spool stackpulse.spool --fail-over 10% -o out.md", 3);
    let text = fs::read_to_string(scene.path("out.md")).unwrap();
    assert!(text.starts_with("**Total CPU time: 10.0 s → 20.0 s, +10.0 s (+100.0%)"), "{text}");
    assert!(
        text.contains("Failed: the total is up") && text.contains("| `grows` | 2.00 s | 10.0 s |")
    );

    let mut spool = Spool::new(Mode::Cpu, 0);
    let thread = spool.thread(1, 1, "shop");
    spool.run(thread, "`<img>\n[a](b)", 100);
    scene.add("odd.spool", spool);
    let text = scene.run("diff before.spool odd.spool --markdown");
    assert!(text.contains("| `` `<img>?[a](b) `` | 0 ns | 1.00 s | +1.00 s | new |"), "{text}");
}

#[test]
fn modes_are_neither_compared_nor_merged() {
    let scene = Scene::waits();
    scene.add("cpu.spool", {
        let mut spool = Spool::new(Mode::Cpu, 0);
        let thread = spool.thread(1, 1, "shop");
        spool.run(thread, "main", 1);
        spool
    });
    for (command, words) in [
        ("diff", ["no stream 'cpu'", "can choose wall"]),
        ("report", ["stream cpu (cpu.spool", "stream wall (stackpulse.spool"]),
    ] {
        let message = scene.message(&format!("{command} cpu.spool stackpulse.spool"), 1);
        assert!(words.iter().all(|it| message.contains(it)), "{message}");
    }
}
