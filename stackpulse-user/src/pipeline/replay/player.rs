//! Gives a trace to a pipeline, as a source of samples and as its host.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, RwLock};

use super::trace::{Instant, Trace};
use crate::model::{
    Abi, Batch, Consumer, Detail, Event, FileId, Frame, FrameKind, RawSample, Span, State, Tables,
    Thread, ThreadId, Truncation, UserContext, UserStack,
};
use crate::pipeline::host::{Host, LastRoot, MappedRegion, System};
use crate::pipeline::{Pipeline, Streams};
use crate::runtime::interface::Runtime;
use crate::runtime::target::Target;
use crate::symbolize::kernel::KernelLayout;
use crate::symbolize::{Namer, Settings};
use crate::sys::shared::LazyShared;
use crate::sys::worker::Workers;

#[derive(Clone)]
pub struct ReplayHost {
    pub runtimes: &'static [Runtime],
    pub workers: Workers,
    /// While it is locked for writing, the files in the trace's folder do not answer.
    pub gate: Arc<RwLock<()>>,
    folder: PathBuf,
    memory: Vec<(u64, Vec<u8>)>,
}

impl ReplayHost {
    pub fn new(trace: &Trace) -> Self {
        let (folder, memory) = (trace.folder.path().into(), trace.memory.clone());
        let (runtimes, workers) = (crate::runtime::ALL, Workers::inline());
        Self { runtimes, workers, gate: Arc::default(), folder, memory }
    }
}

impl Host for ReplayHost {
    fn system(&self) -> Arc<dyn System> {
        Arc::new(self.clone())
    }

    fn workers(&self) -> Workers {
        self.workers.clone()
    }

    fn runtimes(&self) -> &'static [Runtime] {
        self.runtimes
    }

    fn bpf_array(&self, _name: &str) -> Option<Arc<LazyShared>> {
        Some(Arc::default())
    }
}

impl System for ReplayHost {
    fn open(&self, mapped: MappedRegion<'_>, _: &mut LastRoot) -> io::Result<(File, FileId)> {
        let _open = mapped.region.path.starts_with(&self.folder).then(|| self.gate.read());
        Ok((File::open(&mapped.region.path)?, mapped.region.file.clone()))
    }

    fn vdso(&self, _: MappedRegion<'_>) -> io::Result<Vec<u8>> {
        Err(io::ErrorKind::NotFound.into())
    }

    fn target(&self, _pid: u32, _tid: u32) -> io::Result<Arc<dyn Target>> {
        Ok(Arc::new(self.clone()))
    }
}

impl Target for ReplayHost {
    fn own_pid(&self) -> u32 {
        1
    }

    fn open(&self, path: &Path) -> io::Result<File> {
        let is_jitdump = path.starts_with(&self.folder);
        File::open(if is_jitdump { path.into() } else { self.folder.join("perf.map") })
    }

    fn read(&self, address: u64, len: usize) -> Vec<u8> {
        let rest = self
            .memory
            .iter()
            .find_map(|(start, bytes)| bytes.get(address.checked_sub(*start)? as usize..));
        rest.unwrap_or_default().iter().copied().take(len).collect()
    }

    fn options(&self, _variable: &str) -> Option<String> {
        None
    }

    fn real_path(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(path.into())
    }
}

pub struct Player<'a> {
    pub pipeline: Pipeline<ReplayHost>,
    trace: &'a Trace,
    pub time_ns: u64,
}

impl<'a> Player<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        Self::on(ReplayHost::new(trace), trace)
    }

    pub fn on(host: ReplayHost, trace: &'a Trace) -> Self {
        let kernel = KernelLayout::recorded(None, None);
        Self {
            pipeline: Pipeline::new(host, kernel, Arc::default(), Streams::direct(1)),
            trace,
            time_ns: 0,
        }
    }

    pub fn event(&mut self, event: Event) {
        self.time_ns += 1;
        self.pipeline.event(self.time_ns, event);
    }

    /// Has process `pid` run the program of `trace`.
    pub fn exec(&mut self, pid: u32, trace: &Trace) {
        self.event(Event::Exec { pid, name: "run".into() });
        for region in trace.regions.iter().cloned() {
            self.event(Event::Map { pid, tid: pid, region });
        }
    }

    /// `interpreted` is what BPF would have collected for an interpreter.
    pub fn sample(&mut self, pid: u32, instant: &Instant, interpreted: &[u8]) {
        self.time_ns += 1;
        let memory = &[Span { address: instant.stack.0, bytes: &instant.stack.1 }];
        let bare = UserContext::new(Abi::X86_64, instant.pc, instant.registers);
        self.pipeline.sample(&RawSample {
            time_ns: self.time_ns,
            pid,
            tid: pid,
            cpu: 0,
            comm: [0; 16],
            cgroup: 0,
            state: State::Running,
            trigger: 0,
            weight: 1,
            detail: Detail::NONE,
            kernel: &[],
            user: UserStack::Copied(&UserContext { memory, interpreted, ..bare }),
        });
    }

    /// Every instant of the trace, in one process.
    pub fn play_all(mut self) -> Played {
        let trace = self.trace;
        self.exec(1, trace);
        trace.instants.iter().for_each(|instant| self.sample(1, instant, &[]));
        self.end()
    }

    pub fn end(mut self) -> Played {
        let (mut batch, requests) = self.pipeline.end(self.time_ns);
        let mut namer = Namer::new(&Settings { no_lines: true, ..<_>::default() }, Arc::default());
        requests.values().for_each(|(image, queries)| namer.name(image, queries, &mut batch));
        Played::new(batch)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Stack {
    pub pid: u32,
    pub thread: ThreadId,
    pub thread_name: Arc<str>,
    pub truncation: Option<Truncation>,
    /// Each one's address and name, from the leaf on, without an interpreter's own.
    pub frames: Vec<(u64, String)>,
}

impl Stack {
    /// From the root on.
    pub fn names(&self) -> Vec<&str> {
        self.frames.iter().rev().map(|(_, name)| name.as_str()).collect()
    }
}

pub struct Played {
    pub stacks: Vec<Stack>,
    pub lost: u64,
}

impl Played {
    fn new(mut batch: Batch) -> Self {
        let mut tables = Tables::default();
        tables.absorb(&mut batch);
        let stacks = batch.samples.iter().map(|sample| {
            let Thread { pid, name: thread_name, .. } =
                tables.threads[sample.thread.index()].clone();
            let mut stack = Stack {
                pid,
                thread: sample.thread,
                thread_name,
                truncation: None,
                frames: Vec::new(),
            };
            for id in tables.walk(sample.stack) {
                let name = tables.naming(id).map_or("", |it| &it.symbols[0].function).into();
                match tables.frames[id.index()] {
                    Frame::Truncated(reason) => stack.truncation = Some(reason),
                    Frame::Code { kind: FrameKind::Evaluator, .. } => {}
                    Frame::Code { address, .. } => stack.frames.push((address, name)),
                }
            }
            stack
        });
        Self { stacks: stacks.collect(), lost: batch.losses.iter().map(|loss| loss.count).sum() }
    }

    pub fn of_process(&self, pid: u32) -> Self {
        Self { stacks: self.stacks.iter().filter(|it| it.pid == pid).cloned().collect(), lost: 0 }
    }

    /// Each stack must have exactly the calls that were in progress, and then the scene's callers.
    #[track_caller]
    pub fn check_callers(&self, trace: &Trace) {
        // Loading moves a file by whole pages.
        let in_page = |address: u64| address % 4096;
        assert_eq!(self.stacks.len(), trace.instants.len());
        let outer = &self.stacks[0].frames[1..];
        assert_eq!((&*outer[0].1, &*outer[outer.len() - 1].1), ("main", "_start"));
        for (stack, instant) in self.stacks.iter().zip(&trace.instants) {
            let calls = instant.calls.iter().rev().map(|call| call.0);
            let truth = [instant.pc].into_iter().chain(calls).chain(outer.iter().map(|it| it.0));
            let found = stack.frames.iter().map(|frame| in_page(frame.0));
            assert!(found.eq(truth.map(in_page)) && stack.truncation.is_none(), "{stack:x?}");
        }
    }

    /// Whether a stack leads through `callers`, in a row, and ends in `leaf`.
    pub fn has(&self, callers: &[&str], leaf: &str) -> bool {
        self.stacks.iter().map(Stack::names).any(|names| {
            names.last() == Some(&leaf) && names.windows(callers.len()).any(|part| part == callers)
        })
    }
}
