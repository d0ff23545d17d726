//! Perf events: a clock that runs a BPF program, and a ring of reports about processes.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::atomic::Ordering;

use perf_event_open_sys::bindings::{self as abi, perf_event_attr, perf_event_mmap_page};
use perf_event_open_sys::{ioctls, perf_event_open};

use super::shared::Shared;

fn check(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// A software event for everything that runs on `cpu`.
fn open(config: u32, cpu: u32, fill: impl FnOnce(&mut perf_event_attr)) -> io::Result<OwnedFd> {
    let mut attr = perf_event_attr::default();
    (attr.type_, attr.config) = (abi::PERF_TYPE_SOFTWARE, config.into());
    (attr.size, attr.clockid) = (size_of::<perf_event_attr>() as u32, libc::CLOCK_MONOTONIC);
    attr.set_use_clockid(1);
    fill(&mut attr);
    let flags = abi::PERF_FLAG_FD_CLOEXEC.into();
    // SAFETY: `attr` is initialized and tells its own size.
    let fd = check(unsafe { perf_event_open(&raw mut attr, -1, cpu as i32, -1, flags) })?;
    // SAFETY: the descriptor is new.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

/// Interrupts one CPU at a fixed period, unless it idles. It needs no hardware counter.
pub struct Clock(OwnedFd);

impl Clock {
    /// The clock starts stopped. If the kernel throttles it, `reports` says so.
    pub fn open(
        cpu: u32,
        period_ns: u64,
        program: BorrowedFd<'_>,
        kernel_only: bool,
        reports: &Sideband,
    ) -> io::Result<Self> {
        // `sample_type` stays empty: the kernel would gather it all before it runs the program.
        let fd = open(abi::PERF_COUNT_SW_CPU_CLOCK, cpu, |attr| {
            attr.sample_period = period_ns;
            attr.set_disabled(1);
            attr.set_exclude_idle(1);
            attr.set_exclude_user(kernel_only.into());
        })?;
        // SAFETY: the request takes a descriptor.
        check(unsafe { ioctls::SET_BPF(fd.as_raw_fd(), program.as_raw_fd() as u32) })?;
        // SAFETY: as above.
        check(unsafe { ioctls::SET_OUTPUT(fd.as_raw_fd(), reports.fd.as_raw_fd()) })?;
        Ok(Self(fd))
    }

    pub fn start(&self) -> io::Result<()> {
        // SAFETY: the request takes no pointer.
        check(unsafe { ioctls::ENABLE(self.0.as_raw_fd(), 0) }).map(drop)
    }

    pub fn set_period(&self, period_ns: u64) -> io::Result<()> {
        // SAFETY: the request reads one `u64` from the address.
        check(unsafe { ioctls::PERIOD(self.0.as_raw_fd(), &raw const period_ns as u64) }).map(drop)
    }
}

/// Reports each executable mapping, name, fork, exit and kernel symbol on one CPU, at once.
pub struct Sideband {
    fd: OwnedFd,
    ring: Shared,
    /// The offset of the data in the mapping.
    data: usize,
}

impl Sideband {
    /// With its control page, this is within what any user may lock for each CPU.
    const LEN: usize = 256 << 10;
    /// More than the longest record.
    const MARGIN: usize = 8 << 10;

    pub fn open(cpu: u32) -> io::Result<Self> {
        let fd = open(abi::PERF_COUNT_SW_DUMMY, cpu, |attr| {
            (attr.sample_type, attr.wakeup_watermark) = (abi::PERF_SAMPLE_TIME.into(), 1);
            attr.set_watermark(1);
            attr.set_sample_id_all(1);
            attr.set_mmap(1);
            attr.set_mmap2(1);
            attr.set_comm(1);
            attr.set_comm_exec(1);
            attr.set_task(1);
            attr.set_ksymbol(1);
        })?;
        let data = rustix::param::page_size();
        Ok(Self { ring: Shared::map(&fd, data + Self::LEN)?, fd, data })
    }

    /// Moves all records to `out`. Returns whether the ring was full: the kernel itself tells of a
    /// loss only with the next record, which may be long in coming.
    pub fn read(&mut self, out: &mut Vec<u8>) -> bool {
        let head = self.ring.word(std::mem::offset_of!(perf_event_mmap_page, data_head));
        let tail = self.ring.word(std::mem::offset_of!(perf_event_mmap_page, data_tail));
        let (from, to) = (tail.load(Ordering::Relaxed), head.load(Ordering::Acquire));
        let (start, len) = (from as usize % Self::LEN, (to - from) as usize);
        let first = len.min(Self::LEN - start);
        for (offset, len) in [(start, first), (0, len - first)] {
            // SAFETY: the kernel leaves alone what lies between the tail and the head.
            out.extend_from_slice(unsafe { self.ring.bytes(self.data + offset, len) });
        }
        tail.store(to, Ordering::Release);
        len + Self::MARGIN > Self::LEN
    }
}

impl AsFd for Sideband {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}
