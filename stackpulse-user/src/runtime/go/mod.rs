//! Go. Its frames are native ones, but BPF must find the stacks that they are on, and the labels of
//! the goroutine. A parked goroutine is on no thread, and is read from here.

mod all_gs;
mod code;
mod goroutines;
mod heap;
mod labels;
mod layout;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use stackpulse_common::runtime::{Kinds, go};

use super::interface::{
    BpfSettings, FileFact, Instance, Label, Loader, Mapped, Runtime, ThreadIds,
};
use super::watcher::{Subject, Watcher};
use crate::elf::Elf;
use crate::elf::go::Table;
use crate::model::{LoadBias, UserContext};
use crate::symbolize::CodeFile;
use crate::sys::worker::{Caller, Unready};
use crate::unwind::go_tls_offset;
use goroutines::Goroutines;
use layout::Layout;

pub const RUNTIME: Runtime =
    Runtime { inspect, start: |it| Some(Box::new(GoLoader(it.caller.clone()))) };

/// The linker leaves it out of a program that sets no labels.
const SET_LABELS: &str = "runtime/pprof.runtime_setProfLabel";

fn inspect(file: &CodeFile) -> Option<FileFact> {
    let elf = file.elf.as_deref().filter(|elf| elf.is_go)?;
    // The table is large, and is only kept once a sample needs it.
    let table = Table::read(elf).filter(|table| table.named(SET_LABELS).is_some());
    let labels = table.and_then(|table| Layout::read(elf, &table)).map_or(0, |it| it.labels as u32);
    Some(Arc::new(go::Go { tls_offset: go_tls_offset(elf), labels }))
}

struct GoLoader(Caller);

impl Loader for GoLoader {
    fn attach(&self, _by: ThreadIds, mapped: Mapped<'_>) -> Option<Box<dyn Instance>> {
        let Mapped::File { file, facts, bias } = mapped else { return None };
        let settings = *facts.get::<go::Go>()?;
        let program = file.elf.clone().map(|elf| (elf, bias));
        Some(Box::new(Go { settings, program, caller: self.0.clone(), labels: None }))
    }
}

struct Go {
    settings: go::Go,
    /// `None` in a forked child: that has only its parent's goroutines, and runs none of them.
    program: Option<(Arc<Elf>, LoadBias)>,
    caller: Caller,
    labels: Option<labels::Copied>,
}

impl Instance for Go {
    fn fork(&mut self, _pid: u32, _time_ns: u64) -> Box<dyn Instance> {
        Box::new(Self {
            settings: self.settings,
            program: None,
            caller: self.caller.clone(),
            labels: None,
        })
    }

    fn configure(&self, settings: &mut BpfSettings) {
        settings.kinds |= Kinds::GO;
        settings.go = self.settings;
    }

    fn labels(&mut self, context: &UserContext<'_>, out: &mut Vec<Label>) -> Result<(), Unready> {
        let Some((elf, bias)) = &self.program else { return Ok(()) };
        let labels = self.labels.get_or_insert_with(|| labels::Copied::new(self.caller.clone()));
        labels.add(context.go_labels, (elf, *bias), out)
    }

    fn watcher(&self, subject: Subject) -> Option<Box<dyn Watcher>> {
        let (elf, bias) = self.program.clone()?;
        match subject {
            Subject::Tasks { max_stack } => {
                Some(Box::new(Goroutines { elf, bias, max_stack, reader: None }))
            }
            Subject::Heap => Some(Box::new(heap::Heap::new(elf, bias))),
        }
    }
}
