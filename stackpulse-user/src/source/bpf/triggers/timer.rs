//! The timer: a `cpu-clock` perf event on each CPU.

use std::os::fd::{AsFd, OwnedFd};

use aya_obj::generated::bpf_prog_type::BPF_PROG_TYPE_PERF_EVENT;

use super::interface::{Context, Loaded, Needs, Output, Setup, Trigger};
use crate::model::State;
use crate::source::bpf::error::{During, Error};
use crate::source::bpf::kernel;
use crate::source::bpf::object::Hook;
use crate::source::bpf::parse::SampleMeta;
use crate::source::bpf::rings::Record;
use crate::sys::perf;

/// Samples running threads at a fixed rate. Each sample weighs the period, in nanoseconds.
pub struct Timer {
    /// Samples a second, on each CPU.
    pub frequency: u32,
}

impl Trigger for Timer {
    fn needs(&self) -> Needs {
        Needs {
            // Its hrtimer is `HRTIMER_MODE_REL_HARD`, so it fires in the interrupt itself, even on
            // a real-time kernel: see `perf_swevent_init_hrtimer` in `kernel/events/core.c`.
            context: Context::InterruptsOff,
            period_ns: 1_000_000_000 / u64::from(self.frequency.max(1)),
            peak_rate: self.frequency,
            scans_threads: false,
        }
    }

    fn load(&self, setup: &mut Setup<'_>) -> Result<Box<dyn Loaded>, Error> {
        kernel::check_rate(self.frequency)?;
        let hook = Hook::Any(BPF_PROG_TYPE_PERF_EVENT);
        Ok(Box::new(Clocks {
            program: setup.load_with_sampler("on_event", "sample_event", hook)?,
            period_ns: self.needs().period_ns,
            is_kernel_only: setup.config.max_stack == 0,
            per_cpu: Vec::new(),
        }))
    }
}

struct Clocks {
    program: OwnedFd,
    period_ns: u64,
    is_kernel_only: bool,
    per_cpu: Vec<perf::Clock>,
}

impl Loaded for Clocks {
    fn open(&mut self, cpu: u32, sideband: &perf::Sideband) -> Result<(), Error> {
        let program = self.program.as_fd();
        let clock = perf::Clock::open(cpu, self.period_ns, program, self.is_kernel_only, sideband);
        self.per_cpu.push(clock.during("open a perf event for samples")?);
        Ok(())
    }

    fn start(&mut self) -> Result<(), Error> {
        self.per_cpu.iter().try_for_each(perf::Clock::start).during("start sampling")
    }

    fn stop(&mut self) {
        self.per_cpu.clear();
    }

    fn read(&mut self, Record { time_ns, cpu, bytes, .. }: Record<'_>, output: &mut Output<'_>) {
        let (cpu, state, weight) = (cpu.unwrap_or(0), State::Running, self.period_ns);
        output.sample(bytes, SampleMeta { time_ns, cpu, state, weight, kernel: None });
    }

    fn set_period(&mut self, period_ns: u64) -> Result<(), Error> {
        self.period_ns = period_ns;
        self.per_cpu.iter().try_for_each(|it| it.set_period(period_ns)).during("change the rate")
    }
}
