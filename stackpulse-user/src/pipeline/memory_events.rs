//! What events do to the live streams.

use std::ops::Range;

use super::host::Host;
use super::processor::Processor;
use crate::model::{Change, Detail, RawSample, Sample, State, Truncation, UserStack};
use crate::sys::clock;

impl<H: Host> Processor<H> {
    pub(super) fn release(&mut self, time_ns: u64, pid: u32, trigger: usize, keys: &Range<u64>) {
        if let Some(stream) = self.streams.live_stream(trigger) {
            let (time_ns, out) =
                (time_ns.saturating_sub(self.start_ns), &mut self.interner.batch.samples);
            self.streams.holdings.release((pid, stream), keys, time_ns, out);
        }
    }

    pub(super) fn relocate(
        &mut self,
        time_ns: u64,
        pid: u32,
        trigger: usize,
        keys: &Range<u64>,
        to: u64,
    ) {
        // What was there must have gone before.
        self.release(time_ns, pid, trigger, &(to..to.saturating_add(keys.end - keys.start)));
        if let Some(stream) = self.streams.live_stream(trigger) {
            self.streams.holdings.relocate((pid, stream), keys, to);
        }
    }

    pub(super) fn release_all(&mut self, time_ns: u64, pid: u32, change: Change) {
        let time_ns = time_ns.saturating_sub(self.start_ns);
        self.streams.holdings.end(pid, time_ns, change, &mut self.interner.batch.samples);
    }

    /// Releases what those processes held whose exits were lost, or came before their last samples.
    pub fn release_vanished(&mut self, now_ns: u64) {
        for pid in self.streams.holdings.pids() {
            if self.tracker.has_ended(pid) {
                self.release_all(now_ns, pid, Change::Exited);
            }
        }
    }

    pub(super) fn out_of_memory(&mut self, time_ns: u64, pid: u32) {
        self.release_all(time_ns, pid, Change::Killed);
        self.streams.residency.iter_mut().for_each(|residency| residency.forget(pid));
        let name = self.tracker.get_mut(pid).map_or("a process".into(), |it| it.name.clone());
        let second = (clock::unix_at(time_ns) / 1_000_000_000) as i64;
        let time = jiff::Timestamp::from_second(second).unwrap_or_default();
        self.interner.note(format!(
            "{name} (pid {pid}) was OOM-killed at {time}, for lack of memory; `report --at oom --pid {pid}` shows what it held"
        ));
    }

    /// A sample for what a process holds beyond its stacks. `None` if its thread is not known yet.
    pub(super) fn without_stack(&mut self, time_ns: u64, pid: u32) -> Option<Sample> {
        if let Some(held) = self.streams.holdings.any_of(pid) {
            let frame = self.interner.truncated(Truncation::Unattributed);
            return Some(Sample::new(
                held.stream,
                0,
                held.thread,
                self.interner.stack(&[frame])?,
                0,
            ));
        }
        let mut comm = [0; 16];
        comm.iter_mut().zip(self.tracker.get_mut(pid)?.name.bytes()).for_each(|(to, it)| *to = it);
        let (cpu, cgroup, trigger, weight, kernel) = Default::default();
        let (tid, state, detail, user) = (pid, State::Running, Detail::NONE, UserStack::None);
        let empty = RawSample {
            time_ns,
            pid,
            tid,
            cpu,
            comm,
            cgroup,
            state,
            trigger,
            weight,
            detail,
            kernel,
            user,
        };
        self.unattributed(&empty).ok()?
    }
}
