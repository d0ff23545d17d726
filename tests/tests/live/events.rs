//! `-e`, on a program whose events are known: `tests/workloads/known-events.c`.

use stackpulse_tests::{Folded, Session};

const MAIN: &str = "^run;_start;([^;]+;){1,3}main";
const WRITE: &str = "syscalls:sys_enter_write";

/// Of the small writes, the large ones and those that fail, on whole stacks.
fn totals(folded: &Folded) -> [u64; 3] {
    ["small_writes", "large_write", "failed_write"]
        .map(|name| folded.only(&format!("{MAIN};{name};[^;]*write$")).total())
}

#[test]
fn every_event_is_counted_on_its_whole_stack() {
    let session = Session::with("known-events");
    let events = format!("-e {WRITE},faults:u -e syscalls:sys_exit_write --weight ret -c 1");
    session.record(&format!("--mode cpu {events} -- ./run 200 300"));
    assert_eq!(totals(&session.stream(WRITE)), [600, 200, 2]);
    // An error is no number of bytes.
    assert_eq!(totals(&session.stream("syscalls:sys_exit_write")), [60_000, 819_200, 0]);
    let faults = session.stream("faults:u");
    assert_eq!(faults.only(&format!("{MAIN};fault;touch$")).total(), 300, "{faults}");

    let info = session.info();
    let streams = info["streams"].as_array().unwrap().iter();
    let streams: Vec<_> =
        streams.map(|it| ["name", "unit"].map(|key| it[key].as_str().unwrap())).collect();
    let exit = ["syscalls:sys_exit_write", "bytes"];
    assert_eq!(streams, [["cpu", "nanoseconds"], [WRITE, "events"], ["faults:u", "events"], exit]);
}

mod statistical {
    use stackpulse_tests::{likely, repeat_if_unlucky};

    use super::*;

    /// The kernel's clock is a counter that every machine has.
    #[test]
    fn a_counter_weighs_its_period() {
        repeat_if_unlucky(|| {
            let session = Session::with("pie");
            session
                .record("--mode cpu -e software/config=0,period=2000000,name=ticks/ -- ./run 0.6");
            let streams = &session.info()["streams"];
            let [cpu, ticks] = [0, 1].map(|at| streams[at]["weight"].as_u64().unwrap());
            assert_eq!(ticks, streams[1]["samples"].as_u64().unwrap() * 2_000_000);
            likely!(ticks.abs_diff(cpu) < cpu / 4, "{ticks} ticks in {cpu} ns");
            session.stream("ticks").likely_at_least(80.0, MAIN)
        });
    }
}
