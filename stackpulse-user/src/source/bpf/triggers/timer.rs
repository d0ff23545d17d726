//! The timer: `cpu-clock` perf events on each CPU.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use aya_obj::generated::bpf_prog_type::BPF_PROG_TYPE_PERF_EVENT;
use fastrand::Rng;
use stackpulse_common::config::scope;

use super::interface::{Context, Loaded, Needs, Output, Setup, Trigger};
use super::jitter::{self, CLOCKS, Jitter};
use crate::source::bpf::error::{During, Error};
use crate::source::bpf::kernel;
use crate::source::bpf::object::Hook;
use crate::source::bpf::parse::SampleMeta;
use crate::source::bpf::rings::Record;
use crate::sys::{clock, perf};

/// Samples running threads at random instants. Each sample weighs the mean period, in nanoseconds.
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
            coverage: perf::Coverage {
                user: setup.config.max_stack != 0,
                idle: setup.config.scope == scope::ALL,
            },
            per_cpu: BTreeMap::new(),
            next_round_ns: None,
            rng: Rng::new(),
        }))
    }
}

struct Clocks {
    program: OwnedFd,
    period_ns: u64,
    coverage: perf::Coverage,
    per_cpu: BTreeMap<u32, (Vec<perf::Clock>, Jitter)>,
    /// `None` until the start.
    next_round_ns: Option<u64>,
    rng: Rng,
}

impl Clocks {
    fn begin_round(&mut self) -> io::Result<()> {
        let Self { period_ns, rng, .. } = self;
        let length_ns = jitter::round_ns(*period_ns, rng);
        self.next_round_ns = Some(clock::monotonic() + length_ns);
        self.per_cpu.values_mut().try_for_each(|(clocks, jitter)| {
            let periods = jitter.begin_round(clock::monotonic(), length_ns, *period_ns, rng);
            clocks.iter().zip(periods).try_for_each(|(clock, it)| clock.set_period(it))
        })
    }
}

impl Loaded for Clocks {
    fn open(&mut self, cpu: u32, sideband: &perf::Sideband) -> Result<(), Error> {
        let (program, period_ns) = (self.program.as_fd(), CLOCKS as u64 * self.period_ns);
        let open = |_| perf::Clock::open(cpu, period_ns, program, self.coverage, sideband);
        let clocks: io::Result<Vec<_>> = (0..CLOCKS).map(open).collect();
        let clocks = clocks.during("open a perf event for samples")?;
        self.per_cpu.insert(cpu, (clocks, Jitter::default()));
        if self.next_round_ns.is_some() { self.start() } else { Ok(()) }
    }

    fn close(&mut self, cpu: u32) {
        self.per_cpu.remove(&cpu);
    }

    fn start(&mut self) -> Result<(), Error> {
        self.begin_round().during("start sampling")?;
        let mut all = self.per_cpu.values().flat_map(|(clocks, _)| clocks);
        all.try_for_each(perf::Clock::start).during("start sampling")
    }

    fn stop(&mut self) {
        self.per_cpu.clear();
        self.next_round_ns = None;
    }

    fn adjust(&mut self, now_ns: u64) -> Result<Option<u64>, Error> {
        if self.next_round_ns.is_some_and(|due_ns| now_ns >= due_ns) {
            self.begin_round().during("move the sampling instants")?;
        }
        Ok(self.next_round_ns)
    }

    fn read(&mut self, Record { time_ns, cpu, bytes, .. }: Record<'_>, output: &mut Output<'_>) {
        output.sample(bytes, SampleMeta::running(time_ns, cpu.unwrap_or(0), self.period_ns));
    }

    fn set_period(&mut self, period_ns: u64) -> Result<(), Error> {
        self.period_ns = period_ns;
        self.begin_round().during("change the rate")
    }
}
