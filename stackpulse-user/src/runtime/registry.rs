//! Gives processes their runtimes, and looks after those until their processes are gone.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use stackpulse_common::runtime::Kinds;

use super::interface::{
    Allocated, BpfSettings, Environment, FileFacts, FrameSink, Instance, Interleaved, Loader,
    Location, LockReader, Mapped, Native, Outcome, Runtime, ThreadIds,
};
use super::watcher::{Subject, Watcher};
use crate::model::{FrameId, Gil, LabelSet, UserContext};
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

    /// [`Instance::thread_name`] of the first that has one. One that has stalled has none.
    pub fn thread_name(
        &self,
        thread: ThreadIds,
        time_ns: u64,
    ) -> Result<Option<Arc<str>>, Pending> {
        let mut naming = self.each().filter(|instance| instance.names_threads());
        let name = naming.find_map(|mut it| it.thread_name(thread, time_ns).transpose());
        name.transpose().or_else(|unready| unready.give_up().map(|()| None))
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

    /// [`Instance::labels`] of all. One that has stalled has none.
    pub fn labels(&self, context: &UserContext<'_>) -> Result<LabelSet, Pending> {
        let mut all = Vec::new();
        self.each()
            .try_for_each(|mut it| it.labels(context, &mut all).or_else(Unready::give_up))?;
        Ok(all.into_iter().collect())
    }

    /// Whether its threads publish their spans.
    pub fn has_spans(&self) -> bool {
        self.bpf_settings().is_some_and(|settings| settings.kinds.contains(Kinds::OTEL))
    }

    /// Each with the index of its runtime, unless that `is_known`.
    pub fn watchers(
        &self,
        subject: Subject,
        is_known: impl Fn(usize) -> bool,
    ) -> Vec<(usize, Box<dyn Watcher>)> {
        let new = self.0.iter().filter(|&&(index, _)| !is_known(index));
        new.filter_map(|(index, it)| Some((*index, it.borrow().watcher(subject)?))).collect()
    }

    pub fn lock_reader(&self) -> Option<Arc<dyn LockReader>> {
        self.each().find_map(|mut instance| instance.lock_reader())
    }

    /// [`Instance::allocated`] of the first that has a heap. One that has stalled has none.
    pub fn allocated(&self, class: u64, time_ns: u64) -> Result<Option<Allocated>, Pending> {
        let found = self.each().find_map(|mut it| it.allocated(class, time_ns).transpose());
        found.transpose().or_else(|unready| unready.give_up().map(|()| None))
    }

    pub fn gil(&self, collected: &[u8]) -> Option<Gil> {
        self.each().find_map(|instance| instance.gil(collected))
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
    max_delay: Duration,
    count: u64,
}

impl Registry {
    pub fn new(runtimes: &[Runtime], environment: &Environment<'_>) -> Self {
        let loaders = runtimes.iter().filter_map(|runtime| (runtime.start)(environment)).collect();
        Self { loaders, all: Vec::new(), max_delay: Duration::MAX, count: 0 }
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

    /// How many instances it has made.
    pub fn count(&self) -> u64 {
        self.count
    }

    fn add(&mut self, instance: Box<dyn Instance>) -> Handle {
        self.count += 1;
        self.max_delay = self.max_delay.min(instance.max_delay());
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
        let delays = self.all.iter().map(|instance| instance.borrow().max_delay());
        self.max_delay = delays.min().unwrap_or(Duration::MAX);
    }

    pub fn empty_caches(&self) {
        self.all.iter().for_each(|instance| instance.borrow_mut().empty_caches());
    }

    /// The recording has ended.
    pub fn finish(&mut self, sink: &mut dyn FrameSink) -> Result<(), Pending> {
        self.all.retain(|instance| instance.borrow_mut().finish(sink) == Err(Unready::Pending));
        if self.all.is_empty() { Ok(()) } else { Err(Pending) }
    }

    /// How long samples may wait in their rings, since what explains them does not last.
    pub fn max_delay(&self) -> Duration {
        self.max_delay
    }
}
