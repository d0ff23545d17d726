//! Software events and hardware counters: a perf event on each CPU.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use aya_obj::generated::bpf_prog_type::BPF_PROG_TYPE_PERF_EVENT;
use stackpulse_common::choice::{Taken, context};

use super::counted::{self, Counting};
use super::interface::{Loaded, Needs, Output, Setup, Trigger};
use super::multiplexing::Multiplexing;
use crate::source::bpf::error::{During, Error};
use crate::source::bpf::kernel;
use crate::source::bpf::rings::Record;
use crate::source::events::{self, Counter};
use crate::sys::perf::event::{Event, Pace};
use crate::sys::{clock, perf};

#[derive(Clone)]
pub struct PerfEvent {
    pub name: String,
    pub counters: Vec<Counter>,
    pub choice: Choice,
}

/// Who chooses the events that are sampled.
#[derive(Clone, Copy)]
pub enum Choice {
    /// The kernel tells BPF of each.
    Bpf(Counting),
    /// A counter interrupts when it overflows, on x86 with an NMI.
    Counter(Pace),
}

impl Trigger for PerfEvent {
    fn needs(&self) -> Needs {
        let peak_rate = match self.choice {
            Choice::Bpf(counting) => return counting.needs(),
            Choice::Counter(Pace::Frequency(hertz)) => hertz.into(),
            // As if it counted the cycles of a fast CPU.
            Choice::Counter(Pace::Period(period)) => 5_000_000_000 / period,
        }
        .clamp(1, 100_000);
        let period_ns = 1_000_000_000 / peak_rate;
        Needs { period_ns, peak_rate: peak_rate as u32, ..Counting::default().needs() }
    }

    fn load(&self, setup: &mut Setup<'_>) -> Result<Box<dyn Loaded>, Error> {
        let (counting, context) = match self.choice {
            Choice::Bpf(counting) => (counting, context::REGISTERS),
            Choice::Counter(_) => (Counting::default(), context::COUNTER),
        };
        if let Choice::Counter(Pace::Frequency(hertz)) = self.choice {
            kernel::check_rate(hertz)?;
        }
        let mut event = self.clone();
        for counter in &mut event.counters {
            counter.attributes.levels.user &= setup.config.max_stack != 0;
        }
        let program = counting.load(setup, BPF_PROG_TYPE_PERF_EVENT, context)?;
        Ok(Box::new(PerCpu { event, program, open: BTreeMap::new(), has_started: false }))
    }
}

struct PerCpu {
    event: PerfEvent,
    program: OwnedFd,
    open: BTreeMap<u32, (Event, Multiplexing)>,
    has_started: bool,
}

impl PerCpu {
    /// The errors are those of <https://man7.org/linux/man-pages/man2/perf_event_open.2.html>.
    fn explain(&self, cpu: u32, error: io::Error) -> Error {
        let problem = match error.raw_os_error() {
            Some(libc::ENOENT) => {
                format!(
                    "CPU {cpu} does not count it; `stackpulse-user list` shows what can be sampled"
                )
            }
            Some(libc::EINVAL | libc::EOPNOTSUPP) => format!(
                "the kernel cannot sample it with these terms and modifiers ({error}); `stackpulse-user list` shows what can be sampled"
            ),
            Some(libc::EBUSY) => "another tool has the counters to itself; stop that one".into(),
            _ => return Error::System { action: "open a perf event for samples", error },
        };
        events::Error { name: self.event.name.clone(), problem }.into()
    }
}

impl Loaded for PerCpu {
    fn open(&mut self, cpu: u32, sideband: &perf::Sideband) -> Result<(), Error> {
        let has_cpu = |it: &&Counter| it.cpus.as_ref().is_none_or(|cpus| cpus.contains(&cpu));
        let Some(counter) = self.event.counters.iter().find(has_cpu) else { return Ok(()) };
        let pace = match self.event.choice {
            Choice::Bpf(_) => Pace::Period(1),
            Choice::Counter(pace) => pace,
        };
        let event = Event::on_cpu(&counter.attributes, cpu, pace, self.program.as_fd())
            .map_err(|error| self.explain(cpu, error))?;
        event.report_to(sideband).during("open a perf event for samples")?;
        if self.has_started {
            event.start().during("start sampling")?;
        }
        self.open.insert(cpu, (event, Multiplexing::default()));
        Ok(())
    }

    fn close(&mut self, cpu: u32) {
        self.open.remove(&cpu);
    }

    fn start(&mut self) -> Result<(), Error> {
        self.has_started = true;
        self.open.values().try_for_each(|(event, _)| event.start()).during("start sampling")
    }

    /// The events stay open, since the samples in the rings still need their times.
    fn stop(&mut self) {
        self.has_started = false;
        self.open.values().for_each(|(event, _)| event.stop());
    }

    fn read(&mut self, record: Record<'_>, output: &mut Output<'_>) {
        let Some((bytes, mut taken)) = counted::split(record.bytes) else { return };
        if matches!(self.event.choice, Choice::Counter(_)) {
            let open = record.cpu.and_then(|cpu| self.open.get_mut(&cpu));
            let weight = open.map_or(taken.weight, |(event, multiplexing)| {
                multiplexing.scale(taken.weight, clock::monotonic(), || event.times().ok())
            });
            taken = Taken { weight, value: 1 };
        }
        output.sample(bytes, counted::meta(record, taken));
    }
}
