//! Tracepoints and probes on the kernel's functions: one perf event, whose program runs on all CPUs.

use std::ffi::CString;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use aya_obj::generated::bpf_prog_type::{BPF_PROG_TYPE_KPROBE, BPF_PROG_TYPE_TRACEPOINT};
use stackpulse_common::choice::context;

use super::counted::{self, Counting};
use super::interface::{Loaded, Needs, Output, Setup, Trigger};
use crate::source::bpf::error::{During, Error};
use crate::source::bpf::rings::Record;
use crate::source::events;
use crate::sys::perf::event::Event;

pub struct Tracepoint {
    pub name: String,
    pub place: Place,
    pub counting: Counting,
}

#[derive(Clone)]
pub enum Place {
    Static {
        id: u64,
        is_syscall: bool,
    },
    /// `pmu` is the type of kprobes.
    Function {
        pmu: u32,
        name: String,
    },
}

impl Trigger for Tracepoint {
    fn needs(&self) -> Needs {
        self.counting.needs()
    }

    fn load(&self, setup: &mut Setup<'_>) -> Result<Box<dyn Loaded>, Error> {
        // The kernel's frames of a system call's entry are always the same, and would hide its caller
        // from every ranking.
        if matches!(self.place, Place::Static { is_syscall: true, .. })
            && setup.config.max_stack != 0
        {
            setup.config.kernel_stacks = 0;
        }
        let (kind, context) = match self.place {
            Place::Static { .. } => (BPF_PROG_TYPE_TRACEPOINT, context::TRACEPOINT),
            Place::Function { .. } => (BPF_PROG_TYPE_KPROBE, context::REGISTERS),
        };
        let program = self.counting.load(setup, kind, context)?;
        let event = self.open().map_err(|error| self.explain(error))?;
        Ok(Box::new(Opened { program, event: Some(event) }))
    }
}

impl Tracepoint {
    fn open(&self) -> io::Result<Event> {
        match &self.place {
            Place::Static { id, .. } => Event::on_tracepoint(*id),
            Place::Function { pmu, name } => {
                Event::on_kernel_function(*pmu, &CString::new(&**name)?)
            }
        }
    }

    fn explain(&self, error: io::Error) -> Error {
        let problem = match (&self.place, error.raw_os_error()) {
            (Place::Function { .. }, Some(libc::EADDRNOTAVAIL)) => {
                "several of the kernel's functions have that name; probe a caller"
            }
            (Place::Function { .. }, Some(libc::EINVAL | libc::ENOENT | libc::EILSEQ)) => {
                "the kernel does not let that function be probed; probe a caller"
            }
            (_, Some(libc::EPERM | libc::EACCES)) => {
                "the kernel forbids it; run with sudo, and outside of a container"
            }
            _ => return Error::System { action: "attach to a tracepoint", error },
        };
        events::Error { name: self.name.clone(), problem: problem.into() }.into()
    }
}

struct Opened {
    program: OwnedFd,
    event: Option<Event>,
}

impl Loaded for Opened {
    fn start(&mut self) -> Result<(), Error> {
        let attach = |event: &Event| event.set_program(self.program.as_fd());
        self.event.iter().try_for_each(attach).during("attach to a tracepoint")
    }

    fn stop(&mut self) {
        self.event = None;
    }

    fn read(&mut self, record: Record<'_>, output: &mut Output<'_>) {
        counted::read(record, output);
    }
}
