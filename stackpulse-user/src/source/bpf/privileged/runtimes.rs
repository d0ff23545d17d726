//! Runtimes that appear while a capture runs.

use std::io::ErrorKind;

use stackpulse_common::config::PID_LIMIT;
use stackpulse_common::runtime::{Kinds, MAX_PROCESSES, Runtime};

use super::fixture::{Events, settings, start};
use super::probe::{Probe, fire, token_of};
use crate::model::{RawSample, Truncation, UserStack};
use crate::source::bpf::triggers::{Scheduler, Timer};

#[test]
fn samples_are_marked_until_their_runtime_is_loaded_and_none_is_missed() {
    let (mut events, mut outcomes) = (Events::default(), Vec::new());
    let (mut capture, mut runtimes) =
        start(&settings(vec![Box::new(Probe)]), &mut events.and(|_| {}));
    let memo = runtimes.mapped("PYTHON_MEMO").unwrap();
    let samplers = capture.samplers.clone();
    // Fires a batch, and returns what would become of its last stack if that reached its root.
    let mut fire_and_drain = |count: u64| {
        let first = outcomes.len() as u64;
        (first..first + count).for_each(fire);
        capture.drain(&mut events.and(|sample: &RawSample<'_>| {
            assert_eq!(token_of(sample), outcomes.len() as u64);
            let UserStack::Copied(context) = sample.user else { unreachable!() };
            outcomes.push(context.outcome(Ok(())));
        }));
        assert_eq!(outcomes.len() as u64, first + count);
        outcomes[outcomes.len() - 1]
    };
    assert_eq!(fire_and_drain(1), Ok(()));

    let pause = samplers.pause();
    let python = Runtime { kinds: Kinds::PYTHON, ..Runtime::default() };
    runtimes.set(std::process::id(), Some(&python)).unwrap();
    assert_eq!(fire_and_drain(1), Err(Truncation::NotRecorded));
    assert!(memo.get().is_none());
    drop(pause);
    let start = std::time::Instant::now();
    // With no pause, so that the probe fires while the sampler is replaced.
    while fire_and_drain(50).is_err() {
        assert!(start.elapsed().as_secs() < 180, "Python's code was never loaded");
    }
    assert!(memo.get().is_some());
}

#[test]
fn every_sampler_loads_with_every_set_of_runtimes() {
    let triggers =
        || settings(vec![Box::new(Timer { frequency: 99 }), Box::new(Scheduler::new(99))]);
    // OpenTelemetry's code is one step, which is checked apart from the others'.
    let sets = (0..Kinds::OTEL.bits()).filter_map(Kinds::from_bits);
    for kinds in sets.chain([Kinds::OTEL, Kinds::all()]) {
        let (capture, _) = crate::source::bpf::Capture::open(&triggers()).unwrap();
        capture.load_samplers(kinds).unwrap();
    }
}

#[test]
fn a_full_table_of_runtimes_is_an_error_and_a_note() {
    let mut events = Events::default();
    let settings = settings(vec![Box::new(Timer { frequency: 1 })]);
    let (mut capture, mut runtimes) = start(&settings, &mut events.and(|_| {}));
    // No process has such an id.
    let mut set = |number: u32| runtimes.set(PID_LIMIT + number, Some(&Runtime::default()));
    (0..MAX_PROCESSES).try_for_each(&mut set).unwrap();
    for number in MAX_PROCESSES..MAX_PROCESSES + 3 {
        assert_eq!(set(number).unwrap_err().kind(), ErrorKind::ArgumentListTooLong);
        capture.drain(&mut events.and(|_| {}));
    }
    capture.stop(&mut events.and(|_| {})).unwrap();
    let [first, last] = &events.notes[..] else { panic!("{:?}", events.notes) };
    assert!(first.contains("no room for 1 more") && last.contains("no room for 3 more"), "{last}");
    runtimes.set(PID_LIMIT + MAX_PROCESSES, None).unwrap();
}
