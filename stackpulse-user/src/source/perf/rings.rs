//! Opens rings that are as large as the rate needs and the limit on locked memory allows.
//!
//! A user may lock `kernel.perf_event_mlock_kb` for each CPU, less what their other recordings hold,
//! and `ulimit -l` beyond that. Nothing tells what is left, so we try.

use std::io;

use super::error::{Error, during};
use crate::sys::limits::LockLimit;
use crate::sys::perf::task::CpuRing;
use crate::sys::{budget, procfs};

/// A ring holds the samples of this long, for a reader that cannot raise its priority.
const SLACK_NS: u64 = 125_000_000;
/// With a sideband's ring, about what any user may lock for a CPU.
const USUAL: usize = 512 << 10;
const SMALLEST: usize = 64 << 10;
const LARGEST: usize = 8 << 20;

pub struct Rings {
    pub samples: Vec<CpuRing>,
    pub sidebands: Vec<CpuRing>,
    /// Of each ring of samples.
    pub len: usize,
}

impl Rings {
    /// A sample takes `stack_bytes` of its ring, however little of that its stack fills.
    pub fn open(period_ns: u64, stack_bytes: u32) -> Result<Self, Error> {
        // A thread's event can be opened for a CPU that is offline, and works once that is back.
        let cpus = procfs::cpus("present").map_err(during("list the CPUs"))?;
        let room = budget::share(16).min(64 << 20) / cpus.len();
        let mut len = wanted_len(period_ns, stack_bytes, room);
        let _limit = LockLimit::raise();
        while len >= SMALLEST {
            if let Some(rings) = Self::with_len(&cpus, len).map_err(during("map a ring"))? {
                return Ok(rings);
            }
            len /= 2;
        }
        Err(Error::LockedMemory(cpus.len()))
    }

    fn with_len(cpus: &[u32], len: usize) -> io::Result<Option<Self>> {
        let open = |len, wake_bytes| -> io::Result<Option<Vec<CpuRing>>> {
            cpus.iter().map(|&cpu| CpuRing::open(cpu, len, wake_bytes)).collect()
        };
        let Some(samples) = open(len, len / 4)? else { return Ok(None) };
        // Each report wakes us, since a brief process's files must be opened while it lives.
        let sidebands = open((len / 8).clamp(SMALLEST, 256 << 10), 1)?;
        Ok(sidebands.map(|sidebands| Self { samples, sidebands, len }))
    }
}

/// `room` is what each CPU may take of our memory.
fn wanted_len(period_ns: u64, stack_bytes: u32, room: usize) -> usize {
    let needed = (SLACK_NS / period_ns) as usize * stack_bytes.max(1 << 10) as usize;
    needed.next_power_of_two().min(1 << room.max(1).ilog2()).clamp(USUAL, LARGEST)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rings_grow_with_the_rate_and_the_copy_within_their_room() {
        let kib = |rate: u64, stack_kib: u32, room| {
            wanted_len(1_000_000_000 / rate, stack_kib << 10, room) >> 10
        };
        assert_eq!([1, 99, 499, 9999].map(|rate| kib(rate, 64, 32 << 20)), [512, 1024, 4096, 8192]);
        assert_eq!(
            [kib(499, 8, 32 << 20), kib(9999, 64, 3 << 20), kib(9999, 64, 0)],
            [512, 2048, 512]
        );
    }
}
