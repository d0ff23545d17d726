//! The scheduler: hooks on its tracepoints, and scans of all threads. `docs/waits.md` has the method.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Read};
use std::mem::offset_of;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use stackpulse_common::record::kind;
use stackpulse_common::wait::{ScanRequest, Settings, late_copy};

use super::interface::{Context, Loaded, Needs, Output, ScanPurpose, Setup, Trigger};
use super::scan_pages::PageFetcher;
use super::wait_records::WaitRecords;
use super::wake_records::WakeRecords;
use crate::model::{Event, LossReason};
use crate::source::bpf::error::{During, Error};
use crate::source::bpf::object::Hook;
use crate::source::bpf::rings::Record;
use crate::sys::btf::Kind;
use crate::sys::limits::READER_NICENESS;
use crate::sys::sync::lock;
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
    /// Whether to sample also those who end waits. Their samples have a `Detail::wake`.
    pub wakers: bool,
    /// Samples all waits of this length, and few others.
    pub min_wait: Option<Duration>,
}

impl Scheduler {
    pub fn new(frequency: u32) -> Self {
        Self { frequency, wakers: false, min_wait: None }
    }

    /// Whether a long wait that was passed over has its stack copied as it ends.
    fn copies_late(&self) -> bool {
        self.wakers || self.min_wait.is_some()
    }

    /// The others open clocks that only the first keeps right, so it is attached first.
    fn load_hooks(&self, setup: &mut Setup<'_>) -> Result<Vec<OwnedFd>, Error> {
        let (late_copy, resumption) = match setup.btf.id(Kind::Typedef, "btf_trace_sched_exit_tp") {
            Some(_) => (late_copy::AT_SCHEDULER_EXIT, "sched_exit_tp"),
            None => (late_copy::AT_SYSCALL_EXIT, "sys_exit"),
        };
        setup.config.waits = Settings {
            gap_ns: self.wait_gap_ns(),
            wakers: self.wakers.into(),
            min_wait_us: self
                .min_wait
                .map_or(0, |it| it.as_micros().try_into().unwrap_or(u32::MAX)),
            late_copy: if self.copies_late() { late_copy } else { late_copy::NEVER },
            record: 0,
        };
        let mut with_sampler = |name, tracepoint, record: u8| {
            setup.config.waits.record = record.into();
            setup.config.claims_ring = (record == kind::RESUMED).into();
            let hook = setup.load_with_sampler(name, "sample_wait", Hook::Tracepoint(tracepoint));
            setup.config.claims_ring = 0;
            hook
        };
        let mut hooks = vec![with_sampler("on_switch", "sched_switch", kind::WAITING)?];
        if self.copies_late() {
            hooks.push(with_sampler("on_resume", resumption, kind::RESUMED)?);
        }
        if self.wakers {
            hooks.push(with_sampler("on_waking", "sched_waking", kind::WAKER)?);
        }
        hooks.extend([
            setup.load("on_wakeup", Hook::Tracepoint("sched_wakeup"))?,
            setup.load("on_new_task", Hook::Tracepoint("sched_wakeup_new"))?,
            setup.load("on_exec", Hook::Tracepoint("sched_process_exec"))?,
        ]);
        Ok(hooks)
    }

    fn period_ns(&self) -> u64 {
        1_000_000_000 / u64::from(self.frequency.max(1))
    }

    /// Each CPU may copy the stacks of ten waits in a period, but not over 5,000 a second, and as
    /// many again of wakers.
    fn wait_gap_ns(&self) -> u32 {
        (self.period_ns() / 10).max(200_000) as u32 >> u32::from(self.wakers)
    }
}

impl Trigger for Scheduler {
    fn needs(&self) -> Needs {
        Needs {
            context: if self.copies_late() {
                Context::PreemptionOff
            } else {
                Context::InterruptsOff
            },
            period_ns: self.period_ns(),
            peak_rate: 1_000_000_000 / self.wait_gap_ns(),
            scans_threads: true,
        }
    }

    fn load(&self, setup: &mut Setup<'_>) -> Result<Box<dyn Loaded>, Error> {
        let abilities = setup.object.abilities;
        if !abilities.has_own_types {
            return Err(Error::WaitsNeedBtf);
        }
        let pages = abilities.is_legacy.then(|| setup.loader.mapped("SCAN_PAGES")).transpose()?;
        let hooks = self.load_hooks(setup)?;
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
            pages: pages.map(Arc::new),
            scan: None,
            reading: None,
            workers: Workers::new(c"thread-scan", Some(READER_NICENESS)),
            period_ns: self.period_ns(),
            min_wait_ns: self.min_wait.map(|length| length.as_nanos() as u64),
            stride: 1,
            search_cost_ns: 0,
            next_scan_ns: 0,
            records: WaitRecords::default(),
            wakes: WakeRecords::new(setup.config.kernel_stacks != 0),
            changed: 0,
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
    fetcher: Option<PageFetcher>,
    purpose: ScanPurpose,
    cpu_ns: u64,
    /// Of the last read: whether it has stopped at a full ring.
    has_more: io::Result<bool>,
}

impl Scan {
    fn read(mut self) -> Self {
        let start_ns = clock::thread_cpu();
        let mut result = self.file.read(&mut [0]);
        while self.fetcher.as_mut().is_some_and(PageFetcher::fetch_wanted) {
            result = self.file.read(&mut [0]);
        }
        self.has_more = match result {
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
    hooks: Vec<OwnedFd>,
    links: Vec<OwnedFd>,
    iterator: Arc<Mutex<Option<ThreadIterator>>>,
    /// A [`ScanRequest`].
    request: Shared,
    /// Where the legacy object asks for pages.
    pages: Option<Arc<Shared>>,
    /// Between two reads, and during one.
    scan: Option<Scan>,
    reading: Option<Task<Scan>>,
    workers: Workers,
    /// A wait of this length is long, and on average scans come no more often.
    period_ns: u64,
    /// Multiplies that length, and the pauses between scans.
    stride: u32,
    /// Takes that length's place.
    min_wait_ns: Option<u64>,
    search_cost_ns: u64,
    next_scan_ns: u64,
    records: WaitRecords,
    wakes: WakeRecords,
    /// As much of [`ScanRequest::changed`] as has been passed on.
    changed: u64,
}

impl Waits {
    /// From now on, a thread without a clock has only just become a target.
    fn end_first_scan(&self) {
        self.request.word(offset_of!(ScanRequest, attached_ns)).store(0, Relaxed);
    }
}

impl Loaded for Waits {
    fn start(&mut self) -> Result<(), Error> {
        self.set_wait_stride(self.stride);
        self.request.word(offset_of!(ScanRequest, attached_ns)).store(clock::monotonic(), Relaxed);
        let attach = |hook: &OwnedFd| bpf::attach_tracepoint(hook.as_fd(), None);
        let links: Result<_, _> = self.hooks.iter().map(attach).collect();
        self.links = links.during("watch the scheduler")?;
        Ok(())
    }

    fn stop(&mut self) {
        self.links.clear();
    }

    fn read(&mut self, record: Record<'_>, output: &mut Output<'_>) {
        match record.kind {
            kind::WAKE | kind::WAKER => self.wakes.read(record, output),
            _ => self.records.read(record, output),
        };
        if record.cpu.is_none() {
            let changed = self.request.word(offset_of!(ScanRequest, changed)).load(Relaxed);
            let count = changed - std::mem::replace(&mut self.changed, changed);
            if count > 0 {
                let loss = Event::Lost { reason: LossReason::Changed, count };
                output.consumer.event(record.time_ns, loss);
            }
        }
    }

    fn set_wait_stride(&mut self, stride: u32) {
        self.stride = stride;
        self.request.word(offset_of!(ScanRequest, stride)).store(stride.into(), Relaxed);
    }

    fn search_cost_ns(&self) -> u64 {
        self.search_cost_ns
    }

    /// While every wait is copied as it begins, or every long one as it ends, there is no need.
    fn next_scan_ns(&self) -> Option<u64> {
        let is_wanted = self.request.word(offset_of!(ScanRequest, is_wanted)).load(Relaxed) != 0;
        (is_wanted && self.min_wait_ns.is_none()).then_some(self.next_scan_ns)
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
        let long_ns = self.period_ns * u64::from(self.stride);
        set(offset_of!(ScanRequest, is_wanted), 0);
        let least_age_ns = self.min_wait_ns.unwrap_or(if takes_all { 0 } else { long_ns });
        set(offset_of!(ScanRequest, least_age_ns), least_age_ns);
        set(offset_of!(ScanRequest, reports_all), (purpose != ScanPurpose::LongWaits).into());
        set(offset_of!(ScanRequest, copies_again), copies_again.into());
        let file = bpf::iterate(iterator.link.as_fd()).during("scan threads")?.into();
        let fetcher = self.pages.clone().map(PageFetcher::new);
        self.scan = Some(Scan { file, fetcher, purpose, cpu_ns: 0, has_more: Ok(true) });
        Ok(true)
    }

    fn continue_scan(&mut self) -> Result<bool, Error> {
        if let Some(scan) = self.scan.take() {
            self.reading = Some(Task::start(&self.workers, Lane::Kernel, || scan.read()));
        }
        let scan = match self.reading.as_mut().map(|task| task.poll(SCAN_WAIT)) {
            Some(Ok(scan)) => scan,
            Some(Err(Unready::Pending)) => return Ok(true),
            Some(Err(Unready::Stalled)) | None => {
                self.end_first_scan();
                return Ok(false);
            }
        };
        self.reading = None;
        if matches!(scan.has_more, Ok(true)) {
            self.scan = Some(scan);
            return Ok(true);
        }
        self.end_first_scan();
        if scan.purpose == ScanPurpose::LongWaits {
            self.search_cost_ns += scan.cpu_ns;
        }
        // At a fixed pace, scans could miss one of a target's periodic waits each time.
        let pause_ns = (SCAN_DUTY * scan.cpu_ns).max(self.period_ns) * u64::from(self.stride);
        let jitter_ns = RandomState::new().hash_one(()) % pause_ns.max(1);
        self.next_scan_ns = clock::monotonic() + pause_ns / 2 + jitter_ns;
        scan.has_more.during("scan threads")
    }
}

impl Drop for Waits {
    fn drop(&mut self) {
        self.workers.finish();
    }
}
