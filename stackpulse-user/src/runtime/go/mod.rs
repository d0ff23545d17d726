//! Go. Its frames are native ones, but BPF must find the stacks that they are on.

use std::sync::Arc;

use stackpulse_common::runtime::Kinds;

use super::interface::{BpfSettings, FileFact, Instance, Loader, Mapped, Runtime, ThreadIds};
use crate::symbolize::CodeFile;
use crate::unwind::go_tls_offset;

pub const RUNTIME: Runtime = Runtime { inspect, start: |_| Some(Box::new(GoLoader)) };

#[derive(Clone, Copy)]
struct Go {
    /// From the thread pointer to the pointer to the running goroutine.
    tls_offset: i32,
}

fn inspect(file: &CodeFile) -> Option<FileFact> {
    let elf = file.elf.as_deref().filter(|elf| elf.is_go)?;
    Some(Arc::new(Go { tls_offset: go_tls_offset(elf) }))
}

struct GoLoader;

impl Loader for GoLoader {
    fn attach(&self, _by: ThreadIds, mapped: Mapped<'_>) -> Option<Box<dyn Instance>> {
        let Mapped::File { facts, .. } = mapped else { return None };
        Some(Box::new(*facts.get::<Go>()?))
    }
}

impl Instance for Go {
    fn fork(&mut self, _pid: u32, _time_ns: u64) -> Box<dyn Instance> {
        Box::new(*self)
    }

    fn configure(&self, settings: &mut BpfSettings) {
        settings.kinds |= Kinds::GO;
        settings.go.tls_offset = self.tls_offset;
    }
}
