//! `record --pid`, and the ways in which a recording ends.

use std::collections::BTreeSet;
use std::fs;

use stackpulse_tests::{Running, Session, succeed, wait_until};

fn start(case: &str) -> (Session, Running) {
    let session = Session::with(case);
    let target = session.start_target();
    (session, target)
}

/// Records a target until it has worked for a while.
fn record_work(session: &Session, target: &Running, options: &str) {
    let mut recorder = session.start_recording(&format!("--no-kernel {options}"));
    target.let_work(0.5);
    recorder.finish(libc::SIGTERM);
}

fn recorded(session: &Session, field: &str) -> BTreeSet<String> {
    let info = session.info();
    info["threads"].as_array().unwrap().iter().map(|thread| thread[field].to_string()).collect()
}

#[test]
fn descendants_are_recorded_unless_left_out_and_strangers_never() {
    let (session, target) = start("fork");
    let _stranger = session.start_target();
    let children = format!("/proc/{0}/task/{0}/children", target.pid());
    wait_until("it has forked", || !fs::read(&children).unwrap().is_empty());
    let (parent, child) = (target.pid().to_string(), fs::read_to_string(children).unwrap());

    record_work(&session, &target, &format!("--pid {parent}"));
    assert_eq!(recorded(&session, "pid"), [parent.clone(), child.trim().into()].into());
    record_work(&session, &target, &format!("--pid {parent} --no-children"));
    assert_eq!(recorded(&session, "pid"), [parent].into());
}

#[test]
fn a_threads_id_means_its_process() {
    let (session, mut target) = start("threads-named");
    session.wait_for_file("ready", &mut target);
    let threads = fs::read_dir(format!("/proc/{}/task", target.pid())).unwrap().flatten();
    let thread = threads.last().unwrap().file_name();
    record_work(&session, &target, &format!("--pid {}", thread.display()));
    assert_eq!(recorded(&session, "pid"), [target.pid().to_string()].into());
    assert!(recorded(&session, "tid").len() > 1);
}

#[test]
fn signals_and_the_targets_exit_leave_a_good_file() {
    for signal in [Some(libc::SIGINT), Some(libc::SIGTERM), None] {
        let (session, mut target) = start("pie");
        let mut recorder = session.start_recording(&format!("--no-kernel --pid {}", target.pid()));
        target.let_work(0.5);
        match signal {
            Some(signal) => recorder.signal(signal),
            None => target.signal(libc::SIGKILL),
        }
        assert!(recorder.wait().success());
        assert_eq!(target.is_alive(), signal.is_some());
        assert_eq!(session.info()["finished"], true);
        session.folded().at_least(80.0, ";main;outer;middle;leaf");
    }
}

#[test]
fn an_idle_target_gets_an_explanation() {
    let session = Session::empty();
    let target = Running::start(&mut session.tool("sleep 600"));
    let stat = format!("/proc/{}/stat", target.pid());
    wait_until("it sleeps", || fs::read_to_string(&stat).unwrap().contains("(sleep) S"));
    let message = succeed(&mut session.shell(&format!("$SP -d 1s --pid {} 2>&1", target.pid())));
    assert!(message.contains("no samples") && message.contains("--mode wall"), "{message}");
}

mod statistical {
    use std::time::{Duration, Instant};

    use stackpulse_tests::{likely, repeat_if_unlucky};

    #[test]
    fn after_kill_9_the_spool_has_names_and_lacks_two_seconds_at_most() {
        repeat_if_unlucky(|| {
            let (session, target) = super::start("pie");
            let mut recorder =
                session.start_recording(&format!("--no-kernel --pid {}", target.pid()));
            let start = Instant::now();
            // The kill must come at a time that owes nothing to the recorder's progress.
            std::thread::sleep(Duration::from_millis(3500));
            recorder.signal(libc::SIGKILL);
            let elapsed = start.elapsed().as_secs_f64();
            recorder.wait();

            let info = session.info();
            assert_eq!(info["finished"], false);
            let kept = info["duration_ns"].as_f64().unwrap() / 1e9;
            likely!(kept > elapsed - 2.0, "{kept} s are kept of {elapsed}");
            session.folded().at_least(90.0, ";main;outer;middle;leaf");
            Ok(())
        });
    }
}
