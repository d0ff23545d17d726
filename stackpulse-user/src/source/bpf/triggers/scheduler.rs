//! The scheduler: hooks on its tracepoints, and scans of all threads. `docs/waits.md` has the method.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::mem::offset_of;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use stackpulse_common::wait::ScanRequest;

use super::interface::{Context, Loaded, Needs, Output, ScanPurpose, Setup, Trigger};
use super::wait_records::WaitRecords;
use crate::source::bpf::error::{During, Error};
use crate::source::bpf::object::Hook;
use crate::source::bpf::rings::Record;
use crate::source::bpf::samplers::lock;
use crate::sys::{bpf, clock, shared::Shared};

/// Scans that only look for long waits take one part in this many of a CPU, at most.
const SCAN_DUTY: u64 = 400;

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

/// A scan in progress.
struct Scan {
    file: File,
    started_cpu_ns: u64,
}

struct Waits {
    hooks: [OwnedFd; 2],
    links: Vec<OwnedFd>,
    iterator: Arc<Mutex<Option<ThreadIterator>>>,
    /// A [`ScanRequest`].
    request: Shared,
    scan: Option<Scan>,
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
        let Some(iterator) = &mut *lock(&self.iterator) else { return Ok(false) };
        let set = |field: usize, value: u64| self.request.word(field).store(value, Relaxed);
        let takes_all = matches!(purpose, ScanPurpose::Open | ScanPurpose::Close);
        let copies_again = std::mem::take(&mut iterator.is_new) || purpose == ScanPurpose::Open;
        set(offset_of!(ScanRequest, is_wanted), 0);
        set(offset_of!(ScanRequest, least_age_ns), if takes_all { 0 } else { self.period_ns });
        set(offset_of!(ScanRequest, reports_all), (purpose != ScanPurpose::LongWaits).into());
        set(offset_of!(ScanRequest, copies_again), copies_again.into());
        let started_cpu_ns = clock::thread_cpu();
        let file = bpf::iterate(iterator.link.as_fd()).during("scan threads")?.into();
        self.scan = Some(Scan { file, started_cpu_ns });
        Ok(true)
    }

    fn continue_scan(&mut self) -> Result<bool, Error> {
        let Some(mut scan) = self.scan.take() else { return Ok(false) };
        match scan.file.read(&mut [0]) {
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                self.scan = Some(scan);
                Ok(true)
            }
            result => {
                let pause_ns = SCAN_DUTY * (clock::thread_cpu() - scan.started_cpu_ns);
                self.next_scan_ns = clock::monotonic() + pause_ns.max(self.period_ns);
                result.map(|_| false).during("scan threads")
            }
        }
    }
}
