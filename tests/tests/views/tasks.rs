//! How the views treat the threads that stand for goroutines.

use stackpulse_tests::synthetic::{Spool, State};

use crate::scene::Scene;

const SECOND: u64 = 1_000_000_000;
const SERVE: &str = "net/http.(*conn).serve";

/// Ten seconds of a server, whose main goroutine sleeps for so many of them.
fn server(main_seconds: u64) -> Scene {
    let mut spool = Spool::with_streams(0, &["wall"], &[]);
    let [thread, main, workers] = [(1, "shop"), (0, "main goroutine"), (0, "goroutines")]
        .map(|(tid, name)| spool.thread(1, tid, name));
    let proxy = format!("{SERVE}|net/http.serverHandler.ServeHTTP|net/http.(*Transport).RoundTrip");
    for (thread, frames, state, reason, seconds) in [
        (thread, "runtime.schedule|runtime.findRunnable", State::Sleeping, "", 10),
        (main, "main.main|time.Sleep", State::Sleeping, "sleep", main_seconds),
        (
            workers,
            &format!("{SERVE}|main.queryDB|runtime.chanrecv1"),
            State::Sleeping,
            "chan receive",
            6000,
        ),
        (workers, &proxy, State::Sleeping, "select", 20),
        (workers, &format!("{SERVE}|bufio.(*Reader).Peek"), State::Sleeping, "IO wait", 10),
    ] {
        spool.select(0, &[("wait_reason", reason)][..usize::from(!reason.is_empty())]);
        let stack = spool.stack(frames);
        spool.sample(0, thread, stack, state, seconds * SECOND);
    }
    Scene::new(spool)
}

#[test]
fn only_waits_for_work_are_idle_however_long_the_others_are() {
    let reasons = |scene: Scene| {
        let folded = scene.run("export --format folded --hide-idle");
        let marker = |line: &str| line.rsplit(';').nth(1).unwrap().to_owned();
        folded.lines().map(marker).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(reasons(server(10)), "[chan receive] [select]");
    assert_eq!(reasons(server(5)), "[chan receive] [select] [sleep]");
}

#[test]
fn the_first_screen_has_the_share_without_idle_time() {
    let report = server(10).run("report");
    let row = report.lines().find(|line| line.contains("main.queryDB")).unwrap();
    assert!(
        report.contains("Not idle") && row.contains("99.2%") && row.contains("99.7%"),
        "{report}"
    );
}

#[test]
fn a_reason_is_a_frame_and_any_label_can_be_one() {
    let folded =
        server(10).run("export --format folded --focus [select] --split-by wait_reason,none");
    assert!(folded.starts_with(&format!("goroutines;[wait_reason=select];{SERVE};")), "{folded}");
    assert!(folded.ends_with(";[select];[sleeping] 20000000\n") && folded.lines().count() == 1);
}
