//! Real and synthetic files, with seeded damage.

use std::fs;
use std::path::PathBuf;
use std::sync::mpsc::channel;
use std::time::Duration;

use stackpulse_tests::{Session, succeed};

use crate::import::AddressSpaces;
use crate::import::tests::{imported, synthetic};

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

fn survive(arguments: &str) {
    let session = Session::with("musl");
    succeed(
        &mut session.shell(&format!("perf record -qN -o perf.data -F 499 {arguments} ./run 0.1")),
    );
    survive_in(session, arguments);
}

/// A panic fails the test, and so does a hang.
fn survive_in(session: Session, label: &str) {
    let mut paths: Vec<PathBuf> = match fs::read_dir(session.path("perf.data")) {
        Ok(folder) => folder.map(|entry| entry.unwrap().path()).collect(),
        Err(_) => vec![session.path("perf.data")],
    };
    paths.retain(|path| path.metadata().unwrap().len() > 0);
    paths.sort();
    let (results, received) = channel();
    let worker = std::thread::spawn(move || {
        for (seed, path) in (0..SEEDS).zip(paths.iter().cycle()) {
            let original = fs::read(path).unwrap();
            let mut bytes = original.clone();
            mutate(&mut bytes, &mut fastrand::Rng::with_seed(seed));
            fs::write(path, bytes).unwrap();
            let _ = AddressSpaces::open(session.path("perf.data"));
            results.send(imported(&session, None).is_ok_and(|it| !it.samples.is_empty())).unwrap();
            fs::write(path, original).unwrap();
        }
    });
    let outcome = |seed| {
        let outcome = received.recv_timeout(Duration::from_mins(2));
        outcome.unwrap_or_else(|error| panic!("seed {seed} of `{label}`: {error}"))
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

#[test]
fn of_a_folder() {
    survive("-e cpu-clock:u -g --threads");
}

#[test]
fn of_group_counts_branch_stacks_and_deferred_chains() {
    for (index, bytes) in synthetic::files().into_iter().enumerate() {
        let session = Session::empty();
        fs::write(session.path("perf.data"), bytes).unwrap();
        survive_in(session, &format!("synthetic file {index}"));
    }
}
