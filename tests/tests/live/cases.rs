//! Programs with known stacks. `tests/cases/README.md` describes a case.

use std::fs;

use stackpulse_tests::{Attempt, Folded, Session};

include!(concat!(env!("OUT_DIR"), "/cases.rs"));

#[test]
fn code_on_huge_pages_is_also_found_after_attaching() {
    let session = Session::with("huge-page-text");
    fs::write(session.path("attach"), "").unwrap();
    check_in(&session, "bpf").unwrap();
}

fn check(name: &str, capture: &str) -> Attempt {
    check_in(&Session::with(name), capture)
}

fn check_in(session: &Session, capture: &str) -> Attempt {
    let own = fs::read_to_string(session.path(format!("expect-{capture}")));
    let expectations = own.or_else(|_| fs::read_to_string(session.path("expect"))).unwrap();
    let lines = expectations.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let mut lines = lines.map(|line| line.split_once('\t').unwrap()).peekable();
    let seconds = lines.next_if(|line| line.0 == "seconds").map_or("1", |line| line.1);
    let folded = record(session, seconds.parse().unwrap(), &format!("--capture {capture}"));
    assert!(folded.total() >= 30, "too few samples:\n{folded}");

    let (mut groups, mut attempt) = (vec![folded.only("")], Ok(()));
    for (bound, pattern) in lines {
        if bound == "reason" {
            let truncated = &session.info()["truncated"];
            let is_given = |reason: &str| truncated[reason].as_u64() > Some(0);
            assert!(pattern.split(' ').any(is_given), "no {pattern} in {truncated}");
            continue;
        }
        if bound == "each" {
            let threads = pattern.split(' ').map(|name| (name, folded.only(&format!("^{name};"))));
            let threads = threads.inspect(|it| assert!(it.1.total() > 0, "no {}:\n{folded}", it.0));
            groups = threads.map(|it| it.1).collect();
            continue;
        }
        for group in &groups {
            match bound.strip_prefix('~') {
                Some(bound) => attempt = attempt.and(compare(group, bound, pattern)),
                None => compare(group, bound, pattern).unwrap_or_else(|miss| panic!("{miss}")),
            }
        }
    }
    attempt
}

fn record(session: &Session, seconds: f64, options: &str) -> Folded {
    let folded = if session.path("attach").exists() {
        let mut target = session.start_target();
        session.wait_for_file("ready", &mut target);
        session.record_work(&target, seconds, options)
    } else {
        session.record(&format!("{options} -- ./run {seconds}"))
    };
    if let Ok(map) = fs::read_link(session.path("perf.map")) {
        let _ = fs::remove_file(map);
    }
    folded
}

fn compare(folded: &Folded, bound: &str, pattern: &str) -> Attempt {
    match bound.strip_prefix("<=") {
        Some(most) => folded.likely_at_most(most.parse().unwrap(), pattern),
        None => folded.likely_at_least(bound.parse().unwrap(), pattern),
    }
}
