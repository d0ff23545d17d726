//! The README's commands, in their order, on a program that is slow, waits and grows.

use std::fs;

use stackpulse_tests::manual::{Call, Page};
use stackpulse_tests::{Running, Session, succeed, wait_until};

/// The view that answers a command's question, and the function of `three-faults.c` that it must name.
fn answer(call: &Call) -> (&'static str, &'static str) {
    if call.has("--wakers") || call.has("--blame") {
        ("report --blame", "hold_lock")
    } else if call.has("resident") || call.has("--leaks") {
        ("report --leaks", "leak_block")
    } else {
        ("report", "burn_cpu")
    }
}

/// Records a new process until the answer is in the spool, and then presses Ctrl-C.
fn attach(session: &Session, call: &Call) {
    let _ = fs::remove_file(session.path("stackpulse.spool"));
    let target = Running::start(&mut session.tool("./program 60"));
    let mut command = session.command("");
    command.args(call.with(&[("1234", &target.pid().to_string())]));
    // The spool of an export is then in the folder too.
    let mut recorder = Running::start(command.env("TMPDIR", session.path("")));
    let (view, function) = answer(call);
    let mut seen = 0;
    wait_until(&format!("{call} has recorded {function}"), || {
        let mut files = fs::read_dir(session.path("")).unwrap().flatten().map(|it| it.path());
        let spool = files.find(|path| path.extension().is_some_and(|it| it == "spool"));
        let has_answer = spool.is_some_and(|spool| {
            let len = fs::metadata(&spool).map_or(0, |it| it.len());
            let read = || session.command(view).arg(&spool).output().unwrap().stdout;
            std::mem::replace(&mut seen, len) != len
                && String::from_utf8_lossy(&read()).contains(function)
        });
        has_answer || !recorder.is_alive()
    });
    // With only a sample or two, any function could be the hottest.
    target.let_work(0.2);
    if recorder.is_alive() {
        recorder.signal(libc::SIGINT);
    }
    assert!(recorder.wait().success(), "{call}");
}

#[test]
fn each_question_gets_its_answer() {
    let (session, mut answered) = (Session::with("three-faults"), Vec::new());
    fs::rename(session.path("run"), session.path("program")).unwrap();
    for call in Page::read("README.md").commands("stackpulse-user") {
        let run = || succeed(session.command("").args(&call.arguments));
        let mut shown = match &*call.arguments[0] {
            // The suites `agent` and `views` have these.
            "agent" | "diff" | "serve" => continue,
            "annotate" | "report" => Some(run()),
            _ if call.has("--all") || call.has("-a") => panic!("{call} would record the host"),
            _ if call.has("1234") => {
                attach(&session, &call);
                None
            }
            _ => {
                assert!(call.has("./program"), "{call} has a target that is not the test's");
                run();
                None
            }
        };
        if call.has("cpu.html") {
            shown = Some(fs::read_to_string(session.path("cpu.html")).unwrap());
            succeed(&mut session.shell("rm cpu.html*"));
        }
        if let Some(shown) = shown {
            let function = answer(&call).1;
            assert!(shown.contains(function), "{call} does not show {function}:\n{shown}");
            answered.push(function);
        }
    }
    answered.dedup();
    assert_eq!(answered, ["burn_cpu", "hold_lock", "leak_block"]);
}
