//! How a spool becomes series: one in each request, many requests at once, and none twice.

use serde_json::{Value, json};
use stackpulse_tests::synthetic::{START, Spool};
use stackpulse_tests::{Session, wait_until};

use crate::backend::Backend;
use crate::{drain, idle_agent, leave, unix_seconds};

fn services(count: u64) -> Session {
    let session = Session::empty();
    leave(&session, 1, 60, |spool, _| {
        for number in 0..count {
            let thread = spool.thread_of(&format!("s{number:03}"), 10 + number, 10 + number, "t");
            spool.run(thread, "main", 1);
        }
    });
    session
}

#[track_caller]
fn assert_each_came_once(backend: &Backend, count: u64) {
    let name = |it: &Value| {
        let names = [&it["labels"]["service_name"], &it["resources"][0]["service.name"]];
        names.into_iter().find_map(Value::as_str).unwrap().to_owned()
    };
    let mut names = backend.accepted().iter().map(name).collect::<Vec<_>>();
    names.sort();
    assert_eq!(names, (0..count).map(|number| format!("s{number:03}")).collect::<Vec<_>>());
}

#[test]
fn a_server_that_holds_each_request_gets_many_at_once() {
    let session = services(100);
    let backends =
        ["pyroscope", "otlp"].map(|name| Backend::start(&session, name, &["flush"; 100]));
    let arguments =
        format!("--push-history --pyroscope {} --otlp {}", backends[0].url, backends[1].url);
    let (_sleeper, agent) = idle_agent(&session, &arguments);
    drain(&agent);
    for backend in &backends {
        assert_each_came_once(backend, 100);
        // At 500 ms each, 1,000 a minute take nine at once.
        let most = backend.requests().iter().filter_map(|it| it["held"].as_u64()).max().unwrap();
        assert!((9..=32).contains(&most), "{most} at once");
    }
}

#[test]
fn a_refusal_or_an_exit_among_requests_in_flight_repeats_none_of_the_others() {
    let session = services(40);
    let mut answers = ["200"; 30];
    (answers[4], answers[9], answers[10]) = ("429", "hang-up", "503");
    answers[20..].fill("flush");
    let backend = Backend::start(&session, "otlp", &answers);
    backend.answer_all("503");
    let arguments = format!("--push-history --otlp {}", backend.url);
    let (_sleeper, agent) = idle_agent(&session, &arguments);
    wait_until("some are held", || backend.requests().len() > 20);
    agent.stop();

    backend.answer_all("200");
    let (_sleeper, agent) = idle_agent(&session, &arguments);
    drain(&agent);
    assert_each_came_once(&backend, 40);
}

#[test]
fn a_stack_that_is_too_deep_for_the_server_keeps_its_leaf() {
    let frames = |range: std::ops::Range<u32>| range.map(|it| format!("f{it}")).collect::<Vec<_>>();
    let session = Session::empty();
    leave(&session, 1, 60, |spool, thread| {
        spool.run(thread, &frames(0..1000).join("|"), 2);
        spool.run(thread, &frames(0..1001).join("|"), 3);
    });
    let backends = ["pyroscope", "otlp"].map(|name| Backend::start(&session, name, &[]));
    let arguments =
        format!("--push-history --pyroscope {} --otlp {}", backends[0].url, backends[1].url);
    let (_sleeper, agent) = idle_agent(&session, &arguments);
    drain(&agent);
    let (whole, cut) = (frames(0..1000).join(";"), frames(2..1001).join(";"));
    for backend in &backends {
        let expected = json!({ &whole: 2, format!("[truncated];{cut}"): 3 });
        assert_eq!(backend.accepted()[0]["stacks"], expected);
    }
}

#[test]
fn spans_make_no_series_and_labels_only_so_many() {
    let session = Session::empty();
    leave(&session, 1, 60, |spool, _| {
        *spool = Spool::with_streams(unix_seconds() - 60 - START, &["cpu"], &[]);
        let (thread, trace) = (spool.thread(1, 1, "shop"), "ab".repeat(16));
        for number in 1..=103 {
            let (user, span) = (number.to_string(), format!("{number:016x}"));
            spool.select(0, &[("endpoint", "/cart"), ("trace_id", &trace), ("span_id", &span)]);
            spool.run(thread, "cart", 1);
            spool.select(0, &[("user", &user)]);
            spool.run(thread, "login", if number <= 99 { 2 } else { 1 });
        }
    });
    let backend = Backend::start(&session, "otlp", &[]);
    let (_sleeper, agent) = idle_agent(&session, &format!("--push-history --otlp {}", backend.url));
    drain(&agent);
    let all = backend.accepted();
    let with = |label: &str, count: u64| {
        let labels = json!({ format!("samples/count {label}"): count });
        all.iter().find(|it| it["labels"] == labels).unwrap_or_else(|| panic!("no {label}"))
    };
    assert_eq!(all.len(), 101);
    assert_eq!(with("endpoint=/cart", 103)["links"].as_object().unwrap().len(), 103);
    assert_eq!(with("user=[other]", 4)["stacks"], json!({ "login": 4 }));
}
