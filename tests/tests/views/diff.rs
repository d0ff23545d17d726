//! `diff`.

use stackpulse_tests::synthetic::{Mode, Spool};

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

#[test]
fn real_changes_are_set_apart_from_noise() {
    let scene = scene();
    let table = scene.run("diff before.spool stackpulse.spool");
    assert_lines(
        &table,
        &["20.0% 50.0% +30.0 ±5.8 grew grows", "5.0% 0.0% -5.0 ±1.5 shrank vanishes"],
    );
    assert!(table.contains("3 of 5 functions") && !table.contains("steady"), "{table}");
    let rows = &scene.json("diff before.spool stackpulse.spool")["rows"];
    assert_eq!([&rows[3]["name"], &rows[3]["verdict"]], ["steady", "noise"]);
    assert!(scene.run("diff before.spool before.spool").contains("0 of 5 functions"));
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
