//! Python's threads: their stacks, lines and names, and the global lock. The program is
//! `tests/workloads/python/threads.py`.

use stackpulse_tests::Runtime::Python;
use stackpulse_tests::{Attempt, CallGraph, Folded, Session, Verdict, fail, likely, python};

const WORKER: &str = "^a worker with a long name é[0-4];";

fn record(line: &str, seconds: f64, options: &str) -> (Session, Folded) {
    let session = Session::with("python");
    let target = python::start(&session, &format!("{line} -S threads.py"));
    let folded = session.record_work(&target, seconds, &format!("--no-lines {options}"));
    (session, folded)
}

fn filtered(session: &Session, filters: &str) -> Folded {
    Folded::parse(&session.run(&format!("export --format folded {filters}")))
}

/// Every thread has its name, whole stacks and true lines.
fn check_stacks(version: &str, seconds: f64) -> Verdict {
    let (session, folded) = record(&Python.program(version), seconds, "-F 4999 --no-kernel");
    let graph = CallGraph::new(r"^(\w+) \(threads\.py\)$", &["work;heavy;spin", "work;light;spin"]);
    let verdict = graph.judge(&folded.only(r";work \("));
    verdict.check(99.0);
    folded.at_least(99.0, &format!(r"{WORKER}.*;work \("));
    for (function, lines) in
        [("spin", &[8, 9][..]), ("heavy", &[14]), ("light", &[19]), ("work", &[25, 26])]
    {
        let focus: Vec<String> =
            lines.iter().map(|it| format!("--focus threads.py:{it}")).collect();
        let [all, on_lines] = [&folded, &filtered(&session, &focus.join(" "))]
            .map(|stacks| stacks.only(&format!(r";{function} \(")).total());
        assert!(
            100 * on_lines >= 98 * all,
            "{version}: {on_lines} of {all} in {function} have its lines"
        );
    }
    verdict
}

/// The workers sleep for nothing but the lock, and the sleeper never for that.
fn check_lock(line: &str) -> Session {
    let (session, folded) = record(line, 0.4, "--mode wall");
    let asleep = folded.only(r"^a worker.*;(heavy|light) \(.*\[(sleeping|gil-wait)\]$");
    asleep.at_least(99.0, &format!(r"{WORKER}.*\[gil-wait\]$"));
    folded.only("^sleeper;").at_least(80.0, r"\[sleeping\]$");
    let in_evaluator = r";spin \(threads.py\)$";
    let [all, held] =
        [&folded, &filtered(&session, "--where gil=held")].map(|it| it.only(in_evaluator).total());
    assert!(all > 0 && 100 * held >= 95 * all, "{line}: {held} of {all} hold the lock");
    filtered(&session, "--where gil=released").at_least(50.0, "^(sleeper|python3);");
    session
}

fn check(version: &str) {
    check_stacks(version, 0.2);
    let needs_option = version.ends_with('t');
    check_lock(&(Python.program(version) + if needs_option { " -X gil=1" } else { "" }));
}

fn split(version: &str) -> Attempt {
    check_stacks(version, 0.6).likely_three_to_one("heavy", "light")
}

#[test]
fn python_3_10() {
    check("3.10");
}

#[test]
fn python_3_12() {
    check("3.12");
}

#[test]
fn python_3_14t() {
    check("3.14t");
}

#[test]
fn python_3_15() {
    check("3.15");
}

#[test]
fn the_views_tell_of_the_lock_of_a_stripped_python() {
    let session = check_lock(&Python.program("debian"));
    for (arguments, expected) in [
        ("info", "GIL: "),
        ("report", "gil-wait"),
        ("report --by state", "gil-wait"),
        ("report --by label:gil", "held"),
        ("report --by thread --state gil-wait --hide-idle", "a worker with a long name é4"),
        ("export --format firefox", "[gil-wait]"),
    ] {
        let text = session.run(arguments);
        assert!(text.contains(expected) && !text.contains("[gil="), "{arguments}: {text}");
    }
}

#[test]
fn a_free_threaded_python_has_no_lock_to_tell_of() {
    let (session, folded) = record(&Python.program("3.14t"), 0.2, "--mode wall");
    folded.at_most(0.0, "gil-wait");
    assert_eq!(filtered(&session, "--where gil=").total(), folded.total());
}

#[test]
fn threads_have_their_names_in_another_pid_namespace() {
    let session = Session::with("python");
    let line =
        format!("unshare --pid --fork --kill-child {} -S threads.py", Python.program("3.13"));
    let unshare = python::start(&session, &line);
    let pid =
        std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", unshare.pid())).unwrap();
    let mut recorder = session.start_recording(&format!("--no-lines --pid {pid}"));
    session.wait_for_samples(30, r";work \(");
    recorder.finish(libc::SIGTERM);
    session.folded().only(r";work \(").at_least(100.0, WORKER);
}

/// Builds a program that has CPython's structures, and musl for its C library.
fn impostor(options: &str) -> Session {
    let (session, prefix) = (Session::with("python"), Python.prefix("3.14"));
    let headers = prefix.join("include/python3.14");
    let line =
        format!("musl-gcc -O1 -static impostor.c -o impostor -I {} {options}", headers.display());
    fail(&mut session.tool(&line), 0);
    session
}

#[test]
fn a_wait_for_the_lock_is_known_with_musl_too() {
    let session = impostor("");
    let target = python::start(&session, "./impostor wait");
    let folded = session.record_work(&target, 0.3, "--mode wall --no-lines");
    folded.only("^waiter;").at_least(80.0, r"\[gil-wait\]$");
    folded.only("^other;").at_least(80.0, r"\[sleeping\]$");
}

#[test]
fn damaged_structures_give_bounded_stacks() {
    let session = impostor("");
    let target = python::start(&session, "./impostor damage");
    let folded = session.record_work(&target, 0.4, "-F 2999 --no-lines --no-kernel");
    folded.at_least(20.0, r";fake \(fake\)");
    folded.at_least(0.5, r";\[truncated\];");
    assert!(folded.0.iter().all(|(stack, _)| stack.split(';').count() < 2100));
}

#[test]
fn a_future_version_gives_one_note_and_no_advice_on_debug_files() {
    let session = impostor("-s -DVERSION=0x036300f0");
    let target = python::start(&session, "./impostor wait");
    session.record_work(&target, 0.2, "--no-lines").at_most(0.0, "fake");
    let info = session.run("info");
    assert_eq!(info.matches("impostor is CPython 3.99, so it shows native").count(), 1, "{info}");
    assert!(!info.contains("debug files"), "{info}");
}

mod statistical {
    use stackpulse_tests::repeat_if_unlucky;

    use super::*;

    /// The wait is long only if its turns of 5 ms are merged. A busy machine can break it up.
    #[test]
    fn a_long_wait_for_the_lock_is_one_and_is_blamed_on_the_holder() {
        // With one of these, the last turn is under a millisecond.
        for ms in 300..305 {
            repeat_if_unlucky(|| {
                let session = Session::with("python");
                let record = "record -q --wakers --min-wait 20ms -- /usr/bin/python3 hog.py";
                let printed = session.run(&format!("{record} {ms}"));
                let waits = filtered(&session, "--wakers").only(r";tick \(.*\[gil-wait\]");
                let blamed = waits.only(r"\[woken by hogger\];.*;hog \(hog.py\)").total();
                likely!(blamed > 150_000, "{blamed} of {printed}:\n{waits}");
                waits.at_most(0.0, "woken by timer");
                Ok(())
            });
        }
    }

    #[test]
    fn a_split_of_three_to_one_is_found() {
        for version in ["3.10", "3.14t", "3.15"] {
            repeat_if_unlucky(|| split(version));
        }
    }

    #[test]
    fn each_of_five_threads_waits_for_the_lock_for_four_fifths_of_its_time() {
        repeat_if_unlucky(|| {
            let (_, folded) = record(&Python.program("3.15"), 1.0, "--mode wall");
            let share = folded.only("^a worker").percent(r"\[gil-wait\]$");
            likely!((share - 80.0).abs() <= 3.0, "they wait for {share}%");
            Ok(())
        });
    }
}

mod full {
    #[test]
    fn the_other_versions() {
        ["3.11", "3.13", "3.13t", "3.14"].into_iter().for_each(super::check);
    }

    mod statistical {
        use stackpulse_tests::repeat_if_unlucky;

        #[test]
        fn the_other_versions_have_the_split() {
            for version in ["debian", "3.11", "3.12", "3.13", "3.13t", "3.14"] {
                repeat_if_unlucky(|| crate::python_threads::split(version));
            }
        }
    }
}
