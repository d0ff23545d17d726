//! Counts the calls of a function, or the hits of a USDT probe.

use std::sync::Arc;

use aya_obj::generated::bpf_prog_type::BPF_PROG_TYPE_KPROBE;
use stackpulse_common::choice::context;

use super::counted::{self, Counting};
use super::interface::{Loaded, Needs, Output, Setup, Trigger};
use crate::source::bpf::error::Error;
use crate::source::bpf::object::Hook;
use crate::source::bpf::probes::{Finder, Handler};
use crate::source::bpf::rings::Record;
use crate::sys::btf::Kind;

pub struct Uprobe {
    pub finder: Arc<dyn Finder>,
    pub counting: Counting,
    /// The cookie of each site is the [`Operand`](stackpulse_common::probe::Operand) to add up.
    pub is_weighted: bool,
}

impl Trigger for Uprobe {
    fn needs(&self) -> Needs {
        self.counting.needs()
    }

    fn load(&self, setup: &mut Setup<'_>) -> Result<Box<dyn Loaded>, Error> {
        let program = if !self.is_weighted {
            self.counting.load(setup, BPF_PROG_TYPE_KPROBE, context::REGISTERS)?
        } else if setup.btf.id(Kind::Typedef, "btf_bpf_get_attach_cookie_trace").is_some() {
            self.counting.configure(&mut setup.config, context::REGISTERS);
            setup.load_with_sampler(
                "on_operand",
                "sample_operand",
                Hook::Any(BPF_PROG_TYPE_KPROBE),
            )?
        } else {
            let problem =
                "to add up a probe's argument needs Linux 5.15 or later; leave out --weight";
            return Err(Error::Probe(problem.into()));
        };
        setup.probes.add(self.finder.clone(), vec![Handler::always(program)]);
        Ok(Box::new(Planted))
    }
}

/// The capture plants and removes all probes.
struct Planted;

impl Loaded for Planted {
    fn start(&mut self) -> Result<(), Error> {
        Ok(())
    }

    fn stop(&mut self) {}

    fn read(&mut self, record: Record<'_>, output: &mut Output<'_>) {
        counted::read(record, output);
    }
}
