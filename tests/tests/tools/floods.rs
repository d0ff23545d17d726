//! Counts, bursts, and events that come by the million.

use std::process::Stdio;

use stackpulse_tests::{Running, Session};

const WRITE: &str = "syscalls:sys_enter_write";

#[test]
fn a_flood_fills_no_ring_even_while_the_reader_is_stopped() {
    let session = Session::with("known-events");
    let mut script = session.shell("read go || exec ./run 250000 0");
    let mut target = Running::start(script.stdin(Stdio::piped()));
    let mut recorder = session.start_recording(&format!("-e {WRITE} -p {}", target.pid()));
    recorder.suspend();
    drop(target.0.stdin.take());
    assert!(target.wait().success());
    recorder.signal(libc::SIGCONT);
    assert!(recorder.wait().success());
    let info = session.info();
    assert_eq!(info["lost"], 0);
    assert!(info["samples"].as_u64() < Some(20_000), "{info}");
    // The rate has halved with each part of the ring, so the last strata are long.
    assert!(info["weight"].as_u64().unwrap().abs_diff(1_002_500) < 250_000, "{info}");
}

#[test]
fn a_count_takes_one_event_in_so_many_and_keeps_the_total() {
    let session = Session::with("known-events");
    let events = format!("-e {WRITE} -c 20 -e {WRITE}/name=bytes/ --weight count -c 10");
    session.record(&format!("{events} -e sched:sched_process_exit -- ./run 2500 0"));
    // With one --weight, both streams of writes are in bytes. Each CPU may be off by one stratum.
    let cpus = std::thread::available_parallelism().unwrap().get() as u64;
    let info = session.info();
    for (stream, one_in) in info["streams"].as_array().unwrap().iter().zip([20, 10]) {
        let [weight, samples] = ["weight", "samples"].map(|key| stream[key].as_u64().unwrap());
        assert!(weight.abs_diff(10_990_175) <= cpus * one_in * 4096, "{stream}");
        assert!((samples * one_in).abs_diff(10_025) < 1000 + cpus * 100, "{stream}");
    }
    let exits = session.stream("sched:sched_process_exit");
    assert_eq!(exits.only(r";do_exit_\[k\]").total(), 1, "{exits}");
}

#[test]
fn a_burst_that_outruns_the_reader_loses_nothing_uncounted() {
    let (session, rounds) = (Session::with("known-events"), 25_000);
    let folded = session.record(&format!("-e {WRITE} -c 1 -- ./run {rounds} 0"));
    let lost = session.info()["lost"].as_u64().unwrap();
    assert_eq!(folded.total() + lost, rounds * 401 / 100);
}

mod statistical {
    use stackpulse_tests::{likely, repeat_if_unlucky};

    use super::*;

    /// Its records are several times what a CPU's rings hold.
    #[test]
    fn a_burst_is_exact_with_a_count_of_one() {
        repeat_if_unlucky(|| {
            let session = Session::with("known-events");
            let folded = session.record(&format!("-e {WRITE} -c 1 -- ./run 25000 0"));
            let whole = folded.only("^run;_start;.*;main;").total();
            likely!(whole == 100_250, "{}\n{folded}", session.info());
            Ok(())
        });
    }

    #[test]
    fn a_flood_keeps_the_totals_of_its_stacks() {
        repeat_if_unlucky(|| {
            let session = Session::with("known-events");
            let folded = session.record(&format!("-e {WRITE} -- taskset -c 0 ./run 500000 0"));
            let info = session.info();
            // The budget goes by the clock, so a slower machine takes more of the events.
            let budget = 150_000 + info["duration_ns"].as_u64().unwrap() / 60_000;
            likely!(info["lost"] == 0 && info["samples"].as_u64() < Some(budget), "{info}");
            for (name, truth) in [("small_writes", 1_500_000), ("large_write", 500_000)] {
                let total = folded.only(&format!("^run;_start;.*;main;{name};")).total();
                likely!(total.abs_diff(truth) < truth * 3 / 100, "{total} of {truth}:\n{folded}");
            }
            Ok(())
        });
    }
}
