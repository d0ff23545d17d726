//! Debian's stripped Python. `tests/workloads/python/work.py` has the scenes.

use stackpulse_tests::{Session, python};

#[test]
fn python_and_c_call_each_other() {
    let session = Session::with("python");
    let target = python::start(&session, "bin/python3 -S work.py sort 600");
    python::check_sort(&session.record_work(&target, 1.0, ""));
}

#[test]
fn python_frames_follow_generators_coroutines_threads_and_forks() {
    let session = Session::with("python");
    python::check_mixed(&session, &session.record("-- bin/python3 -S work.py mixed 1.5"));
}
