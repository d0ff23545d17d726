//! Recordings through their renewals.

use std::process::Command;
use std::time::Duration;

use stackpulse_tests::Running;

use super::{Options, Recording, Target};
use crate::model::{Mode, Tables};
use crate::pipeline::MemorySink;

/// The depth and the total weight of the heaviest stack, and the duration.
fn heaviest(sink: &MemorySink) -> (usize, f64, f64) {
    let (mut all, mut tables) = (sink.take(), Tables::default());
    tables.absorb(&mut all);
    let stack = all.samples.iter().max_by_key(|sample| sample.weight).unwrap().stack;
    let own = all.samples.iter().filter(|sample| sample.stack == stack);
    let weight: u64 = own.map(|sample| sample.weight).sum();
    (tables.walk(stack).count(), weight as f64, all.summary.unwrap().duration_ns as f64)
}

#[test]
fn a_wait_goes_on_through_a_renewal() {
    let sleeper = Running::start(Command::new("sleep").arg("600"));
    sleeper.wait_until_blocked();
    let mut options = Options::new(Target::Processes(vec![sleeper.pid()]));
    options.modes = vec![Mode::Wall];
    let (before, after) = (MemorySink::default(), MemorySink::default());
    let recording = Recording::start(&options, |_| Ok(before.clone())).unwrap();
    std::thread::sleep(Duration::from_secs(2));
    let recording = recording.renew(&options, |_| Ok(after.clone())).unwrap();
    std::thread::sleep(Duration::from_secs(1));
    recording.finish().unwrap();
    let [before, after] = [&before, &after].map(heaviest);
    assert!(before.0 > 5 && before.0 == after.0, "{before:?} {after:?}");
    for (_, weight, duration) in [before, after] {
        assert!((weight / duration - 1.0).abs() < 0.2, "{before:?} {after:?}");
    }
}
