//! Perf events of a whole CPU: a clock that runs a BPF program, a ring of reports about processes, and
//! its alarm. [`task`] has those of single threads, and [`event`] those that the user names.

pub mod event;
pub mod pmu;
mod ring;
pub mod task;

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use perf_event_open_sys::bindings::{self as abi, perf_event_attr};
use perf_event_open_sys::{ioctls, perf_event_open};

pub use ring::Ring;

/// The most samples a second that a clock may take. Its timer does not go below 10 µs, whatever the
/// setting.
pub fn max_rate() -> u64 {
    let allowed = super::procfs::sysctl("kernel/perf_event_max_sample_rate");
    allowed.map_or(u64::MAX, i64::unsigned_abs).min(100_000)
}

fn check(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// A software event for everything that runs on `cpu`.
fn open(config: u32, cpu: u32, fill: impl FnOnce(&mut perf_event_attr)) -> io::Result<OwnedFd> {
    open_on(config, -1, cpu as i32, fill).inspect_err(super::admin::note_failure)
}

/// -1 is any thread, or any CPU.
fn open_on(
    config: u32,
    tid: i32,
    cpu: i32,
    fill: impl FnOnce(&mut perf_event_attr),
) -> io::Result<OwnedFd> {
    let mut attr = perf_event_attr::default();
    (attr.type_, attr.config) = (abi::PERF_TYPE_SOFTWARE, config.into());
    (attr.size, attr.clockid) = (size_of::<perf_event_attr>() as u32, libc::CLOCK_MONOTONIC);
    attr.set_use_clockid(1);
    fill(&mut attr);
    let flags = abi::PERF_FLAG_FD_CLOEXEC.into();
    super::admin::call(move || {
        // SAFETY: `attr` is initialized and tells its own size.
        let fd = check(unsafe { perf_event_open(&raw mut attr, tid, cpu, -1, flags) })?;
        // SAFETY: the descriptor is new.
        Ok(unsafe { OwnedFd::from_raw_fd(fd) })
    })
}

/// Where a clock fires, besides in the kernel on behalf of a task.
#[derive(Clone, Copy)]
pub struct Coverage {
    pub user: bool,
    pub idle: bool,
}

/// Interrupts one CPU at a fixed period. It needs no hardware counter.
pub struct Clock(OwnedFd);

impl Clock {
    /// The clock starts stopped. If the kernel throttles it, `reports` says so.
    pub fn open(
        cpu: u32,
        period_ns: u64,
        program: BorrowedFd<'_>,
        coverage: Coverage,
        reports: &Sideband,
    ) -> io::Result<Self> {
        // `sample_type` stays empty: the kernel would gather it all before it runs the program.
        let fd = open(abi::PERF_COUNT_SW_CPU_CLOCK, cpu, |attr| {
            attr.sample_period = period_ns;
            attr.set_disabled(1);
            attr.set_exclude_idle((!coverage.idle).into());
            attr.set_exclude_user((!coverage.user).into());
        })?;
        // SAFETY: the request takes a descriptor.
        check(unsafe { ioctls::SET_BPF(fd.as_raw_fd(), program.as_raw_fd() as u32) })?;
        // SAFETY: as above.
        check(unsafe { ioctls::SET_OUTPUT(fd.as_raw_fd(), reports.as_fd().as_raw_fd()) })?;
        Ok(Self(fd))
    }

    pub fn start(&self) -> io::Result<()> {
        // SAFETY: the request takes no pointer.
        check(unsafe { ioctls::ENABLE(self.0.as_raw_fd(), 0) }).map(drop)
    }

    /// Its next tick comes one whole period from now.
    pub fn set_period(&self, period_ns: u64) -> io::Result<()> {
        // SAFETY: the request reads one `u64` from the address.
        check(unsafe { ioctls::PERIOD(self.0.as_raw_fd(), &raw const period_ns as u64) }).map(drop)
    }
}

/// Asks for each executable mapping, name, fork and exit, with its time.
fn report_processes(attr: &mut perf_event_attr) {
    attr.sample_type = abi::PERF_SAMPLE_TIME.into();
    attr.set_sample_id_all(1);
    attr.set_mmap(1);
    attr.set_mmap2(1);
    attr.set_comm(1);
    attr.set_comm_exec(1);
    attr.set_task(1);
}

/// Reports each executable mapping, name, fork, exit and kernel symbol on one CPU. It is readable when
/// it is a quarter full.
pub struct Sideband(Ring);

impl Sideband {
    /// With its control page and an [`Alarm`], this is within what any user may lock for each CPU.
    const LEN: usize = 256 << 10;

    pub fn open(cpu: u32) -> io::Result<Self> {
        let fd = open(abi::PERF_COUNT_SW_DUMMY, cpu, |attr| {
            report_processes(attr);
            attr.read_format = abi::PERF_FORMAT_TOTAL_TIME_ENABLED.into();
            attr.wakeup_watermark = Self::LEN as u32 / 4;
            attr.set_watermark(1);
            attr.set_ksymbol(1);
        })?;
        Ring::map(fd, Self::LEN).map(Self)
    }

    /// See [`Ring::read`].
    pub fn read(&mut self, out: &mut Vec<u8>) -> bool {
        self.0.read(out)
    }

    /// When a CPU goes offline, the kernel turns its events off for good, and their time stands still:
    /// see `perf_event_exit_cpu` in `kernel/events/core.c`.
    pub fn is_alive(&self) -> bool {
        let values = || {
            let mut count_and_time = [0; 16];
            rustix::io::read(&self.0, &mut count_and_time).map(|_| count_and_time)
        };
        values() != values()
    }
}

impl AsFd for Sideband {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Becomes readable as soon as a CPU's [`Sideband`] has a report about a process, unless it is muted.
///
/// A ring's own threshold is fixed, so this is a second, tiny one, whose records nobody reads.
pub struct Alarm(Ring);

impl Alarm {
    /// It must be opened before the sideband, since the kernel writes to the newest event first.
    pub fn open(cpu: u32) -> io::Result<Self> {
        let fd = open(abi::PERF_COUNT_SW_DUMMY, cpu, |attr| {
            attr.wakeup_watermark = 1;
            attr.set_watermark(1);
            attr.set_mmap(1);
            attr.set_comm(1);
        })?;
        Ring::map(fd, rustix::param::page_size()).map(Self)
    }

    /// Makes the ring look full, or empty. A record that finds no room interrupts no CPU and wakes
    /// nobody: see `__perf_output_begin` in `kernel/events/ring_buffer.c`.
    pub fn set_muted(&mut self, is_muted: bool) {
        self.0.release(self.0.unread().end + u64::from(is_muted));
    }
}

impl AsFd for Alarm {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
