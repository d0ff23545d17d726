//! Gives processes their runtimes, and looks after those until their processes are gone.

use std::cell::RefCell;
use std::rc::Rc;

use super::interface::{
    BpfSettings, Environment, FileFacts, FrameSink, Instance, Interleaved, Loader, Location,
    Mapped, Native, Outcome, Runtime, ThreadIds,
};
use crate::model::FrameId;
use crate::symbolize::CodeFile;
use crate::sys::worker::{Pending, Unready};
use crate::unwind::{Machine, Step};

type Handle = Rc<RefCell<Box<dyn Instance>>>;

/// What `runtimes` need to know of a file. It reads the file, and so may block.
pub fn inspect(runtimes: &[Runtime], file: &CodeFile) -> FileFacts {
    FileFacts(runtimes.iter().filter_map(|runtime| (runtime.inspect)(file)).collect())
}

/// The runtimes of one process, each with the index of its loader, in that order.
#[derive(Default)]
pub struct Instances(Vec<(usize, Handle)>);

impl Instances {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn each(&self) -> impl Iterator<Item = std::cell::RefMut<'_, Box<dyn Instance>>> {
        self.0.iter().map(|(_, instance)| instance.borrow_mut())
    }

    /// What BPF must collect, if anything.
    pub fn bpf_settings(&self) -> Option<BpfSettings> {
        let mut settings = BpfSettings::default();
        self.each().for_each(|instance| instance.configure(&mut settings));
        (!settings.kinds.is_empty()).then_some(settings)
    }

    /// A runtime that has stalled holds nothing up. Its steps tell of it.
    pub fn catch_up(&self) -> Result<(), Pending> {
        self.each().try_for_each(|mut instance| instance.catch_up().or_else(Unready::give_up))
    }

    /// [`Instance::step`] of the first that knows the code.
    pub fn step(
        &self,
        at: Location,
        machine: &mut Machine<'_>,
        out: &mut Vec<FrameId>,
        sink: &mut dyn FrameSink,
    ) -> Result<Option<Rc<Step>>, Unready> {
        self.each().find_map(|mut it| it.step(at, machine, out, sink).transpose()).transpose()
    }

    /// [`Instance::interleave`] of the one for which BPF `collected` frames.
    pub fn interleave(
        &self,
        collected: &[u8],
        unwound: (&[Native], Outcome),
        out: &mut Vec<Interleaved>,
        sink: &mut dyn FrameSink,
    ) -> Outcome {
        let outcome = self.each().find_map(|mut it| it.interleave(collected, unwound, out, sink));
        outcome.unwrap_or_else(|| {
            out.extend(unwound.0.iter().map(|native| Interleaved::Frame(native.frame)));
            unwound.1
        })
    }
}

pub struct Registry {
    loaders: Vec<Box<dyn Loader>>,
    /// Those that no process holds any more are finished, and go.
    all: Vec<Handle>,
    is_urgent: bool,
}

impl Registry {
    pub fn new(runtimes: &[Runtime], environment: &Environment<'_>) -> Self {
        let loaders = runtimes.iter().filter_map(|runtime| (runtime.start)(environment)).collect();
        Self { loaders, all: Vec::new(), is_urgent: false }
    }

    /// Shows a process's runtimes a mapping. Returns whether it brought a new one, which is shown
    /// the `earlier` mappings too.
    pub fn mapped<'a>(
        &mut self,
        own: &mut Instances,
        by: ThreadIds,
        mapped: Mapped<'_>,
        earlier: &(impl Iterator<Item = Mapped<'a>> + Clone),
    ) -> bool {
        let count = own.0.len();
        for index in 0..self.loaders.len() {
            if let Err(place) = own.0.binary_search_by_key(&index, |&(index, _)| index)
                && let Some(mut instance) = self.loaders[index].attach(by, mapped)
            {
                earlier.clone().for_each(|mapped| instance.mapped(mapped));
                own.0.insert(place, (index, self.add(instance)));
            }
        }
        own.each().for_each(|mut instance| instance.mapped(mapped));
        own.0.len() > count
    }

    fn add(&mut self, instance: Box<dyn Instance>) -> Handle {
        self.is_urgent |= instance.is_urgent();
        let handle = Rc::new(RefCell::new(instance));
        self.all.push(handle.clone());
        handle
    }

    /// The runtimes of `parent`'s new child.
    pub fn fork(&mut self, parent: &Instances, pid: u32, time_ns: u64) -> Instances {
        let fork = |(index, instance): &(usize, Handle)| {
            (*index, self.add(instance.borrow_mut().fork(pid, time_ns)))
        };
        Instances(parent.0.iter().map(fork).collect())
    }

    /// Names the frames whose names have come late.
    pub fn flush(&mut self, now_ns: u64, sink: &mut dyn FrameSink) {
        self.all.retain(|handle| {
            let mut instance = handle.borrow_mut();
            if Rc::strong_count(handle) == 1 {
                return instance.finish(sink) == Err(Unready::Pending);
            }
            instance.flush(now_ns, sink);
            true
        });
        self.is_urgent = self.all.iter().any(|instance| instance.borrow().is_urgent());
    }

    /// The recording has ended.
    pub fn finish(&mut self, sink: &mut dyn FrameSink) -> Result<(), Pending> {
        self.all.retain(|instance| instance.borrow_mut().finish(sink) == Err(Unready::Pending));
        if self.all.is_empty() { Ok(()) } else { Err(Pending) }
    }

    /// Whether samples should be handled soon after they are taken.
    pub fn is_urgent(&self) -> bool {
        self.is_urgent
    }
}
