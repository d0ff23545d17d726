//! Perf events that the user names, each of which runs a BPF program.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use perf_event_open_sys::bindings::{self as abi, perf_event_attr};
use perf_event_open_sys::ioctls;

use super::{Sideband, check, open, open_on};

/// Which event it is: see <https://man7.org/linux/man-pages/man2/perf_event_open.2.html>.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attributes {
    /// One of `PERF_TYPE_*`, or the `type` of a PMU.
    pub kind: u32,
    /// `config`, `config1` and `config2`.
    pub config: [u64; 3],
    pub levels: Levels,
}

/// Where an event counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Levels {
    pub user: bool,
    pub kernel: bool,
    pub hypervisor: bool,
}

impl Levels {
    pub const ALL: Self = Self { user: true, kernel: true, hypervisor: true };
}

impl Attributes {
    pub fn new(kind: u32, config: u64) -> Self {
        Self { kind, config: [config, 0, 0], levels: Levels::ALL }
    }

    pub fn software(config: u32) -> Self {
        Self::new(abi::PERF_TYPE_SOFTWARE, config.into())
    }

    fn fill(&self, attr: &mut perf_event_attr) {
        attr.type_ = self.kind;
        [attr.config, attr.config1, attr.config2] = self.config;
        attr.set_disabled(1);
        attr.set_exclude_user((!self.levels.user).into());
        attr.set_exclude_kernel((!self.levels.kernel).into());
        attr.set_exclude_hv((!self.levels.hypervisor).into());
        // As perf does. A virtual machine's code has no stack here.
        let generic = [abi::PERF_TYPE_HARDWARE, abi::PERF_TYPE_HW_CACHE, abi::PERF_TYPE_RAW];
        attr.set_exclude_guest(generic.contains(&self.kind).into());
    }

    /// Fails if this machine cannot sample it on `cpu`.
    pub fn probe(&self, cpu: Option<u32>) -> io::Result<()> {
        let fill = |attr: &mut perf_event_attr| {
            self.fill(attr);
            attr.sample_period = 1 << 30;
        };
        open_on(0, 0, cpu.map_or(-1, u32::cast_signed), fill).map(drop)
    }
}

/// How often an event of a CPU runs its program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    Period(u64),
    /// The kernel adjusts the period, for this many times a second.
    Frequency(u32),
}

/// For how long a counter has been switched on, and for how much of that it had a place in the PMU.
#[derive(Clone, Copy, Default)]
pub struct Times {
    pub enabled_ns: u64,
    pub running_ns: u64,
}

/// It ends with this value, or with our process.
pub struct Event(OwnedFd);

impl Event {
    /// For all that runs on `cpu`. It starts stopped.
    pub fn on_cpu(
        attributes: &Attributes,
        cpu: u32,
        pace: Pace,
        program: BorrowedFd<'_>,
    ) -> io::Result<Self> {
        let fd = open(0, cpu, |attr| {
            attributes.fill(attr);
            attr.read_format =
                (abi::PERF_FORMAT_TOTAL_TIME_ENABLED | abi::PERF_FORMAT_TOTAL_TIME_RUNNING).into();
            match pace {
                Pace::Period(period) => attr.sample_period = period,
                Pace::Frequency(hertz) => {
                    attr.sample_freq = hertz.into();
                    attr.set_freq(1);
                }
            }
        })?;
        let event = Self(fd);
        event.set_program(program).map(|()| event)
    }

    /// Its program runs for every task on every CPU. The event itself, which is one of this thread,
    /// need not be started: see `perf_event_attach_bpf_prog` in `kernel/trace/bpf_trace.c`.
    pub fn on_tracepoint(id: u64) -> io::Result<Self> {
        let attributes = Attributes::new(abi::PERF_TYPE_TRACEPOINT, id);
        open_on(0, 0, -1, |attr| attributes.fill(attr)).map(Self)
    }

    /// The same for a kprobe. `pmu` is the `type` of the PMU of that name.
    pub fn on_kernel_function(pmu: u32, name: &CStr) -> io::Result<Self> {
        let config = [0, name.as_ptr() as u64, 0];
        let attributes = Attributes { config, ..Attributes::new(pmu, 0) };
        open_on(0, 0, -1, |attr| attributes.fill(attr)).map(Self)
    }

    pub fn set_program(&self, program: BorrowedFd<'_>) -> io::Result<()> {
        // SAFETY: the request takes a descriptor.
        check(unsafe { ioctls::SET_BPF(self.0.as_raw_fd(), program.as_raw_fd() as u32) }).map(drop)
    }

    /// If the kernel throttles it, `reports` says so.
    pub fn report_to(&self, reports: &Sideband) -> io::Result<()> {
        // SAFETY: the request takes a descriptor.
        check(unsafe { ioctls::SET_OUTPUT(self.0.as_raw_fd(), reports.as_fd().as_raw_fd()) })
            .map(drop)
    }

    pub fn start(&self) -> io::Result<()> {
        // SAFETY: the request takes no pointer.
        check(unsafe { ioctls::ENABLE(self.0.as_raw_fd(), 0) }).map(drop)
    }

    pub fn stop(&self) {
        // SAFETY: the request takes no pointer.
        unsafe { ioctls::DISABLE(self.0.as_raw_fd(), 0) };
    }

    /// Only for an event of a CPU.
    pub fn times(&self) -> io::Result<Times> {
        let mut values = [0_u64; 3];
        rustix::io::read(&self.0, bytemuck::bytes_of_mut(&mut values))?;
        let [_count, enabled_ns, running_ns] = values;
        Ok(Times { enabled_ns, running_ns })
    }
}
