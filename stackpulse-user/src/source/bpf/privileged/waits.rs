//! The scheduler's hooks beside the thread scan.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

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
    let settings = settings(vec![Box::new(Scheduler { frequency: 99 })]);
    let (mut capture, _) = Capture::open_on(&[], &settings).unwrap();
    capture.targets().add(std::process::id());
    let mut events = Events::default();
    // This thread runs during scans, so only the hooks could have sampled it.
    let check = |sample: &RawSample<'_>| assert_ne!(sample.tid, own_tid());
    capture.start(&mut events.and(check)).unwrap();
    for _ in 0..SLEEPS {
        std::thread::sleep(Duration::from_millis(2));
    }
    capture.stop(&mut events.and(check)).unwrap();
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
fn a_scan_never_reports_a_clock_that_is_being_changed() {
    let (mut events, is_over) = (Events::default(), AtomicBool::new(false));
    let settings = settings(vec![Box::new(Scheduler { frequency: 1 })]);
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
        while scanned.is_ok() && start.elapsed() < Duration::from_secs(2) {
            scanned = capture.scan_threads(ScanPurpose::Poll, &mut events.and(|_| {}));
        }
        is_over.store(true, Relaxed);
    });
    scanned.unwrap();
    events.times.retain(|(_, times)| times.occasion == Occasion::Poll);
    assert!(events.times.iter().any(|(_, times)| times.wait.is_some()));
    assert_eq!(events.times.iter().find(|(time_ns, times)| !adds_up(*time_ns, times)), None);
}
