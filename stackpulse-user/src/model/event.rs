//! What a source of samples delivers, before anything is unwound or named.

use std::cell::RefCell;
use std::ops::Range;
use std::path::PathBuf;

use stackpulse_common::runtime::{GoContext, Kinds};

use super::{
    BuildId, FileOffset, LabelSet, LossReason, RuntimeAddress, State, Times, Truncation, Wake,
};

/// Takes a source's events and samples, in time order. Times are on the source's own clock.
pub trait Consumer {
    fn event(&mut self, time_ns: u64, event: Event);

    /// `None` if the sample was not unwound, or not yet.
    fn sample(&mut self, sample: &RawSample<'_>) -> Option<StackUse>;

    /// Whether so many samples wait in it that a source should hold back more, if it can.
    fn is_crowded(&self) -> bool {
        false
    }

    /// Goes on with those. It waits a moment at most.
    fn catch_up(&mut self) {}
}

/// A change that later samples depend on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    Map {
        pid: u32,
        tid: u32,
        region: Region,
    },
    /// The process starts a new program, whose mappings follow.
    Exec {
        pid: u32,
        name: String,
    },
    Rename {
        pid: u32,
        tid: u32,
        name: String,
    },
    /// A new thread of `parent` if that is also `pid`, or else a new process.
    Fork {
        parent: u32,
        pid: u32,
        tid: u32,
    },
    Exit {
        pid: u32,
        tid: u32,
    },
    Lost {
        reason: LossReason,
        count: u64,
    },
    /// The process has given back what the samples of `trigger` with these tags stood for.
    Release {
        pid: u32,
        trigger: usize,
        keys: Range<u64>,
    },
    /// What those stood for now has the tags from `to` on.
    Move {
        pid: u32,
        trigger: usize,
        keys: Range<u64>,
        to: u64,
    },
    /// The process has less resident memory than at its last sample of that.
    Shrunk {
        pid: u32,
    },
    /// The kernel is killing the process for lack of memory.
    OutOfMemory {
        pid: u32,
    },
    ModuleLoaded,
    Call(super::CallEvent),
    /// Something that the user should know of the source.
    Note(String),
    /// Where the core or a module of a recorded kernel was.
    KernelMap(Region),
    /// If a sample of that thread off the CPU came just before, it is the stack of this wait.
    Times(Times),
    /// The kernel has made code, such as a BPF program, or with no name has freed it.
    KernelCode {
        start: RuntimeAddress,
        end: RuntimeAddress,
        name: Option<String>,
    },
}

/// An executable mapping, as the kernel reports it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Region {
    pub start: RuntimeAddress,
    pub end: RuntimeAddress,
    /// Of the byte at `start`.
    pub offset: FileOffset,
    pub file: FileId,
    /// Within the process's root. It may also be `[vdso]`, `//anon` and the like.
    pub path: PathBuf,
}

impl Region {
    pub fn size(&self) -> u64 {
        self.end - self.start
    }

    /// Whether a 32-bit process could have it.
    pub fn is_below_4_gib(&self) -> bool {
        self.start.0 >> 32 == 0
    }
}

/// Which file is mapped. What is unknown is 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FileId {
    /// Major and minor.
    pub device: (u32, u32),
    pub inode: u64,
    /// Tells apart the files that have had one inode number.
    pub generation: u64,
    pub build_id: Option<BuildId>,
}

/// A thread at one instant.
#[derive(Clone, Copy)]
pub struct RawSample<'a> {
    pub time_ns: u64,
    pub pid: u32,
    pub tid: u32,
    pub cpu: u32,
    /// The thread's name, ended by a NUL if it is shorter.
    pub comm: [u8; 16],
    /// 0 if unknown.
    pub cgroup: u64,
    pub state: State,
    /// What fired it, as an index into the source's triggers. 0 if there is only one.
    pub trigger: usize,
    /// In the trigger's unit. 0 for a wait, whose [`Event::Times`] follows.
    pub weight: u64,
    pub detail: Detail<'a>,
    /// The innermost first. All but the first are return addresses.
    pub kernel: &'a [u64],
    pub user: UserStack<'a>,
}

/// What only some triggers know of their samples. The fields are those of a [`Sample`](super::Sample).
#[derive(Clone, Copy, Debug)]
pub struct Detail<'a> {
    pub duration_ns: u64,
    pub count: u32,
    pub labels: Option<&'a LabelSet>,
    /// The trigger's own word on the sample, such as an address, for whoever takes it once it is unwound.
    pub tag: u64,
    /// The address that a wait sleeps on, if wakers are recorded.
    pub futex: Option<u64>,
    /// The sample is in no stream, but is the waker of another thread's wait.
    pub wake: Option<&'a Wake>,
    pub leaf: Leaf,
}

/// Which frame a sample's stack is to end in.
#[derive(Clone, Copy, Debug)]
pub enum Leaf {
    Innermost,
    /// The caller of this many frames, which are an allocator's.
    Caller(u8),
    /// The code for which its runtime allocates an object of the class at this address.
    Allocating {
        class: u64,
    },
}

impl Detail<'_> {
    /// One instant, with no labels.
    pub const NONE: Detail<'static> = Detail {
        duration_ns: 0,
        count: 1,
        labels: None,
        tag: 0,
        futex: None,
        wake: None,
        leaf: Leaf::Innermost,
    };
}

#[derive(Clone, Copy)]
pub enum UserStack<'a> {
    /// The kernel's frames are the whole stack.
    None,
    /// There is one, but nothing is known of it.
    Missing(Truncation),
    Copied(&'a UserContext<'a>),
    /// Unwound already, the innermost first. If it stops short of a root, `end` is the reason.
    Chain {
        addresses: &'a [u64],
        /// The callers' addresses are those of their calls, and not return addresses.
        are_calls: bool,
        end: Truncation,
    },
}

/// An instruction set and its calling convention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Abi {
    X86_64,
    I386,
    Aarch64,
}

impl Abi {
    /// The size of an address.
    pub fn word(self) -> u64 {
        if self == Self::I386 { 4 } else { 8 }
    }
}

/// Enough for the general registers of any [`Abi`].
pub const REGISTERS: usize = 32;

/// A thread's registers, and the parts of its memory that hold its stack.
pub struct UserContext<'a> {
    pub abi: Abi,
    pub pc: u64,
    /// By DWARF number.
    pub registers: [u64; REGISTERS],
    pub memory: &'a [Span<'a>],
    /// `pc` follows a system call that is in progress.
    pub in_syscall: bool,
    /// The thread has not run its first instruction.
    pub newborn: bool,
    /// The copy stopped at its limit.
    pub cut: bool,
    pub go: Option<GoContext>,
    /// The frames of an interpreter, in a form that only its runtime reads. Mostly empty.
    pub interpreted: &'a [u8],
    /// The functions that V8's frames pointed to, likewise.
    pub activations: &'a [u8],
    /// The labels of its goroutine, and OpenTelemetry's record of its span, likewise.
    pub go_labels: &'a [u8],
    pub span: &'a [u8],
    /// The process's runtimes for which the source could not yet collect anything.
    pub missing_runtimes: Kinds,
    /// If the source wants them, unwinding adds each address that it reads, with its value.
    pub reads: Option<&'a RefCell<Vec<[u64; 2]>>>,
}

impl UserContext<'_> {
    /// Registers, and nothing else.
    pub fn new(abi: Abi, pc: u64, registers: [u64; REGISTERS]) -> Self {
        let (memory, in_syscall, newborn, cut, go, interpreted, reads) = Default::default();
        let missing_runtimes = Kinds::empty();
        Self {
            abi,
            pc,
            registers,
            memory,
            in_syscall,
            newborn,
            cut,
            go,
            interpreted,
            activations: &[],
            go_labels: &[],
            span: &[],
            missing_runtimes,
            reads,
        }
    }

    /// Corrects the outcome of unwinding for [`Self::missing_runtimes`]. Those explain any failure,
    /// and without an interpreter's frames even a stack that reaches its root is not whole.
    pub fn outcome(&self, unwound: Result<(), Truncation>) -> Result<(), Truncation> {
        let needed = if unwound.is_ok() { Kinds::INTERPRETERS } else { Kinds::all() - Kinds::OTEL };
        if self.missing_runtimes.intersects(needed) {
            Err(Truncation::NotRecorded)
        } else {
            unwound
        }
    }
}

/// Bytes of a process, and their address.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    pub address: u64,
    pub bytes: &'a [u8],
}

/// Which memory unwinding asked for, from which the source learns what to copy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StackUse {
    /// The end of what was read from the stack that the thread was on.
    pub end: u64,
    /// The lowest address that was read from any other stack.
    pub elsewhere: Option<u64>,
    /// An address that was needed and not there.
    pub missed: Option<u64>,
    pub reached_root: bool,
}
