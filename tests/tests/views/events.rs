//! Streams of events in reports, and what a report says of the timer's blind spot.

use serde_json::json;
use stackpulse_tests::synthetic::{Mode, Spool, State};

use crate::scene::{Scene, assert_lines};

#[test]
fn cycles_and_instructions_give_their_ratio_for_each_function() {
    let mut spool = Spool::with_streams(0, &["cycles", "instructions", "written"], &[]);
    let thread = spool.thread(1, 1, "shop");
    for (stream, counts) in (0..).zip([[300, 100, 5], [75, 300, 5], [2, 0, 0]]) {
        spool.select(stream, &[]);
        for (frames, count) in ["main|chase", "main|add", "main|rare"].into_iter().zip(counts) {
            let stack = spool.stack(frames);
            (0..count).for_each(|at| spool.sample(at, thread, stack, State::Running, 1000));
        }
    }
    let scene = Scene::new(spool);
    assert_lines(
        &scene.run("report"),
        &[
            "Self Total Events Self IPC Total IPC Function Library",
            "74.1% 74.1% 300,000 0.25 0.25 chase shop",
            "24.7% 24.7% 100,000 3.00 3.00 add shop",
            "1.2% 1.2% 5,000 - - rare shop",
            "0.0% 100.0% 0 - 0.94 main shop",
        ],
    );
    let first = &scene.json("report --stream instructions")["rows"][0];
    assert_eq!(
        (&first["name"], &first["ipc"]),
        (&json!("add"), &json!({"self": 3.0, "total": 3.0}))
    );
    assert!(scene.run("report --stream written").contains("2 samples, 2.00 kB of written in"));
}

#[test]
fn time_with_interrupts_off_suggests_cycles() {
    for (count, is_told) in [(100, true), (10, false)] {
        let mut spool = Spool::new(Mode::Cpu, 0);
        let thread = spool.thread(1, 1, "shop");
        spool.run(thread, "main|parse", 300);
        spool.run(thread, "main|k:wake_up|k:_raw_spin_unlock_irqrestore", count);
        let message = Scene::new(spool).message("report", 0);
        let words = "25.0% of the time is in _raw_spin_unlock_irqrestore";
        assert_eq!([message.contains(words), message.contains("-e cycles")], [is_told; 2]);
    }
}
