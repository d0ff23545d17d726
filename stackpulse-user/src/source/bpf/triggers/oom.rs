//! The kernel's kills for lack of memory. They bring events, and no samples.

use std::ffi::CStr;
use std::os::fd::{AsFd, OwnedFd};

use stackpulse_common::FromBytes;

use super::interface::{Context, Loaded, Needs, Output, Setup, Trigger};
use crate::model::Event;
use crate::source::bpf::error::{During, Error};
use crate::source::bpf::object::Hook;
use crate::source::bpf::rings::Record;
use crate::sys::bpf;

pub struct OomKills;

impl Trigger for OomKills {
    fn needs(&self) -> Needs {
        let period_ns = 1_000_000_000;
        Needs { context: Context::Any, period_ns, peak_rate: 1, scans_threads: false }
    }

    fn load(&self, setup: &mut Setup<'_>) -> Result<Box<dyn Loaded>, Error> {
        Ok(Box::new(Hooks([
            Watcher::load(setup, "on_victim", c"mark_victim")?,
            Watcher::load(setup, "on_signal", c"signal_generate")?,
        ])))
    }
}

/// A program on a tracepoint that copies no stack.
pub(super) struct Watcher {
    program: OwnedFd,
    /// A program that is typed by BTF knows its tracepoint.
    name: Option<&'static CStr>,
    link: Option<OwnedFd>,
}

impl Watcher {
    pub fn load(setup: &mut Setup<'_>, program: &str, name: &'static CStr) -> Result<Self, Error> {
        let program = setup.load(program, Hook::Tracepoint(name.to_str().unwrap_or_default()))?;
        let name = (!setup.object.abilities.has_own_types).then_some(name);
        Ok(Self { program, name, link: None })
    }

    pub fn start(&mut self) -> Result<(), Error> {
        let link = bpf::attach_tracepoint(self.program.as_fd(), self.name);
        self.link = Some(link.during("attach to a tracepoint")?);
        Ok(())
    }

    pub fn stop(&mut self) {
        self.link = None;
    }
}

struct Hooks([Watcher; 2]);

impl Loaded for Hooks {
    fn start(&mut self) -> Result<(), Error> {
        self.0.iter_mut().try_for_each(Watcher::start)
    }

    fn stop(&mut self) {
        self.0.iter_mut().for_each(Watcher::stop);
    }

    fn read(&mut self, record: Record<'_>, output: &mut Output<'_>) {
        if let Some(pid) = u64::take(&mut record.body()) {
            output.consumer.event(record.time_ns, Event::OutOfMemory { pid: pid as u32 });
        }
    }
}
