//! `--mode resident`, on a program that takes known amounts.

use stackpulse_tests::{Folded, MB, Obedient, Session, wait_until};

fn folded(session: &Session, options: &str) -> Folded {
    Folded::parse(&session.run(&format!("export --format folded {options}")))
}

#[test]
fn resident_memory_is_that_which_was_mapped_and_is_still_there() {
    let session = Session::with("resident");
    let mut target = Obedient::start(&mut session.recorder("--mode resident -- ./run"));
    target.tell("take");
    target.tell("give");
    wait_until("the memory is seen to go", || {
        let held = folded(&session, "");
        let is_gone = held.only(";unmapped_later").total() == 0;
        is_gone && held.has_about(16 * MB, ";half_given_back")
    });
    target.finish();

    let kept = [("small_pages", 16), ("huge_pages", 16), ("file_pages", 16), ("moved_later", 16)];
    let [end, peak] = ["", "--at peak"].map(|options| folded(&session, options));
    end.assert_megabytes(&kept);
    end.assert_megabytes(&[("half_given_back", 16), ("unmapped_later", 0), ("in_its_place", 16)]);
    // It may have mapped a page of the C library.
    assert!(end.only(";only_read").total() < 2 * MB, "{end}");
    peak.assert_megabytes(&kept);
    peak.assert_megabytes(&[("main", 112), ("unmapped_later", 16), ("in_its_place", 0)]);
}

#[test]
fn resident_memory_from_before_is_told_and_that_without_faults_is_unattributed() {
    let session = Session::with("resident");
    let mut target = Obedient::start(&mut session.tool("./run"));
    target.tell("take");
    let arguments = format!("--mode resident --pid {}", target.running.pid());
    let mut recorder = session.start_recording(&arguments);
    let note = || {
        let notes = session.info()["notes"].to_string();
        notes.split_once("process had ")?.1.split_once(" MB")?.0.parse::<f64>().ok()
    };
    wait_until("it has looked at the process", || note().is_some());
    target.tell("populate");
    wait_until("the growth is seen", || folded(&session, "").has_about(64 * MB, "unattributed"));
    recorder.finish(libc::SIGTERM);
    assert!((117.0..122.0).contains(&note().unwrap()), "{:?}", note());
    assert!(folded(&session, "").has_about(64 * MB, "."));
}
