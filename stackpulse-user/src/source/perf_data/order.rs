//! Puts records in time order.
//!
//! perf copies each CPU's ring in turn, and marks the end of each round. Whatever is older than the
//! newest record of one round has come by the end of the next. See `PERF_RECORD_FINISHED_ROUND` in
//! <https://github.com/torvalds/linux/blob/v6.12/tools/perf/Documentation/perf.data-file-format.txt>.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::source::records::Record;

/// Beyond this, as in a file without rounds, the oldest record goes out at once.
const MAX_BYTES: usize = 256 << 20;
/// What a record costs besides its body.
const OVERHEAD: usize = 96;
const MAX_SPARE_BYTES: usize = 16 << 20;

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Queued {
    pub time_ns: u64,
    /// Keeps the file's order among records of one time.
    serial: u64,
    kind: u32,
    misc: u16,
    body: Vec<u8>,
}

impl Queued {
    pub fn record(&self) -> Record<'_> {
        Record { kind: self.kind, misc: self.misc, body: &self.body }
    }
}

#[derive(Default)]
pub struct Order {
    queue: BinaryHeap<Reverse<Queued>>,
    bytes: usize,
    serial: u64,
    /// The newest time so far, at the end of the last round, and at the end of the one before.
    newest: [u64; 3],
    /// Buffers to use again, for short bodies and for long ones.
    spare: [Vec<Vec<u8>>; 2],
    spare_bytes: usize,
    /// What [`Self::pop`] took out.
    pub current: Queued,
}

fn size_class(body: &[u8]) -> usize {
    usize::from(body.len() > 1024)
}

impl Order {
    pub fn push(&mut self, time_ns: u64, Record { kind, misc, body: bytes }: Record<'_>) {
        let mut body = self.spare[size_class(bytes)].pop().unwrap_or_default();
        self.spare_bytes -= body.capacity();
        bytes.clone_into(&mut body);
        self.bytes += body.capacity() + OVERHEAD;
        self.serial += 1;
        self.newest[0] = self.newest[0].max(time_ns);
        self.queue.push(Reverse(Queued { time_ns, serial: self.serial, kind, misc, body }));
    }

    pub fn end_round(&mut self) {
        self.newest = [self.newest[0], self.newest[0], self.newest[1]];
    }

    /// Whether nothing older than the oldest record can still come.
    pub fn is_ready(&self) -> bool {
        self.is_full() || self.queue.peek().is_some_and(|oldest| oldest.0.time_ns <= self.newest[2])
    }

    pub fn is_full(&self) -> bool {
        self.bytes > MAX_BYTES
    }

    /// The oldest record.
    pub fn peek(&self) -> Option<Record<'_>> {
        self.queue.peek().map(|oldest| oldest.0.record())
    }

    /// Makes the oldest record the current one, if there is any.
    pub fn pop(&mut self) -> bool {
        let Some(Reverse(oldest)) = self.queue.pop() else { return false };
        self.bytes -= oldest.body.capacity() + OVERHEAD;
        let used = std::mem::replace(&mut self.current, oldest).body;
        if !used.is_empty() && self.spare_bytes < MAX_SPARE_BYTES {
            self.spare_bytes += used.capacity();
            self.spare[size_class(&used)].push(used);
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rings_that_are_read_in_turn_come_out_in_order_and_early() {
        for seed in 0..100 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut order, mut rings) = (Order::default(), [const { Vec::new() }; 4]);
            let (mut now, mut pushed, mut out) = (0, 0, Vec::new());
            for _ in 0..20 {
                for cpu in 0..rings.len() {
                    for _ in 0..rng.usize(1..6) {
                        now += 1;
                        rings[rng.usize(..4)].push(now);
                    }
                    pushed += rings[cpu].len();
                    rings[cpu].drain(..).for_each(|time| {
                        order.push(time, Record { kind: 0, misc: 0, body: b"body" })
                    });
                }
                order.end_round();
                while order.is_ready() && order.pop() {
                    out.push(order.current.time_ns);
                }
            }
            assert!(out.iter().copied().eq(1..=out.len() as u64), "seed {seed}");
            assert!(pushed - out.len() <= 40, "seed {seed}");
        }
    }
}
