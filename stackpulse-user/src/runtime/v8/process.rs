//! The state of V8's runtime in one process, and its dealings with the worker.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use stackpulse_common::runtime::v8::Activation;

use super::build::Build;
use super::frames::Frames;
use super::function::Key;
use super::reader::{Job, Question, Reader};
use crate::model::FrameId;
use crate::runtime::interface::{Location, ThreadIds};
use crate::runtime::target::{OpenTarget, Target};
use crate::sys::budget;
use crate::sys::worker::{Caller, Lane, Offloaded, Unready};
use crate::unwind::{Rule, Step};

/// What an entry of [`Process::memo`] or [`Frames`] takes.
const ENTRY_BYTES: usize = 96;
/// Each worker thread maps the builtins once more, and nothing tells when it has ended.
const MAX_COPIES: usize = 1 << 12;

/// How long a sample may wait while new functions keep coming. Nothing can be read of a process that
/// has ended.
pub const SOON: Duration = Duration::from_millis(20);

/// What moves to the worker.
#[derive(Default)]
pub struct Remote {
    pub reader: Reader,
    target: Option<Arc<dyn Target>>,
    /// It writes a perf map or a jitdump, which have names for WebAssembly and regular expressions.
    pub describes_code: bool,
}

pub struct Process {
    pub build: Arc<Build>,
    pub pid: u32,
    pub open_target: OpenTarget,
    pub caller: Caller,
    pub remote: Offloaded<Remote>,
    /// Where the file's builtins are mapped.
    pub builtins: BTreeSet<u64>,
    pub frames: Frames,
    /// By a return address or a bytecode's offset, the function, and `Activation::code`.
    pub memo: FxHashMap<(u64, Key, u64), FrameId>,
    /// For a leaf in the builtins, by its offset. `None` where it has a frame.
    pub frameless: FxHashMap<usize, Option<Rc<Step>>>,
    pub by_frame_pointer: Rc<Step>,
    /// The thread and the time of the sample in hand.
    sample: (u32, u64),
    /// That sample's, by their frame pointers.
    activations: Vec<Activation>,
    /// Where the interpreter is, if the sample's leaf has that in a register, and in which frame.
    pub live_offset: Option<(u64, u64)>,
    /// The sample has had a function so far.
    pub has_callee: bool,
    pub has_wasm: bool,
    /// When a sample last had something new in it.
    pub asked_ns: u64,
    pub max_delay: Duration,
}

/// The offset of `pc` in the nearest of some copies of the builtins.
pub fn offset_in(starts: &BTreeSet<u64>, build: &Build, pc: u64) -> Option<usize> {
    let offset = (pc - starts.range(..=pc).next_back()?) as usize;
    (offset < build.builtins.code.len()).then_some(offset)
}

impl Process {
    pub fn new(build: Arc<Build>, pid: u32, caller: Caller, open_target: OpenTarget) -> Self {
        Self {
            build,
            pid,
            open_target,
            remote: Offloaded::new(Remote::default(), caller.clone(), Lane::Process(pid)),
            caller,
            builtins: BTreeSet::new(),
            frames: Frames::default(),
            memo: FxHashMap::default(),
            frameless: FxHashMap::default(),
            by_frame_pointer: Step::shared(Rule::FramePointer),
            sample: (0, 0),
            activations: Vec::new(),
            live_offset: None,
            has_callee: false,
            has_wasm: false,
            asked_ns: 0,
            max_delay: SOON,
        }
    }

    pub fn add_builtins(&mut self, start: u64) {
        let len = self.build.builtins.code.len() as u64;
        self.builtins.retain(|&old| old.abs_diff(start) >= len);
        if self.builtins.len() < MAX_COPIES {
            self.builtins.insert(start);
        }
    }

    /// Is called for each of V8's frames, with what BPF has `collected` for its sample.
    pub fn begin(&mut self, at: Location, collected: &[u8]) -> Result<(), Unready> {
        if self.sample == (at.tid, at.time_ns) {
            return Ok(());
        }
        let entries = self.memo.len() + self.frames.count() + self.frameless.len();
        if self.remote.get()?.reader.bytes() + ENTRY_BYTES * entries
            > budget::share(8).min(96 << 20)
        {
            self.forget();
        }
        (self.sample, self.live_offset, self.has_callee) = ((at.tid, at.time_ns), None, false);
        self.activations.clear();
        let all = collected.chunks_exact(size_of::<Activation>());
        self.activations.extend(all.map(bytemuck::pod_read_unaligned::<Activation>));
        self.activations.sort_by_key(|activation| activation.fp);
        Ok(())
    }

    pub fn forget(&mut self) {
        if let Ok(remote) = self.remote.get() {
            remote.reader = Reader::default();
            (self.frames, self.memo, self.frameless) = Default::default();
        }
    }

    /// What BPF has found at `fp`. A search may have found it several times.
    pub fn activations(&self, fp: u64) -> &[Activation] {
        let rest = &self.activations[self.activations.partition_point(|it| it.fp < fp)..];
        &rest[..rest.iter().take_while(|it| it.fp == fp).count()]
    }

    /// What `find` finds, if need be after the worker has answered `question`.
    pub fn look_up<T>(
        &mut self,
        question: Question,
        find: impl Fn(&Reader) -> Option<T>,
    ) -> Result<Option<T>, Unready> {
        let ((tid, time_ns), reader) = (self.sample, &self.remote.get()?.reader);
        let found = find(reader);
        if found.is_some() || reader.was_asked(tid, question, time_ns) {
            return Ok(found);
        }
        // The first frame has the leaf's address, which may be in other code.
        let leaf = self.activations.first().map(|first| first.pc);
        let callers = self.activations.iter().filter(|it| it.fp != 0).map(|&it| {
            let mut copies = [&self.builtins, &reader.copies].into_iter();
            let is_builtin = copies.any(|starts| offset_in(starts, &self.build, it.pc).is_some());
            Activation { pc: if is_builtin || leaf == Some(it.pc) { 0 } else { it.pc }, ..it }
        });
        let callers: Vec<Activation> = callers.collect();
        let (build, open, by) =
            (self.build.clone(), self.open_target.clone(), ThreadIds { pid: self.pid, tid });
        self.asked_ns = time_ns;
        let remote = self.remote.run(move |remote| {
            if let Some(target) = remote.open(&open, by) {
                remote.reader.answer(
                    &Job { build: &build, target: &*target, tid },
                    question,
                    &callers,
                );
            }
            remote.reader.mark_asked(tid, question, time_ns);
        })?;
        Ok(find(&remote.reader))
    }
}

impl Remote {
    fn open(&mut self, open: &OpenTarget, by: ThreadIds) -> Option<Arc<dyn Target>> {
        if self.target.is_none() {
            self.target = open(by.pid, by.tid).ok();
            let options = self.target.as_ref()?.options("NODE_OPTIONS").unwrap_or_default();
            let options = options.replace('_', "-");
            self.describes_code =
                ["--perf-basic-prof", "--perf-prof"].iter().any(|it| options.contains(it));
        }
        self.target.clone()
    }
}
