//! The scheduler: hooks on its tracepoints, and scans of all threads. `docs/waits.md` has the method.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::mem::offset_of;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use stackpulse_common::wait::ScanRequest;

use super::interface::{Context, Loaded, Needs, Output, ScanPurpose, Setup, Trigger};
use super::wait_records::WaitRecords;
use crate::source::bpf::error::{During, Error};
use crate::source::bpf::object::Hook;
use crate::source::bpf::rings::Record;
use crate::source::bpf::samplers::lock;
use crate::sys::limits::READER_NICENESS;
use crate::sys::worker::{Caller, Lane, Task, Unready, Workers};
use crate::sys::{bpf, clock, shared::Shared};

/// Scans that only look for long waits take one part in this many of a CPU, at most.
const SCAN_DUTY: u64 = 400;
/// While a scan runs, the rings are drained this often.
const SCAN_WAIT: Duration = Duration::from_millis(5);
const STALLED_PAUSE_NS: u64 = 1_000_000_000;

/// Samples threads as they wait, and times all threads exactly. A sample's weight follows it in an
/// `Event::Times`. A capture can have only one.
pub struct Scheduler {
    /// Sets how many stacks of waits are copied, and how long a long wait is.
    pub frequency: u32,
}

impl Scheduler {
    fn period_ns(&self) -> u64 {
        1_000_000_000 / u64::from(self.frequency.max(1))
    }

    /// Each CPU may copy the stacks of ten waits in a period, but not over 5,000 a second.
    fn wait_gap_ns(&self) -> u32 {
        (self.period_ns() / 10).max(200_000) as u32
    }
}

impl Trigger for Scheduler {
    fn needs(&self) -> Needs {
        Needs {
            context: Context::InterruptsOff,
            period_ns: self.period_ns(),
            peak_rate: 1_000_000_000 / self.wait_gap_ns(),
            scans_threads: true,
        }
    }

    fn load(&self, setup: &mut Setup<'_>) -> Result<Box<dyn Loaded>, Error> {
        setup.config.wait_gap_ns = self.wait_gap_ns();
        let hooks = [
            setup.load("on_wakeup", Hook::Tracepoint("sched_wakeup"))?,
            setup.load_with_sampler(
                "on_switch",
                "sample_wait",
                Hook::Tracepoint("sched_switch"),
            )?,
        ];
        let iterator = Arc::new(Mutex::new(None));
        let slot = iterator.clone();
        setup.add_sampler("scan_thread", Hook::TaskIterator, move |program| {
            let link = bpf::link_iterator(program.as_fd())?;
            *lock(&slot) = Some(ThreadIterator { link, is_new: true });
            Ok(())
        })?;
        Ok(Box::new(Waits {
            hooks,
            links: Vec::new(),
            iterator,
            request: setup.loader.mapped("SCAN_REQUEST")?,
            scan: None,
            reading: None,
            workers: Workers::new(c"thread-scan", Some(READER_NICENESS)),
            period_ns: self.period_ns(),
            next_scan_ns: 0,
            records: WaitRecords::new(setup.config.max_stack != 0),
        }))
    }
}

struct ThreadIterator {
    link: OwnedFd,
    /// It has not run yet, and may know a runtime that the stacks copied so far have lacked.
    is_new: bool,
}

/// A scan in progress. It takes each target's memory lock and faults pages in, so a worker runs it.
struct Scan {
    file: File,
    cpu_ns: u64,
    /// Of the last read: whether it has stopped at a full ring.
    has_more: io::Result<bool>,
}

impl Scan {
    fn read(mut self) -> Self {
        let start_ns = clock::thread_cpu();
        self.has_more = match self.file.read(&mut [0]) {
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                Ok(true)
            }
            result => result.map(|_| false),
        };
        self.cpu_ns += clock::thread_cpu() - start_ns;
        self
    }
}

struct Waits {
    hooks: [OwnedFd; 2],
    links: Vec<OwnedFd>,
    iterator: Arc<Mutex<Option<ThreadIterator>>>,
    /// A [`ScanRequest`].
    request: Shared,
    /// Between two reads, and during one.
    scan: Option<Scan>,
    reading: Option<Task<Scan>>,
    workers: Workers,
    /// A wait of this length is long, and scans come no more often.
    period_ns: u64,
    next_scan_ns: u64,
    records: WaitRecords,
}

impl Loaded for Waits {
    fn start(&mut self) -> Result<(), Error> {
        let attach = |hook: &OwnedFd| bpf::attach_tracepoint(hook.as_fd(), None);
        let links: Result<_, _> = self.hooks.iter().map(attach).collect();
        self.links = links.during("watch the scheduler")?;
        Ok(())
    }

    fn stop(&mut self) {
        self.links.clear();
    }

    fn read(&mut self, record: Record<'_>, output: &mut Output<'_>) {
        self.records.read(record, output);
    }

    /// While every wait is copied as it begins, there is no need.
    fn next_scan_ns(&self) -> Option<u64> {
        let is_wanted = self.request.word(offset_of!(ScanRequest, is_wanted)).load(Relaxed) != 0;
        is_wanted.then_some(self.next_scan_ns)
    }

    fn begin_scan(&mut self, purpose: ScanPurpose) -> Result<bool, Error> {
        // The scans' ring has one writer, so none starts while an earlier one is stalled.
        if Caller::collect(&mut self.reading).is_err() {
            self.next_scan_ns = clock::monotonic() + STALLED_PAUSE_NS;
            return Ok(false);
        }
        let Some(iterator) = &mut *lock(&self.iterator) else { return Ok(false) };
        let set = |field: usize, value: u64| self.request.word(field).store(value, Relaxed);
        let takes_all = matches!(purpose, ScanPurpose::Open | ScanPurpose::Close);
        let copies_again = std::mem::take(&mut iterator.is_new) || purpose == ScanPurpose::Open;
        set(offset_of!(ScanRequest, is_wanted), 0);
        set(offset_of!(ScanRequest, least_age_ns), if takes_all { 0 } else { self.period_ns });
        set(offset_of!(ScanRequest, reports_all), (purpose != ScanPurpose::LongWaits).into());
        set(offset_of!(ScanRequest, copies_again), copies_again.into());
        let file = bpf::iterate(iterator.link.as_fd()).during("scan threads")?.into();
        self.scan = Some(Scan { file, cpu_ns: 0, has_more: Ok(true) });
        Ok(true)
    }

    fn continue_scan(&mut self) -> Result<bool, Error> {
        if let Some(scan) = self.scan.take() {
            self.reading = Some(Task::start(&self.workers, Lane::Kernel, || scan.read()));
        }
        let scan = match self.reading.as_mut().map(|task| task.poll(SCAN_WAIT)) {
            Some(Ok(scan)) => scan,
            Some(Err(Unready::Pending)) => return Ok(true),
            Some(Err(Unready::Stalled)) | None => return Ok(false),
        };
        self.reading = None;
        if matches!(scan.has_more, Ok(true)) {
            self.scan = Some(scan);
            return Ok(true);
        }
        self.next_scan_ns = clock::monotonic() + (SCAN_DUTY * scan.cpu_ns).max(self.period_ns);
        scan.has_more.during("scan threads")
    }
}

impl Drop for Waits {
    fn drop(&mut self) {
        self.workers.finish();
    }
}
