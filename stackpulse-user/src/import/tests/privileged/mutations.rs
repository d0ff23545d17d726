//! Real files, with seeded damage.

use std::fs;
use std::sync::mpsc::channel;
use std::time::Duration;

use stackpulse_tests::{Session, succeed};

use crate::import::AddressSpaces;
use crate::import::tests::imported;

const SEEDS: u64 = 150;

/// Most of a file is stack, so most of the damage goes to its two ends.
fn mutate(bytes: &mut Vec<u8>, rng: &mut fastrand::Rng) {
    for _ in 0..rng.usize(1..12) {
        let len = bytes.len();
        let at = match rng.u8(..8) {
            0 => rng.usize(..len.min(400)),
            1..4 => rng.usize(..len.min(6000)),
            4..6 => rng.usize(len.saturating_sub(8000)..len),
            _ => rng.usize(..len),
        };
        let extreme = [0, 1, 8, 1 << 31, 1 << 32, 1 << 61, u64::MAX - 7, u64::MAX][rng.usize(..8)];
        match (rng.u8(..40), bytes[at / 8 * 8..].first_chunk_mut()) {
            (0, _) => bytes.truncate(at + 1),
            (1..15, Some(word)) => *word = extreme.to_le_bytes(),
            (15..25, _) => bytes[at] ^= 1 << rng.u8(..8),
            _ => bytes[at] = rng.u8(..),
        }
    }
}

/// A panic fails the test, and so does a hang.
fn survive(arguments: &str) {
    let session = Session::with("musl");
    succeed(
        &mut session.shell(&format!("perf record -qN -o perf.data -F 499 {arguments} ./run 0.1")),
    );
    let original = fs::read(session.path("perf.data")).unwrap();
    let (results, received) = channel();
    let worker = std::thread::spawn(move || {
        for seed in 0..SEEDS {
            let mut bytes = original.clone();
            mutate(&mut bytes, &mut fastrand::Rng::with_seed(seed));
            fs::write(session.path("perf.data"), bytes).unwrap();
            let _ = AddressSpaces::open(session.path("perf.data"));
            results.send(imported(&session, None).is_ok_and(|(_, it)| !it.is_empty())).unwrap();
        }
    });
    let outcome = |seed| {
        let outcome = received.recv_timeout(Duration::from_mins(2));
        outcome.unwrap_or_else(|error| panic!("seed {seed} of `{arguments}`: {error}"))
    };
    let with_samples = (0..SEEDS).filter(|&seed| outcome(seed)).count() as u64;
    worker.join().unwrap();
    assert!((SEEDS / 10..SEEDS).contains(&with_samples), "{with_samples} had samples");
}

#[test]
fn of_copied_stacks() {
    survive("-e cpu-clock:u --call-graph dwarf,1024 --buildid-mmap");
}

#[test]
fn of_a_compressed_file() {
    survive("-e cpu-clock:u --call-graph dwarf,1024 -z");
}

#[test]
fn of_a_stream_with_chains_of_two_events() {
    survive("-e cpu-clock:u,page-faults:u -g -o - >perf.data");
}
