//! Either source of live samples. The methods are those of [`bpf::Capture`], which describes them.

use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Duration;

use super::targets::Targets;
use super::{CaptureMethod, Error};
use crate::model::Consumer;
use crate::source::bpf::ScanPurpose;
use crate::source::{bpf, perf};
use crate::sys::ksym::Resolver;

pub enum Capture {
    Bpf {
        capture: Box<bpf::Capture>,
        /// Its place among the triggers.
        timer: Option<usize>,
    },
    Perf {
        capture: Box<perf::Capture>,
        /// Says what is lost in this way.
        note: String,
    },
}

impl Capture {
    pub fn method(&self) -> CaptureMethod {
        if self.bpf().is_some() { CaptureMethod::Bpf } else { CaptureMethod::Perf }
    }

    pub fn note(&self) -> Option<&str> {
        if let Self::Perf { note, .. } = self { Some(note) } else { None }
    }

    fn bpf(&self) -> Option<&bpf::Capture> {
        if let Self::Bpf { capture, .. } = self { Some(capture) } else { None }
    }

    pub fn targets(&self) -> Targets {
        match self {
            Self::Bpf { capture, .. } => Targets::Bpf(capture.targets().clone()),
            Self::Perf { capture, .. } => Targets::Perf(capture.targets().clone()),
        }
    }

    pub fn start(&mut self, will_launch: bool, consumer: &mut impl Consumer) -> Result<(), Error> {
        match self {
            Self::Bpf { capture, .. } => Ok(capture.start(consumer)?),
            Self::Perf { capture, .. } => Ok(capture.start(will_launch)?),
        }
    }

    pub fn stop(&mut self, consumer: &mut impl Consumer) -> Result<(), Error> {
        match self {
            Self::Bpf { capture, .. } => capture.stop(consumer)?,
            Self::Perf { capture, .. } => capture.stop(consumer),
        }
        Ok(())
    }

    pub fn set_period(&mut self, period_ns: u64) -> Result<(), Error> {
        match self {
            Self::Bpf { capture, .. } => capture.set_period(period_ns)?,
            Self::Perf { capture, .. } => capture.set_period(period_ns),
        }
        Ok(())
    }

    pub fn watch(&self, fd: BorrowedFd<'_>, token: u64) -> Result<(), Error> {
        match self {
            Self::Bpf { capture, .. } => Ok(capture.watch(fd, token)?),
            Self::Perf { capture, .. } => Ok(capture.watch(fd, token)?),
        }
    }

    pub fn wait(&mut self, timeout: Duration) -> Result<Vec<u64>, Error> {
        match self {
            Self::Bpf { capture, .. } => Ok(capture.wait(timeout)?),
            Self::Perf { capture, .. } => Ok(capture.wait(timeout)?),
        }
    }

    pub fn drain(&mut self, consumer: &mut impl Consumer) -> bool {
        match self {
            Self::Bpf { capture, .. } => capture.drain(consumer),
            Self::Perf { capture, .. } => capture.drain(consumer),
        }
    }

    pub fn measure_costs(&mut self) {
        match self {
            Self::Bpf { capture, .. } => capture.measure_costs(),
            Self::Perf { capture, .. } => capture.cost_ns = Some(0),
        }
    }

    pub fn timer_cost_ns(&self) -> u64 {
        match self {
            Self::Bpf { capture, timer } => timer.map_or(0, |it| capture.timer_cost_ns(it)),
            Self::Perf { capture, .. } => capture.cost_ns.unwrap_or(0),
        }
    }
}

/// What only BPF has.
impl Capture {
    pub fn resolver(&self) -> Option<Arc<Resolver>> {
        self.bpf()?.resolver()
    }

    pub fn follow_cgroup(&self) -> Option<Vec<u32>> {
        self.bpf()?.targets().follow_cgroup()
    }

    pub fn is_behind(&self) -> bool {
        self.bpf().is_some_and(bpf::Capture::is_behind)
    }

    pub fn undrained_since_ns(&self) -> Option<u64> {
        self.bpf()?.undrained_since_ns()
    }

    pub fn busy_ns(&self) -> u64 {
        self.bpf().map_or(0, bpf::Capture::busy_ns)
    }

    pub fn next_scan_ns(&self) -> Option<u64> {
        self.bpf()?.next_scan_ns()
    }

    pub fn scan_threads(
        &mut self,
        purpose: ScanPurpose,
        consumer: &mut impl Consumer,
    ) -> Result<(), Error> {
        let Self::Bpf { capture, .. } = self else { return Ok(()) };
        Ok(capture.scan_threads(purpose, consumer)?)
    }

    pub fn set_wait_stride(&mut self, stride: u32) {
        if let Self::Bpf { capture, .. } = self {
            capture.set_wait_stride(stride);
        }
    }

    pub fn wait_cost_ns(&self) -> u64 {
        let Self::Bpf { capture, timer } = self else { return 0 };
        capture.wait_cost_ns(*timer)
    }
}
