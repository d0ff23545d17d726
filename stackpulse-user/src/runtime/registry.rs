//! Recognises runtimes, and looks after them until their processes are gone.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use stackpulse_common::runtime::Runtime as Probe;

use super::go::Go;
use super::jit::{Descriptors, Jit};
use super::python::Pythons;
use super::{Address, Frames, Mapped, Native, Outcome, Runtime, Woven};
use crate::model::FrameId;
use crate::sys::shared::LazyShared;
use crate::unwind::Step;

type Handle = Rc<RefCell<Box<dyn Runtime>>>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Go,
    Jit,
    Python,
}

/// The runtimes of one process: one of each kind at most.
#[derive(Default)]
pub struct Runtimes(Vec<(Kind, Handle)>);

impl Runtimes {
    /// What BPF must collect, if anything.
    pub fn probe(&self) -> Option<Probe> {
        let mut probe = Probe::default();
        self.0.iter().for_each(|(_, runtime)| runtime.borrow().instruct(&mut probe));
        (!probe.kinds.is_empty()).then_some(probe)
    }

    /// The frame at an address outside all files, and the way to its caller.
    pub fn generated(&self, at: Address, frames: &mut dyn Frames) -> Option<(FrameId, Rc<Step>)> {
        self.0.iter().find_map(|(_, runtime)| runtime.borrow_mut().generated(at, frames))
    }

    /// Merges the frames that BPF `collected` with the native ones, from the leaf on.
    pub fn weave(
        &self,
        collected: &[u8],
        unwound: (&[Native], Outcome),
        out: &mut Vec<Woven>,
        frames: &mut dyn Frames,
    ) -> Outcome {
        let weave = |(_, runtime): &(Kind, Handle)| {
            runtime.borrow_mut().weave(collected, unwound, out, frames)
        };
        self.0.iter().find_map(weave).unwrap_or_else(|| {
            out.extend(unwound.0.iter().map(|native| Woven::Frame(native.frame)));
            unwound.1
        })
    }
}

/// The thread that has made a mapping.
#[derive(Clone, Copy)]
pub struct Mapper {
    pub pid: u32,
    pub tid: u32,
}

pub struct Registry {
    /// Whether the processes are those of the running system.
    is_live: bool,
    /// Those that no process holds any more get their last flush, and go.
    all: Vec<Handle>,
    is_urgent: bool,
    descriptors: Descriptors,
    /// `None` if samples cannot carry Python's frames.
    pythons: Option<Pythons>,
}

impl Registry {
    pub fn new(is_live: bool, memo: Option<Arc<LazyShared>>) -> Self {
        Self {
            is_live,
            all: Vec::new(),
            is_urgent: false,
            descriptors: Descriptors::default(),
            pythons: memo.map(Pythons::new),
        }
    }

    /// Shows a process's runtimes a mapping. Returns whether it brought a new one, which is then
    /// shown the `earlier` mappings too.
    pub fn mapped<'a>(
        &mut self,
        own: &mut Runtimes,
        by: Mapper,
        mapped: Mapped<'_>,
        earlier: impl Iterator<Item = Mapped<'a>>,
    ) -> bool {
        let count = own.0.len();
        if let Some((kind, mut runtime)) = self.detect(own, by, mapped) {
            earlier.for_each(|mapped| runtime.mapped(mapped));
            own.0.push((kind, self.add(runtime)));
        }
        own.0.iter().for_each(|(_, runtime)| runtime.borrow_mut().mapped(mapped));
        own.0.len() > count
    }

    fn detect(
        &self,
        own: &Runtimes,
        by: Mapper,
        mapped: Mapped<'_>,
    ) -> Option<(Kind, Box<dyn Runtime>)> {
        let lacks = |wanted: Kind| own.0.iter().all(|(kind, _)| *kind != wanted);
        let Mapped::File { file, bias } = mapped else {
            let jit = || Jit::new(by, self.is_live, self.descriptors.clone());
            return lacks(Kind::Jit).then(|| (Kind::Jit, Box::new(jit()) as _));
        };
        match file.elf.as_deref().filter(|_| lacks(Kind::Go)).and_then(Go::detect) {
            Some(go) => Some((Kind::Go, Box::new(go))),
            None if lacks(Kind::Python) => {
                Some((Kind::Python, self.pythons.as_ref()?.detect(file, bias)?))
            }
            None => None,
        }
    }

    fn add(&mut self, runtime: Box<dyn Runtime>) -> Handle {
        self.is_urgent |= runtime.is_urgent();
        let handle = Rc::new(RefCell::new(runtime));
        self.all.push(handle.clone());
        handle
    }

    /// The runtimes of `parent`'s new child.
    pub fn fork(&mut self, parent: &Runtimes, pid: u32, time_ns: u64) -> Runtimes {
        let fork = |(kind, runtime): &(Kind, Handle)| {
            (*kind, self.add(runtime.borrow_mut().fork(pid, time_ns)))
        };
        Runtimes(parent.0.iter().map(fork).collect())
    }

    /// Names the frames whose names have come late.
    pub fn flush(&mut self, now_ns: u64, is_last: bool, frames: &mut dyn Frames) {
        self.all.retain(|runtime| {
            let is_last = is_last || Rc::strong_count(runtime) == 1;
            runtime.borrow_mut().flush(now_ns, is_last, frames);
            !is_last
        });
        self.is_urgent = self.all.iter().any(|runtime| runtime.borrow().is_urgent());
    }

    /// Whether samples should be handled soon after they are taken.
    pub fn is_urgent(&self) -> bool {
        self.is_urgent
    }
}
