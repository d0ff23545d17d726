//! What the tests of probes on the host and in the guests share.

use serde_json::Value;

use crate::{Folded, Session};

/// How many calls of a stream pass the filters in `options`.
#[must_use]
pub fn count_calls(session: &Session, options: &str) -> u64 {
    let report = session.run(&format!("report --durations --json {options}"));
    let report: Value = serde_json::from_str(&report).expect("JSON");
    let buckets =
        report["histogram"].as_array().unwrap_or_else(|| panic!("no histogram in {report}"));
    buckets.iter().map(|bucket| bucket["count"].as_u64().expect("a count")).sum()
}

/// Ten of `count` requests take 40 ms: five compute and five sleep. On a busy machine, others are
/// slow because they wait for a CPU.
pub fn find_the_slow_requests(count: u64) {
    let session = Session::with("probed");
    let options =
        format!("-q -F 499 -c {} --calls handle --slower-than 20ms", count.div_ceil(5000));
    // A few requests may hold no sample.
    let has_fast_samples = count >= 100_000;
    let modes = if has_fast_samples { "--mode cpu,wall" } else { "" };
    session.run(&format!("{options} {modes} -- ./run requests {count}"));
    for cause in ["rebuild_index", "usleep"] {
        assert_eq!(count_calls(&session, &format!("--focus {cause}")), 5, "{}", session.folded());
    }
    let slow = session.folded().only(r"^run;[^\[]*;main;requests;rare_request;");
    assert!(slow.total() >= 400_000, "{slow}");
    let all = count_calls(&session, "--stream calls:handle");
    assert!(all.abs_diff(count) <= count * 3 / 100, "{all} calls");

    let within = |stream: &str, kind: &str| {
        Folded::parse(
            &session.run(&format!("export --format folded --stream {stream} --where call={kind}")),
        )
    };
    let slow = within("wall", "slow");
    assert!(slow.only(";rare_request;rebuild_index").total() > 0, "{slow}");
    assert!(slow.only(";rare_request;usleep;.*nanosleep").total() > 0, "{slow}");
    if has_fast_samples {
        // These calls take microseconds, so their samples need their exact instants.
        for fast in ["cpu", "wall"].map(|stream| within(stream, "fast")) {
            assert!(
                fast.only(";usual_request;").total() > 0 && fast.only("rare_request").total() == 0,
                "{fast}"
            );
        }
        let changes = session.run(
            "diff stackpulse.spool --stream cpu --before-where call=fast --after-where call=slow",
        );
        assert!(changes.contains("rebuild_index"), "{changes}");
        // A good part of the time passes in the kernel's copies of the probed instructions.
        session.stream("wall").at_most(2.0, r"\[truncated");
    }
}
