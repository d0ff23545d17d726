//! What the tests share.

use std::os::fd::OwnedFd;

use aya_obj::generated::bpf_prog_type;
use stackpulse_common::config::Config;

use crate::model::{Consumer, Event, LossReason, RawSample, StackUse, Times};
use crate::source::bpf::features::Abilities;
use crate::source::bpf::kernel_types::KernelTypes;
use crate::source::bpf::loader::Loader;
use crate::source::bpf::object::{Hook, Object};
use crate::source::bpf::rings::Layout;
use crate::source::bpf::triggers::Trigger;
use crate::source::bpf::{Capture, Error, Runtimes, Scope, Settings};

/// Loads a program on its own.
pub fn load(name: &str, kind: bpf_prog_type, config: &Config) -> Result<OwnedFd, Error> {
    let types = KernelTypes::find(None)?;
    let object = Object::parse(Abilities::of(&types), false)?;
    let bytes = config.ring_bytes;
    let rings = Layout { first_cpu_ring: 0, cpus: 1, shared_groups: 0, rings_per_group: 1, bytes };
    let program = object.program(name, Hook::Any(kind), &types.btf)?;
    Loader::new(&object, rings)?.load(&program, config)
}

pub fn settings(triggers: Vec<Box<dyn Trigger>>) -> Settings {
    let scope = Scope::Processes { descendants: false };
    Settings { scope, triggers, max_stack: 1 << 20, kernel_stacks: true, btf: None, verbose: false }
}

/// Starts to record this process.
pub fn start(settings: &Settings, consumer: &mut impl Consumer) -> (Capture, Runtimes) {
    let (mut capture, runtimes) = Capture::open(settings).unwrap();
    capture.targets().add(std::process::id());
    capture.start(consumer).unwrap();
    (capture, runtimes)
}

/// Keeps the events that tests look at.
#[derive(Default)]
pub struct Events {
    pub lost: u64,
    pub notes: Vec<String>,
    pub times: Vec<(u64, Times)>,
}

impl Events {
    /// A consumer that shows each sample to `check`.
    pub fn and(&mut self, check: impl FnMut(&RawSample<'_>)) -> impl Consumer {
        Checking(self, check)
    }
}

struct Checking<'a, F>(&'a mut Events, F);

impl<F: FnMut(&RawSample<'_>)> Consumer for Checking<'_, F> {
    fn event(&mut self, time_ns: u64, event: Event) {
        match event {
            Event::Lost { reason: LossReason::RingFull, count } => self.0.lost += count,
            Event::Note(note) => self.0.notes.push(note),
            Event::Times(times) => self.0.times.push((time_ns, times)),
            _ => {}
        }
    }

    fn sample(&mut self, sample: &RawSample<'_>) -> Option<StackUse> {
        (self.1)(sample);
        None
    }
}

/// Keeps this thread, and those that it starts, on the CPU that it is on.
pub fn pin() {
    let mut cpus = rustix::thread::CpuSet::new();
    cpus.set(rustix::thread::sched_getcpu());
    rustix::thread::sched_setaffinity(None, &cpus).unwrap();
}
