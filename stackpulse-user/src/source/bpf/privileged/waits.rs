//! The scheduler's hooks beside the thread scan.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use aya::maps::{HashMap, Map, MapData};
use stackpulse_common::wait::{CHANGING, Clock, state};
use stackpulse_tests::{Running, wait_until};

use super::fixture::{Events, settings, start};
use crate::model::{Occasion, RawSample, Times};
use crate::source::bpf::triggers::Scheduler;
use crate::source::bpf::{Capture, ScanPurpose};

fn own_tid() -> u32 {
    rustix::thread::gettid().as_raw_pid() as u32
}

#[test]
fn a_cpu_without_a_ring_counts_losses_and_keeps_time() {
    const SLEEPS: u64 = 20;
    // As if every CPU had come online after the start. The scan's is then the only ring.
    let settings = settings(vec![Box::new(Scheduler::new(99))]);
    let (mut capture, _) = Capture::open_on(&[], &settings).unwrap();
    capture.targets().add(std::process::id());
    let mut events = Events::default();
    let own_samples = std::cell::Cell::new(0);
    let check =
        |sample: &RawSample<'_>| own_samples.update(|it| it + u32::from(sample.tid == own_tid()));
    capture.start(&mut events.and(check)).unwrap();
    for _ in 0..SLEEPS {
        std::thread::sleep(Duration::from_millis(2));
    }
    capture.stop(&mut events.and(check)).unwrap();
    // This thread waits for the two scans, which may find it. Any more would be the hooks'.
    assert!(own_samples.get() <= 2, "{own_samples:?}");
    assert!(events.lost >= SLEEPS / 2, "{}", events.lost);
    let (_, last) = events.times.iter().rfind(|(_, times)| times.tid == own_tid()).unwrap();
    assert!(last.totals.iter().sum::<u64>() >= SLEEPS * 2_000_000, "{last:?}");
    assert!(last.totals[1] > 0, "{last:?}");
}

/// The totals add up to the start of the current wait, or for a running thread at least to the time
/// of the report. A clock that was read in the middle of a change lacks its last interval.
fn adds_up(time_ns: u64, times: &Times) -> bool {
    let end_ns = times.opened_ns + times.totals.iter().sum::<u64>();
    times.wait.map_or(end_ns >= time_ns, |wait| end_ns == wait.since_ns)
}

#[test]
fn scanned_totals_add_up_while_threads_switch() {
    let (mut events, is_over) = (Events::default(), AtomicBool::new(false));
    let settings = settings(vec![Box::new(Scheduler::new(1))]);
    let (mut capture, _) = start(&settings, &mut events.and(|_| {}));
    let mut scanned = Ok(());
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    std::thread::yield_now();
                }
            });
        }
        let start = std::time::Instant::now();
        while scanned.is_ok() && start.elapsed() < Duration::from_secs(1) {
            scanned = capture.scan_threads(ScanPurpose::Poll, &mut events.and(|_| {}));
        }
        is_over.store(true, Relaxed);
    });
    scanned.unwrap();
    events.times.retain(|(_, times)| times.occasion == Occasion::Poll);
    assert!(events.times.iter().any(|(_, times)| times.wait.is_some()));
    assert_eq!(events.times.iter().find(|(time_ns, times)| !adds_up(*time_ns, times)), None);
}

/// A hook's change takes nanoseconds, so the test itself leaves a sleeper's clock in the middle of one.
#[test]
fn a_scan_leaves_out_a_clock_that_is_being_changed() {
    type Bytes = [u8; size_of::<Clock>()];
    let sleeper = Running::start(std::process::Command::new("sleep").arg("600"));
    let (mut capture, _) = Capture::open(&settings(vec![Box::new(Scheduler::new(99))])).unwrap();
    capture.targets().add(sleeper.pid());
    capture.start(&mut Events::default().and(|_| {})).unwrap();
    let mut clocks: HashMap<MapData, u64, Bytes> =
        capture.samplers.with_loader(|loader| loader.typed("CLOCKS", Map::HashMap)).unwrap();
    let mut polls = || {
        let mut events = Events::default();
        capture.scan_threads(ScanPurpose::Poll, &mut events.and(|_| {})).unwrap();
        events.times.iter().filter(|(_, times)| times.occasion == Occasion::Poll).count()
    };
    let only = |clocks: &HashMap<MapData, u64, Bytes>| {
        let (task, bytes) = clocks.iter().next().unwrap().unwrap();
        (task, bytemuck::cast::<_, Clock>(bytes))
    };
    let (call, nanosleep) =
        (format!("/proc/{}/syscall", sleeper.pid()), format!("{} ", libc::SYS_clock_nanosleep));
    wait_until("it sleeps", || std::fs::read_to_string(&call).unwrap().starts_with(&nanosleep));
    wait_until("its clock says so", || polls() == 1 && only(&clocks).1.state != state::RUNNING);

    let (task, whole) = only(&clocks);
    for (since_ns, expected) in [(CHANGING, 0), (whole.since_ns, 1)] {
        clocks.insert(task, bytemuck::cast::<_, Bytes>(Clock { since_ns, ..whole }), 0).unwrap();
        assert_eq!(polls(), expected);
    }
}
