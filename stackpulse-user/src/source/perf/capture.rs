//! Runs the clocks, and drains their records and the targets' reports in time order.

use std::collections::BTreeSet;
use std::mem;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

use perf_event_open_sys::bindings::PERF_RECORD_SAMPLE;

use super::error::{Error, check, during};
use super::rings::Rings;
use super::samples::Reader;
use super::settings::{MAX_STACK, Settings};
use super::targets::{Report, Targets};
use super::threads::open_on_all;
use super::ticks::Ticks;
use crate::model::{Consumer, Event};
use crate::source::records::Record;
use crate::sys::perf::task::{self, Clock, CpuRing, Sampling, Subject};
use crate::sys::waiter::Waiter;
use crate::sys::{clock, perf, procfs};

/// A record from this far ahead is not held back: our clock is behind, as in a time namespace.
const FAR_AHEAD_NS: u64 = 1_000_000_000;

/// Where a record is. They are sorted by these fields.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    time_ns: u64,
    ring: usize,
    start: u64,
    len: usize,
}

pub struct Capture {
    /// Our CPU time for the samples, if it is measured.
    pub cost_ns: Option<u64>,
    waiter: Waiter,
    targets: Arc<Targets>,
    rings: Vec<CpuRing>,
    sampling: Sampling,
    clocks: Vec<Clock>,
    /// That of the clocks that were closed.
    cpu_ns: u64,
    /// The rings that may have lost a record.
    filled: BTreeSet<usize>,
    /// The processes that we were never allowed to sample.
    denied: Vec<u32>,
    /// False once the clocks could not be replaced.
    can_resize: bool,
    reader: Reader,
    /// Those that were read and are not yet due.
    reports: Vec<Report>,
    /// These two are only kept for their allocations.
    entries: Vec<Entry>,
    spare: Vec<u8>,
}

impl Capture {
    pub fn open(settings: &Settings) -> Result<Self, Error> {
        check()?;
        let (in_kernel, wanted) =
            (task::may_sample_kernel(), settings.max_stack.min(MAX_STACK) & !7);
        if wanted == 0 && !in_kernel {
            return Err(Error::KernelHidden);
        }
        let Rings { samples: rings, sidebands, len } = Rings::open(settings.period_ns, wanted)?;
        let waiter = Waiter::new().map_err(during("create an epoll set"))?;
        for CpuRing { ring, .. } in rings.iter().chain(&sidebands) {
            waiter.add(ring.as_fd()).map_err(during("watch a ring"))?;
        }
        let shortest_ns = 1_000_000_000 / perf::max_rate().max(1);
        let ticks = Ticks::new(settings.period_ns, shortest_ns, fastrand::Rng::new());
        let sampling = Sampling {
            period_ns: ticks.tick_ns,
            stack_bytes: wanted.min(len as u32 / 4),
            in_kernel,
            kernel_stacks: in_kernel && settings.kernel_stacks,
        };
        log::debug!("each CPU has a ring of {} KiB", len >> 10);
        Ok(Self {
            waiter,
            cost_ns: None,
            targets: Arc::new(Targets::new(sidebands, settings.descendants)),
            rings,
            sampling,
            clocks: Vec::new(),
            cpu_ns: 0,
            filled: BTreeSet::new(),
            denied: Vec::new(),
            can_resize: true,
            reader: Reader::new(sampling, ticks),
            reports: Vec::new(),
            entries: Vec::new(),
            spare: Vec::new(),
        })
    }

    pub fn targets(&self) -> &Arc<Targets> {
        &self.targets
    }

    pub fn sampling(&self) -> Sampling {
        self.sampling
    }

    /// Events of `roots` flow from here on, or without any those of what this thread launches. Returns
    /// the targets that exist now, and whether some of their descendants are denied to us.
    pub fn attach(&mut self, roots: &[u32]) -> Result<(Vec<u32>, bool), Error> {
        let failed = during("open a perf event for mappings on each thread and CPU");
        if roots.is_empty() {
            return self.targets.follow_launches().map(|()| Default::default()).map_err(failed);
        }
        self.denied = self.targets.attach(roots).map_err(failed)?;
        if let Some(&pid) = roots.iter().find(|pid| self.denied.contains(pid)) {
            return Err(Error::Denied(pid));
        }
        let pids = self.running();
        for tid in pids.iter().flat_map(|&pid| procfs::threads(pid)) {
            let line = std::fs::read(format!("/proc/{tid}/comm")).unwrap_or_default();
            line.strip_suffix(b"\n").inspect(|name| self.reader.names.rename(tid, name));
        }
        Ok((pids, !self.denied.is_empty()))
    }

    fn running(&self) -> Vec<u32> {
        let pids = self.targets.running().into_iter().map(|stat| stat.process.pid);
        pids.filter(|pid| !self.denied.contains(pid)).collect()
    }

    /// Starts to sample the targets that run, or else what this thread launches.
    pub fn start(&mut self, will_launch: bool) -> Result<(), Error> {
        let open = |ring: &CpuRing, subject| ring.add_clock(subject, self.sampling);
        let clocks = if will_launch {
            self.rings.iter().map(|ring| open(ring, Subject::Launches)).collect()
        } else {
            open_on_all(|| self.running(), open, &self.rings).map(|opened| opened.events)
        };
        self.clocks =
            clocks.map_err(during("open a perf event for samples on each thread and CPU"))?;
        Ok(())
    }

    /// Drops more of the clocks' ticks, or fewer.
    pub fn set_period(&mut self, period_ns: u64) {
        self.reader.ticks.set_period(period_ns);
    }

    /// A copy's size is fixed, so another takes new clocks. The old ones run until all are there.
    fn resize_copy(&mut self) {
        let size = self.reader.copy_size.review(self.sampling.stack_bytes);
        let Some(stack_bytes) = size.filter(|_| self.can_resize) else { return };
        let sampling = Sampling { stack_bytes, ..self.sampling };
        let open = |ring: &CpuRing, subject| ring.add_clock(subject, sampling);
        let opened = open_on_all(|| self.running(), open, &self.rings);
        let Some(opened) = opened.ok().filter(|opened| opened.denied.is_empty()) else {
            self.can_resize = false;
            self.reader.discarded_ns = clock::monotonic();
            return;
        };
        log::debug!("a sample now has up to {stack_bytes} bytes of stack");
        self.sampling = sampling;
        let old = mem::replace(&mut self.clocks, opened.events);
        self.cpu_ns += old.into_iter().map(Clock::close).sum::<u64>();
    }

    /// Ends sampling, and passes on what is left.
    pub fn stop(&mut self, consumer: &mut impl Consumer) {
        self.can_resize = false;
        self.cpu_ns += self.clocks.drain(..).map(Clock::close).sum::<u64>();
        self.drain(consumer);
        for index in mem::take(&mut self.filled) {
            if let Err(error) = self.rings[index].flush_losses() {
                log::debug!("a ring's last losses may not be counted: {error}");
            }
        }
        self.drain(consumer);
        self.targets.stop_reports();
        let now = clock::monotonic();
        self.unsampled().into_iter().for_each(|note| consumer.event(now, Event::Note(note)));
    }

    /// A note, if the samples leave out much of the CPU time that the clocks have counted.
    fn unsampled(&self) -> Option<String> {
        let Sampling { period_ns, stack_bytes, in_kernel, .. } = self.sampling;
        let (due, fired) = (self.cpu_ns / period_ns, self.reader.tick_count);
        let kernel = if in_kernel { "" } else { "in the kernel, or " };
        (stack_bytes > 0 && due.saturating_sub(fired) > (due / 5).max(30)).then(|| {
            format!(
                "the samples stand for {}% of the target's {:.1} s of CPU time; the rest was {kernel}\
                 in threads too brief for a sample, which BPF would record",
                100 * fired / due,
                self.cpu_ns as f64 / 1e9
            )
        })
    }

    /// Makes [`Self::wait`] return `token`, once, when `fd` becomes readable.
    pub fn watch(&self, fd: BorrowedFd<'_>, token: u64) -> Result<(), Error> {
        self.waiter.add_once(fd, token).map_err(during("watch a descriptor"))
    }

    /// Waits until there is reason to drain, a signal arrives or the time is up.
    pub fn wait(&self, timeout: Duration) -> Result<Vec<u64>, Error> {
        let timeout = if self.reports.is_empty() { timeout } else { Duration::ZERO };
        self.waiter.wait(timeout).map_err(during("wait for samples"))
    }

    /// Passes on all that has happened until now, and returns whether more events are likely to follow.
    ///
    /// The kernel reports a mapping before any code in it can run, so whatever a sample from before
    /// now depends on is among the reports that we read after now.
    pub fn drain(&mut self, consumer: &mut impl Consumer) -> bool {
        let now = clock::monotonic();
        let is_due = |time_ns: u64| !(now..now + FAR_AHEAD_NS).contains(&time_ns);
        self.targets.take_reports(&mut self.reports);
        self.reports.sort_by_key(|report| report.time_ns);
        let due = self.reports.iter().rposition(|it| is_due(it.time_ns)).map_or(0, |last| last + 1);
        self.list(is_due);
        let mut reports = self.reports.drain(..due).peekable();
        for Entry { time_ns, ring: index, start, len } in self.entries.drain(..) {
            while let Some(report) = reports.next_if(|report| report.time_ns <= time_ns) {
                self.reader.report(report, consumer);
            }
            let before_ns = self.cost_ns.map(|_| clock::thread_cpu());
            let CpuRing { cpu, ring } = &mut self.rings[index];
            if let Some(record) = Record::take(&mut ring.bytes(start, len, &mut self.spare)) {
                self.reader.read(&record, (*cpu, time_ns), &self.targets, consumer);
            }
            ring.release(start + len as u64);
            self.filled.extend(ring.was_full(start, MAX_STACK as usize).then_some(index));
            self.cost_ns = self.cost_ns.zip(before_ns).map(|it| it.0 + clock::thread_cpu() - it.1);
        }
        reports.for_each(|report| self.reader.report(report, consumer));
        self.resize_copy();
        due > 0
    }

    /// Lists the records that are due, in time order.
    fn list(&mut self, is_due: impl Fn(u64) -> bool) {
        /// The header, and the fields of a sample up to its time.
        const HEAD_LEN: usize = 24;
        for (index, CpuRing { ring, .. }) in self.rings.iter().enumerate() {
            let (mut unread, mut time_ns) = (ring.unread(), 0);
            while !unread.is_empty()
                && let Some((head, len)) =
                    Record::peek(ring.bytes(unread.start, HEAD_LEN, &mut self.spare))
            {
                if head.kind == PERF_RECORD_SAMPLE {
                    time_ns = time_ns.max(self.reader.layout.time_ns(&head).unwrap_or(0));
                }
                if !is_due(time_ns) {
                    break;
                }
                self.entries.push(Entry { time_ns, ring: index, start: unread.start, len });
                unread.start += len as u64;
            }
        }
        self.entries.sort();
    }
}
