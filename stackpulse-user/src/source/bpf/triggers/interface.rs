//! What a trigger implements, and what it is given.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use stackpulse_common::config::Config;

use crate::model::Consumer;
use crate::source::bpf::error::Error;
use crate::source::bpf::loader::Loader;
use crate::source::bpf::object::{Hook, Object};
use crate::source::bpf::parse::SampleMeta;
use crate::source::bpf::probes::Probes;
use crate::source::bpf::rings::Record;
use crate::source::bpf::samplers::Sampler;
use crate::source::bpf::stack_feedback::StackFeedback;
use crate::sys::btf::Btf;
use crate::sys::{bpf, clock, perf};

/// Something that fires samples, with its settings.
pub trait Trigger {
    fn needs(&self) -> Needs;

    /// Loads its programs. None may fire before [`Loaded::start`].
    fn load(&self, setup: &mut Setup<'_>) -> Result<Box<dyn Loaded>, Error>;
}

/// What decides the number and the size of the rings.
#[derive(Clone, Copy)]
pub struct Needs {
    pub context: Context,
    /// The usual time between its samples on a CPU.
    pub period_ns: u64,
    /// The most samples that it takes in a second on a CPU.
    pub peak_rate: u32,
    /// Whether it implements [`Loaded::begin_scan`].
    pub scans_threads: bool,
}

/// Where a trigger's programs run. `stackpulse_common::ring` says what follows from it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Context {
    /// Always with interrupts off, and never in an NMI.
    InterruptsOff,
    /// The same, but for one sampler in a task with preemption off, for which it claims a ring itself.
    PreemptionOff,
    /// Anywhere else: in a task, where it may be interrupted or preempted, or in an NMI.
    Any,
}

/// Why all threads are scanned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ScanPurpose {
    /// To find the long waits whose stacks the scheduler's hooks did not copy.
    LongWaits,
    /// Also to have every thread's totals.
    Poll,
    /// The same, for a consumer that knows no stack yet. Even the youngest wait counts.
    Open,
    /// The same at the end of the recording, without the stacks that it knows.
    Close,
}

/// A trigger whose programs are in the kernel.
pub trait Loaded {
    /// Opens what it needs on a CPU, which may have come online after the start. A perf event reports
    /// throttling to the sideband.
    fn open(&mut self, _cpu: u32, _sideband: &perf::Sideband) -> Result<(), Error> {
        Ok(())
    }

    /// The CPU has gone offline.
    fn close(&mut self, _cpu: u32) {}

    fn start(&mut self) -> Result<(), Error>;

    fn stop(&mut self);

    /// Turns a record that its programs wrote into samples, with their weights, and events.
    fn read(&mut self, record: Record<'_>, output: &mut Output<'_>);

    /// Is called before each wait for samples. Returns when it must be called again at the latest.
    fn adjust(&mut self, _now_ns: u64) -> Result<Option<u64>, Error> {
        Ok(None)
    }

    /// Changes its period, if it has one that can change.
    fn set_period(&mut self, _period_ns: u64) -> Result<(), Error> {
        Ok(())
    }

    /// Copies this many times fewer stacks of waits than at first, if it copies any.
    fn set_wait_stride(&mut self, _stride: u32) {}

    /// The CPU time of its scans for [`ScanPurpose::LongWaits`].
    fn search_cost_ns(&self) -> u64 {
        0
    }

    /// When it wants a scan for [`ScanPurpose::LongWaits`].
    fn next_scan_ns(&self) -> Option<u64> {
        None
    }

    /// Returns whether a scan of all threads has begun.
    fn begin_scan(&mut self, _purpose: ScanPurpose) -> Result<bool, Error> {
        Ok(false)
    }

    /// Goes on until the scan's ring is full. Returns whether there is more to scan.
    fn continue_scan(&mut self) -> Result<bool, Error> {
        Ok(false)
    }
}

/// Loads the programs of one trigger.
pub struct Setup<'a> {
    pub object: &'a Object,
    pub btf: &'a Btf,
    pub loader: &'a mut Loader,
    pub samplers: &'a mut Vec<Sampler>,
    pub probes: &'a mut Probes,
    /// What they are loaded with. The trigger may fill in its own fields first.
    pub config: Config,
}

impl Setup<'_> {
    /// Loads a program that copies no user stack.
    pub fn load(&mut self, name: &str, hook: Hook) -> Result<OwnedFd, Error> {
        self.loader.load(&self.object.program(name, hook, self.btf)?, &self.config)
    }

    /// Loads a program that goes on in `sampler` by a tail call.
    pub fn load_with_sampler(
        &mut self,
        name: &str,
        sampler: &str,
        hook: Hook,
    ) -> Result<OwnedFd, Error> {
        let caller = self.object.program(name, hook, self.btf)?;
        let (caller, array) = self.loader.load_caller(&caller, &self.config)?;
        self.add_sampler(sampler, hook, move |program| {
            bpf::set_only_value(array.fd().as_fd(), &program.as_raw_fd().to_ne_bytes(), false)
        })?;
        Ok(caller)
    }

    /// Has `install` called with the sampler each time that it is loaded, first before the start.
    pub fn add_sampler(
        &mut self,
        name: &str,
        hook: Hook,
        install: impl FnMut(OwnedFd) -> std::io::Result<()> + Send + 'static,
    ) -> Result<(), Error> {
        let program = self.object.program(name, hook, self.btf)?;
        self.samplers.push(Sampler { program, config: self.config, install: Box::new(install) });
        Ok(())
    }
}

/// Where a trigger's samples and events go.
pub struct Output<'a> {
    pub trigger: usize,
    pub feedback: &'a mut StackFeedback,
    pub consumer: &'a mut dyn Consumer,
    /// Our CPU time for the trigger's samples, if it is measured.
    pub cost_ns: Option<&'a mut u64>,
}

impl Output<'_> {
    /// Passes on the sample in a record that BPF's `sample::write` has filled.
    pub fn sample(&mut self, record: &[u8], meta: SampleMeta<'_>) {
        let cost = self.cost_ns.as_deref_mut().map(|cost_ns| (cost_ns, clock::thread_cpu()));
        self.feedback.deliver(record, self.trigger, meta, self.consumer);
        if let Some((cost_ns, before_ns)) = cost {
            *cost_ns += clock::thread_cpu() - before_ns;
        }
    }
}
