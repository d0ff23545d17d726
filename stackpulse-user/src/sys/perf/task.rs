//! Events of one thread on one CPU, which a user may open on their own processes.
//!
//! Threads and processes that start later inherit them, and write to the same ring. The kernel
//! allows that only for an event of one CPU: see `perf_mmap` in
//! <https://github.com/torvalds/linux/blob/v6.12/kernel/events/core.c>.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use perf_event_open_sys::bindings::{self as abi, perf_event_attr};
use perf_event_open_sys::ioctls;
use rustix::thread::{CpuSet, gettid, sched_setaffinity, set_name};

use super::{Ring, check, report_processes};

/// The registers that `perf record --call-graph dwarf` asks for.
pub const REGISTERS: u64 = if cfg!(target_arch = "x86_64") { 0xff_0fff } else { 0x1_ffff_ffff };

/// Whom an event watches.
#[derive(Clone, Copy)]
pub enum Subject {
    Thread(u32),
    /// The programs that this thread launches from now on, from their first instruction.
    Launches,
}

/// What a [`Clock`] puts in a sample, and when it fires.
#[derive(Clone, Copy)]
pub struct Sampling {
    pub period_ns: u64,
    /// A multiple of 8, below 64 KiB. With 0 it does not fire in user mode.
    pub stack_bytes: u32,
    /// Whether it fires in the kernel. That needs `kernel.perf_event_paranoid` below 2, or `CAP_PERFMON`.
    pub in_kernel: bool,
    pub kernel_stacks: bool,
}

impl Sampling {
    pub fn sample_type(&self) -> u64 {
        let always = abi::PERF_SAMPLE_TID | abi::PERF_SAMPLE_TIME | abi::PERF_SAMPLE_ID;
        let user = abi::PERF_SAMPLE_REGS_USER | abi::PERF_SAMPLE_STACK_USER;
        let kernel = if self.kernel_stacks { abi::PERF_SAMPLE_CALLCHAIN } else { 0 };
        (always | kernel | if self.stack_bytes > 0 { user } else { 0 }).into()
    }
}

fn open(
    config: u32,
    tid: i32,
    cpu: i32,
    fill: impl FnOnce(&mut perf_event_attr),
) -> io::Result<OwnedFd> {
    super::open_on(config, tid, cpu, |attr| {
        attr.set_exclude_kernel(1);
        attr.set_exclude_hv(1);
        fill(attr);
    })
}

/// An event of this thread that does nothing.
fn open_idle(cpu: i32, fill: impl FnOnce(&mut perf_event_attr)) -> io::Result<OwnedFd> {
    open(abi::PERF_COUNT_SW_DUMMY, gettid().as_raw_pid(), cpu, |attr| {
        attr.set_disabled(1);
        fill(attr);
    })
}

/// Fails if we may open no event at all.
pub fn probe() -> io::Result<()> {
    open_idle(-1, |_| {}).map(drop)
}

pub fn may_sample_kernel() -> bool {
    open_idle(-1, |attr| attr.set_exclude_kernel(0)).is_ok()
}

/// While the result lives, the threads and children that `tid` starts keep their clocks to themselves.
///
/// At a switch between two threads that have inherited all their events, or one and its parent, the
/// kernel swaps those (`context_equiv`). A brief child then exits with its parent's progress towards the
/// next sample, and a thread that starts many is never sampled. This event is not inherited.
pub fn keep_apart(tid: u32) -> io::Result<OwnedFd> {
    open(abi::PERF_COUNT_SW_DUMMY, tid as i32, -1, |attr| attr.set_disabled(1))
}

/// The ring of all events on one CPU.
pub struct CpuRing {
    pub cpu: u32,
    pub ring: Ring,
}

impl CpuRing {
    /// It becomes readable after each `wake_bytes`. Its own event is on this thread, since that of a
    /// target would be readable for good after the target's exit. `None` if it cannot be locked.
    pub fn open(cpu: u32, len: usize, wake_bytes: usize) -> io::Result<Option<Self>> {
        let fd = open_idle(cpu as i32, |attr| {
            attr.wakeup_watermark = wake_bytes as u32;
            attr.set_watermark(1);
        })?;
        match Ring::map(fd, len) {
            Err(error) if error.raw_os_error() == Some(libc::EPERM) => Ok(None),
            mapped => Ok(Some(Self { cpu, ring: mapped? })),
        }
    }

    fn add(
        &self,
        config: u32,
        subject: Subject,
        fill: impl FnOnce(&mut perf_event_attr),
    ) -> io::Result<OwnedFd> {
        let (tid, waits_for_exec) = match subject {
            Subject::Thread(tid) => (tid as i32, 0),
            Subject::Launches => (gettid().as_raw_pid(), 1),
        };
        let fd = open(config, tid, self.cpu as i32, |attr| {
            attr.set_inherit(1);
            attr.set_disabled(waits_for_exec);
            attr.set_enable_on_exec(waits_for_exec);
            fill(attr);
        })?;
        // SAFETY: the request takes a descriptor.
        check(unsafe { ioctls::SET_OUTPUT(fd.as_raw_fd(), self.ring.as_fd().as_raw_fd()) })?;
        Ok(fd)
    }

    /// Has it get each executable mapping, name, fork and exit, for as long as the result lives.
    pub fn add_sideband(&self, subject: Subject) -> io::Result<OwnedFd> {
        self.add(abi::PERF_COUNT_SW_DUMMY, subject, report_processes)
    }

    /// The kernel tells of a loss only before the ring's next record. This causes one, by naming a
    /// thread on that CPU.
    pub fn flush_losses(&self) -> io::Result<()> {
        let name_thread = || {
            let mut cpus = CpuSet::new();
            cpus.set((self.cpu as usize).min(CpuSet::MAX_CPU - 1));
            sched_setaffinity(None, &cpus)?;
            let _event = self.add_sideband(Subject::Thread(gettid().as_raw_pid() as u32))?;
            Ok(set_name(c"flush")?)
        };
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, name_thread)?;
            thread.join().unwrap_or(Ok(()))
        })
    }

    pub fn add_clock(&self, subject: Subject, sampling: Sampling) -> io::Result<Clock> {
        let fill = |attr: &mut perf_event_attr| {
            (attr.sample_period, attr.sample_type) = (sampling.period_ns, sampling.sample_type());
            (attr.sample_regs_user, attr.sample_stack_user) = (REGISTERS, sampling.stack_bytes);
            attr.set_exclude_kernel((!sampling.in_kernel).into());
            attr.set_exclude_user((sampling.stack_bytes == 0).into());
            attr.set_exclude_callchain_user(1);
        };
        self.add(abi::PERF_COUNT_SW_CPU_CLOCK, subject, fill).map(Clock)
    }
}

/// Takes a sample each time that a thread has run for a period on one CPU.
pub struct Clock(OwnedFd);

impl Clock {
    /// Stops it. Returns the CPU time that it and those inherited from it have counted, also that in
    /// the kernel, whether that is sampled or not.
    pub fn close(self) -> u64 {
        // SAFETY: the request takes no pointer.
        unsafe { ioctls::DISABLE(self.0.as_raw_fd(), 0) };
        let mut count = [0; 8];
        let _ = rustix::io::read(&self.0, &mut count);
        u64::from_ne_bytes(count)
    }
}
