//! Looks after BPF's table of the sampled blocks of probed functions.

use std::sync::mpsc::Receiver;

use aya::maps::{HashMap, MapData};
use rustc_hash::FxHashMap;
use stackpulse_common::heap::{Block, MAX_BLOCKS};

use crate::sys::process;

/// A sample's least weight doubles with each step by which the table is more than a third full.
const FREELY: usize = MAX_BLOCKS as usize / 3;
const STEP: usize = MAX_BLOCKS as usize / 32;
const FIRST_BITS: u64 = 14;
const SWEEP_NS: u64 = 1_000_000_000;
/// Each takes a system call, for which the rings wait.
const MAX_REMOVALS: usize = 8192;

pub type Table = HashMap<MapData, [u8; size_of::<Block>()], u8>;

pub struct Blocks {
    table: Table,
    contents: Contents,
    /// Each is a process and a time.
    execs: Receiver<(u32, u64)>,
    swept_ns: u64,
}

impl Blocks {
    pub fn new(table: Table, execs: Receiver<(u32, u64)>) -> Self {
        Self { table, contents: Contents::default(), execs, swept_ns: 0 }
    }

    pub fn add(&mut self, pid: u32, address: u64, time_ns: u64) {
        self.contents.add(pid, address, time_ns);
    }

    pub fn remove(&mut self, pid: u32, address: u64) {
        let Contents { by_pid, count } = &mut self.contents;
        *count -=
            usize::from(by_pid.get_mut(&pid).and_then(|it| it.times.remove(&address)).is_some());
    }

    /// For [`Control::table_bits`](stackpulse_common::heap::Control::table_bits).
    pub fn least_bits(&self) -> u64 {
        let beyond = self.contents.count.checked_sub(FREELY);
        beyond.map_or(0, |beyond| FIRST_BITS + (beyond / STEP) as u64)
    }

    /// Now and then, removes the blocks of the programs that have ended.
    pub fn sweep(&mut self, now_ns: u64) {
        self.execs.try_iter().for_each(|(pid, time_ns)| self.contents.exec(pid, time_ns));
        if now_ns < self.swept_ns + SWEEP_NS {
            return;
        }
        self.swept_ns = now_ns;
        for block in self.contents.take_stale(process::exists) {
            // It is gone already if the record of its free was lost.
            let _ = self.table.remove(&bytemuck::cast(block));
        }
    }
}

/// What is in the table, as the records have told.
#[derive(Default)]
struct Contents {
    by_pid: FxHashMap<u32, Process>,
    count: usize,
}

#[derive(Default)]
struct Process {
    /// By address: when the block was allocated.
    times: FxHashMap<u64, u64>,
    /// Blocks from before this are an earlier program's.
    exec_ns: Option<u64>,
}

impl Contents {
    fn add(&mut self, pid: u32, address: u64, time_ns: u64) {
        let old = self.by_pid.entry(pid).or_default().times.insert(address, time_ns);
        self.count += usize::from(old.is_none());
    }

    fn exec(&mut self, pid: u32, time_ns: u64) {
        self.by_pid.entry(pid).and_modify(|it| it.exec_ns = it.exec_ns.max(Some(time_ns)));
    }

    fn take_stale(&mut self, exists: impl Fn(u32) -> bool) -> Vec<Block> {
        let mut stale = Vec::new();
        self.by_pid.retain(|&pid, Process { times, exec_ns }| {
            if let Some(end_ns) = if exists(pid) { *exec_ns } else { Some(u64::MAX) } {
                let old = times.extract_if(|_, time_ns| *time_ns < end_ns);
                let room = MAX_REMOVALS - stale.len();
                stale.extend(old.take(room).map(|(address, _)| Block { pid: pid.into(), address }));
                exec_ns.take_if(|_| stale.len() < MAX_REMOVALS);
            }
            !times.is_empty()
        });
        self.count -= stale.len();
        stale
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exec_ends_the_blocks_from_before_it_and_an_exit_ends_all() {
        let (mut contents, many) = (Contents::default(), MAX_REMOVALS as u64 + 10);
        (0..many).for_each(|address| contents.add(1, address, 5));
        contents.add(2, 0, 5);
        // The new program has one of the old addresses.
        contents.add(1, 0, 7);
        contents.exec(1, 6);
        assert_eq!([(); 3].map(|()| contents.take_stale(|_| true).len()), [MAX_REMOVALS, 9, 0]);
        let last = contents.take_stale(|pid| pid == 2);
        assert_eq!(last.iter().map(|it| (it.pid, it.address)).collect::<Vec<_>>(), [(1, 0)]);
        assert_eq!(contents.count, 1);
    }
}
