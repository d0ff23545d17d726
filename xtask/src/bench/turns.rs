//! Compares two copies of a server that work in brief turns.
//!
//! A shared machine's speed drifts by more than a profiler costs, and so both get the same drift.
//! The caller records one and then the other, which cancels a difference between the copies.

use std::thread::sleep;
use std::time::Duration;

use stackpulse_tests::Running;

/// Between its turns, it is suspended.
pub trait Twin {
    /// The process that is suspended: the server, or its load.
    fn driver(&self) -> &Running;
    /// The server's CPU time in seconds, and its requests, so far.
    fn totals(&self) -> [f64; 2];
}

/// Gives each twin `count` turns. Returns what each has added to its [`Twin::totals`].
pub fn take_turns<T: Twin>(twins: &[T; 2], length: Duration, count: u32) -> [[f64; 2]; 2] {
    let before = twins.each_ref().map(T::totals);
    for twin in (0..count).flat_map(|_| twins) {
        twin.driver().signal(libc::SIGCONT);
        sleep(length);
        twin.driver().signal(libc::SIGSTOP);
    }
    let after = twins.each_ref().map(T::totals);
    [0, 1].map(|twin| [0, 1].map(|part| after[twin][part] - before[twin][part]))
}

/// The first twin's CPU time per request over the second's.
pub fn ratio([[cpu, requests], [other_cpu, other_requests]]: [[f64; 2]; 2]) -> f64 {
    cpu / requests / (other_cpu / other_requests)
}

/// What recording adds, in percent, from the product of two ratios with the twins swapped.
pub fn percent(product: f64) -> f64 {
    100.0 * (product.sqrt() - 1.0)
}

/// Lets a suspended twin run during `work`.
pub fn running<T: Twin, R>(twin: &mut T, work: impl FnOnce(&mut T) -> R) -> R {
    twin.driver().signal(libc::SIGCONT);
    let result = work(twin);
    twin.driver().signal(libc::SIGSTOP);
    result
}
