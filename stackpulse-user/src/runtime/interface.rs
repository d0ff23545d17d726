//! What a language runtime implements, and what it may use.
//!
//! Only [`Runtime::inspect`] runs on a worker. All else runs on the thread that drains the rings, and
//! must not read a file or a process itself: it gives that to the [`Caller`], and passes on an
//! [`Unready`]. The pipeline then repeats the call later, or ends the stack with a reason.

use std::any::Any;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

pub use stackpulse_common::runtime::Runtime as BpfSettings;

use super::target::{OpenTarget, Target};
use super::watcher::{Subject, Watcher};
use crate::model::{
    FrameId, FrameKind, Gil, LoadBias, RuntimeAddress, Symbol, Tier, Truncation, UserContext,
};
use crate::symbolize::{CodeFile, Query};
use crate::sys::shared::LazyShared;
use crate::sys::worker::{Caller, Unready};
use crate::unwind::{Machine, Step};

/// A process that had something to read this recently is likely to have more.
pub const BUSY_NS: u64 = 2_000_000_000;

/// One kind of runtime.
pub struct Runtime {
    /// Reads what the runtime needs of a file, once for all processes. `None` for another's file.
    pub inspect: fn(&CodeFile) -> Option<FileFact>,
    /// `None` if this recording's source cannot give the runtime's frames.
    pub start: fn(&Environment<'_>) -> Option<Box<dyn Loader>>,
}

pub type FileFact = Arc<dyn Any + Send + Sync>;

/// What all runtimes have read of one file.
#[derive(Default)]
pub struct FileFacts(pub(super) Vec<FileFact>);

impl FileFacts {
    pub fn get<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        self.0.iter().find_map(|fact| fact.clone().downcast().ok())
    }
}

/// What a recording offers its runtimes.
pub struct Environment<'a> {
    pub caller: &'a Caller,
    /// Whether the processes still run, so that there is more to read of them as time passes.
    pub is_live: bool,
    pub open_target: OpenTarget,
    /// The memory of one of the runtime's own BPF arrays, by name.
    pub bpf_array: &'a dyn Fn(&str) -> Option<Arc<LazyShared>>,
}

/// A runtime in one recording. It holds what its processes share.
pub trait Loader {
    /// Is shown each new mapping of a process, until it returns an instance for that process.
    fn attach(&self, by: ThreadIds, mapped: Mapped<'_>) -> Option<Box<dyn Instance>>;
}

/// A runtime in one process. Times are on the events' clock.
pub trait Instance {
    /// The same runtime in a new child.
    fn fork(&mut self, pid: u32, time_ns: u64) -> Box<dyn Instance>;

    /// Sees each executable mapping of the process, maybe more than once.
    fn mapped(&mut self, _mapped: Mapped<'_>) {}

    /// Reads what the calls above have left to read. The process's next event or sample waits for it.
    fn catch_up(&mut self) -> Result<(), Unready> {
        Ok(())
    }

    /// Says what BPF must collect at each sample.
    fn configure(&self, _settings: &mut BpfSettings) {}

    /// If the code at `at` is the runtime's own, adds the frames that stand there to `out`, the
    /// innermost first, and returns the way to their caller. `machine` has the registers of that
    /// native frame and the copy of the stack, so one address can stand for many functions.
    ///
    /// Generated code comes and goes. Whatever is cached for it needs the code's identity in its key.
    fn step(
        &mut self,
        _at: Location,
        _machine: &mut Machine<'_>,
        _out: &mut Vec<FrameId>,
        _sink: &mut dyn FrameSink,
    ) -> Result<Option<Rc<Step>>, Unready> {
        Ok(None)
    }

    /// Merges the frames that BPF `collected` with the native ones, from the leaf on. Both outcomes
    /// say whether the root was reached. `None` if they are not this runtime's.
    fn interleave(
        &mut self,
        _collected: &[u8],
        _unwound: (&[Native], Outcome),
        _out: &mut Vec<Interleaved>,
        _sink: &mut dyn FrameSink,
    ) -> Option<Outcome> {
        None
    }

    /// What those say of the interpreter's global lock. `None` without one, or if they are another's.
    fn gil(&self, _collected: &[u8]) -> Option<Gil> {
        None
    }

    /// Adds the labels that the program itself had set when BPF took this sample.
    fn labels(&mut self, _context: &UserContext<'_>, _out: &mut Vec<Label>) -> Result<(), Unready> {
        Ok(())
    }

    /// What reads `subject` in its process, if it has that.
    fn watcher(&self, _subject: Subject) -> Option<Box<dyn Watcher>> {
        None
    }

    /// Describes the sample that was just unwound, in which it allocated an object of the class at this address.
    fn allocated(&mut self, _class: u64, _time_ns: u64) -> Result<Option<Allocated>, Unready> {
        Ok(None)
    }

    /// Whether to ask for [`Self::thread_name`].
    fn names_threads(&self) -> bool {
        false
    }

    /// The runtime's own name for a thread, in place of the kernel's 15 bytes. It is asked at the
    /// thread's first sample, and then less and less often, down to once a second.
    fn thread_name(
        &mut self,
        _thread: ThreadIds,
        _time_ns: u64,
    ) -> Result<Option<Arc<str>>, Unready> {
        Ok(None)
    }

    /// What tells the runtime's own locks, once enough is known of the process.
    fn lock_reader(&mut self) -> Option<Arc<dyn LockReader>> {
        None
    }

    /// Gives the names that have come late. It is called about once a second, with a time before
    /// which no sample is waiting.
    fn flush(&mut self, _now_ns: u64, _sink: &mut dyn FrameSink) {}

    /// The program or the recording has ended. It is called again while it returns `Pending`.
    fn finish(&mut self, _sink: &mut dyn FrameSink) -> Result<(), Unready> {
        Ok(())
    }

    /// Memory is short. What it forgets must come back when a sample needs it.
    fn empty_caches(&mut self) {}

    /// Whether samples should be handled soon, because what explains them does not last.
    fn is_urgent(&self) -> bool {
        false
    }

    /// How long its samples may wait in their rings.
    fn max_delay(&self) -> Duration {
        if self.is_urgent() { Duration::from_millis(100) } else { Duration::MAX }
    }
}

/// Tells which locks the threads of a process wait for at this moment. It runs on a worker.
pub trait LockReader: Send + Sync {
    /// Reads what is the same for all threads.
    fn open<'a>(&'a self, target: &'a dyn Target) -> Option<AwaitedLocks<'a>>;
}

/// Takes a thread's id in the process's own namespace.
pub type AwaitedLocks<'a> = Box<dyn Fn(u32) -> Option<AwaitedLock> + 'a>;

pub struct AwaitedLock {
    pub name: Option<String>,
    /// A thread's id.
    pub owner: Option<u32>,
}

/// Where a runtime's frames and names go.
pub trait FrameSink {
    /// A new frame in the image `path`.
    fn add(&mut self, kind: FrameKind, path: &str, address: u64, is_return: bool) -> FrameId;

    /// Gives its tier to a frame that was added in this same call of the runtime.
    fn set_tier(&mut self, _frame: FrameId, _tier: Tier) {}

    /// Names a frame, in place of any earlier name.
    fn set_name(&mut self, frame: FrameId, symbol: Symbol, offset: Option<u32>);

    /// The same with inlined functions: the real one first, and the innermost last.
    fn set_names(&mut self, frame: FrameId, symbols: Vec<Symbol>) {
        if let Some(real) = symbols.into_iter().next() {
            self.set_name(frame, real, None);
        }
    }

    /// Has a frame named by the symbols of `file`.
    fn look_up(&mut self, file: &Arc<CodeFile>, query: Query);

    /// Tells the user, once.
    fn tell(&mut self, note: String);
}

/// An object on a runtime's own heap.
pub struct Allocated {
    pub class: Option<Arc<str>>,
    /// How many of the sample's innermost frames are the runtime's way to allocate it.
    pub own_frames: usize,
}

/// A thread, and its process.
#[derive(Clone, Copy)]
pub struct ThreadIds {
    pub pid: u32,
    pub tid: u32,
}

/// An executable mapping.
#[derive(Clone, Copy)]
pub enum Mapped<'a> {
    File { file: &'a Arc<CodeFile>, facts: &'a FileFacts, bias: LoadBias },
    Generated,
    JitDump(&'a Path),
}

/// Where a native frame was, and when.
#[derive(Clone, Copy)]
pub struct Location {
    pub pc: RuntimeAddress,
    pub is_return: bool,
    /// No file holds the code.
    pub is_generated: bool,
    /// It is generated, and not in the plain private memory that most JITs use.
    pub may_be_shared: bool,
    pub tid: u32,
    pub time_ns: u64,
}

/// A key and its value.
pub type Label = (Arc<str>, Arc<str>);

pub type Outcome = Result<(), Truncation>;

/// A frame that unwinding found.
#[derive(Clone, Copy)]
pub struct Native {
    pub frame: FrameId,
    pub pc: RuntimeAddress,
    pub is_return: bool,
    /// No file holds the code.
    pub is_generated: bool,
    pub sp: u64,
}

/// A frame of a stack that has interpreted ones.
#[derive(Clone, Copy)]
pub enum Interleaved {
    Frame(FrameId),
    /// The interpreter's own, which views hide unless they are asked.
    Evaluator(Native),
}
