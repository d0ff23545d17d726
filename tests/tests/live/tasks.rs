//! Parked goroutines, and the labels that programs give their samples.

use stackpulse_tests::{Folded, Running, Session};

fn start(fixture: &str, line: &str) -> (Session, Running) {
    let session = Session::with(fixture);
    let mut target = Running::start(&mut session.tool(line));
    session.wait_for_file("ready", &mut target);
    (session, target)
}

fn folded(session: &Session, options: &str) -> Folded {
    Folded::parse(&session.run(&format!("export stackpulse.spool --format folded {options}")))
}

#[test]
fn goroutines_have_their_labels_on_a_thread_and_off_it() {
    let (session, target) = start("goroutines", "./run workers 600");
    let mut recorder =
        session.start_recording(&format!("--mode wall --no-kernel --pid {}", target.pid()));
    session.wait_for_samples(1, r"^run;.*main\.compute;main\.spin");
    session.wait_for_samples(1, r"^goroutines.*main\.queryDB");
    recorder.finish(libc::SIGTERM);

    let all = folded(&session, "--split-by endpoint");
    let root = r"^goroutines created by main\.startWorkers;\[endpoint=/cart\];runtime\.goexit;";
    let leaf =
        r"main\.queryDB;runtime\.chanrecv1;runtime\.chanrecv;runtime\.gopark;\[chan receive\]";
    all.only(r"^goroutines.*main\.queryDB")
        .at_least(100.0, &format!(r"{root}.*{leaf};\[sleeping\]$"));
    all.only(r"main\.compute;main\.spin").at_least(100.0, r"^[^;]+;\[endpoint=/report\];");
    all.only("^goroutines")
        .at_most(0.0, r"endpoint.*main\.reserve|runtime\.(bgsweep|forcegchelper)");
}

#[test]
fn a_thread_has_its_span_and_its_process_a_service() {
    let (session, target) = start("otel", "./shared");
    let mut recorder = session.start_recording(&format!("--no-kernel --pid {}", target.pid()));
    ["cart$", "login$", "between$"].iter().for_each(|it| session.wait_for_samples(1, it));
    recorder.finish(libc::SIGTERM);

    let all = folded(&session, "--split-by service,route,span_id");
    all.at_least(100.0, r"^shared;\[service=shop\];");
    all.only(";cart$").at_least(100.0, r";\[route=/cart\];\[span_id=(a2){8}\];");
    all.only(";login$").at_least(100.0, r";\[route=/login\];\[span_id=(b2){8}\];");
    all.only(";between$").at_most(0.0, "route|span_id");
}
