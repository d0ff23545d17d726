//! Debian's stripped Python. `tests/workloads/python/work.py` has the scenes.

use stackpulse_tests::{Session, in_guest, python};

#[test]
fn python_and_c_call_each_other() {
    let session = Session::with("python");
    let target = python::start(&session, "bin/python3 -S work.py sort 600");
    let folded = session.record(&format!("--pid {} -d {}", target.pid(), 2 + u8::from(in_guest())));
    python::check_sort(&folded);
}

#[test]
fn python_frames_follow_generators_coroutines_threads_and_forks() {
    let session = Session::with("python");
    let seconds = if in_guest() { 2 } else { 1 };
    python::check_mixed(
        &session,
        &session.record(&format!("-- bin/python3 -S work.py mixed {seconds}")),
    );
}
