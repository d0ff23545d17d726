//! A Flask service under gunicorn, with a planted lock. `tests/workloads/flask` has it.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::Value;
use stackpulse_tests::{Running, Session, installed, wait_until};

fn order(session: &Session) -> std::io::Result<bool> {
    let (mut stream, mut answer) = (UnixStream::connect(session.path("socket"))?, String::new());
    stream.write_all(b"GET /orders HTTP/1.0\r\n\r\n")?;
    stream.read_to_string(&mut answer).map(|_| answer.contains(" 200 "))
}

#[test]
fn the_summary_names_the_line_that_waits_for_the_lock() {
    let (session, gunicorn) = (Session::with("flask"), installed("flask/bin/gunicorn"));
    let options = "--bind unix:socket --threads 16 --no-control-socket --log-level error app:app";
    let server = Running::start(&mut session.tool(&format!("{} {options}", gunicorn.display())));
    wait_until("the shop answers", || order(&session).unwrap_or(false));

    let has_ended = AtomicBool::new(false);
    let recorded = std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                while !has_ended.load(Relaxed) {
                    assert!(order(&session).unwrap());
                }
            });
        }
        let output = session.command(&format!("--mode wall -d 2s -p {}", server.pid())).output();
        has_ended.store(true, Relaxed);
        output.unwrap()
    });
    assert!(recorded.status.success(), "{recorded:?}");

    let source = fs::read_to_string(session.path("app.py")).unwrap();
    let line = 1 + source.lines().position(|it| it.ends_with("# contended")).unwrap();
    for screen in [String::from_utf8(recorded.stderr).unwrap(), session.run("report")] {
        let first = screen.lines().skip_while(|it| !it.contains("Share")).nth(1).unwrap();
        let parts = [&format!(" app.py:{line} "), "reserve (app.py)", "sleeping in", "lock"];
        assert!(parts.iter().all(|part| first.contains(part)), "{screen}");
    }

    let json = |options: &str| -> Value {
        serde_json::from_str(&session.run(&format!("report --json {options}"))).unwrap()
    };
    let caller = &json("--callers orders")["callers"][0]["name"];
    assert_eq!(caller, "Flask.dispatch_request (flask/app.py)");
    let asleep = |options: &str| json(&format!("--state sleeping {options}"))["profile"].clone();
    let lock = format!("--focus app.py:{line}");
    // Gunicorn's master waits for signals in such a queue too, and is no worker of a pool.
    let no_job = "--focus _queue_SimpleQueue_get --ignore arbiter.py";
    assert_eq!(asleep(&format!("{lock} --hide-idle")), asleep(&lock));
    assert!(asleep(no_job)["weight"].as_u64() > Some(5_000_000_000));
    assert_eq!(asleep(&format!("{no_job} --hide-idle"))["weight"], 0);
}
