//! Go. Its frames are native ones, but BPF must find the stacks that they are on.

use stackpulse_common::runtime::{Kinds, Runtime as Probe};

use super::Runtime;
use crate::elf::Elf;
use crate::unwind::go_tls_offset;

#[derive(Clone, Copy)]
pub struct Go {
    tls_offset: i32,
}

impl Go {
    pub fn detect(elf: &Elf) -> Option<Self> {
        elf.is_go.then(|| Self { tls_offset: go_tls_offset(elf) })
    }
}

impl Runtime for Go {
    fn fork(&mut self, _pid: u32, _time_ns: u64) -> Box<dyn Runtime> {
        Box::new(*self)
    }

    fn instruct(&self, probe: &mut Probe) {
        probe.kinds |= Kinds::GO;
        probe.go.tls_offset = self.tls_offset;
    }
}
