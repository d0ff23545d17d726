//! What a source of samples delivers, before anything is unwound or named.

use std::cell::RefCell;
use std::path::PathBuf;

use stackpulse_common::runtime::{GoContext, Kinds};

use super::{BuildId, FileOffset, LossReason, RuntimeAddress, State, Times, Truncation};

/// Takes a source's events and samples, in time order. Times are on the source's own clock.
pub trait Consumer {
    fn event(&mut self, time_ns: u64, event: Event);

    /// `None` if the sample was not unwound, or not yet.
    fn sample(&mut self, sample: &RawSample<'_>) -> Option<StackUse>;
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
    ModuleLoaded,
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
    /// The innermost first. All but the first are return addresses.
    pub kernel: &'a [u64],
    pub user: UserStack<'a>,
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
            missing_runtimes,
            reads,
        }
    }

    /// Corrects the outcome of unwinding for [`Self::missing_runtimes`]. Those explain any failure,
    /// and without an interpreter's frames even a stack that reaches its root is not whole.
    pub fn outcome(&self, unwound: Result<(), Truncation>) -> Result<(), Truncation> {
        let needed = if unwound.is_ok() { Kinds::INTERPRETERS } else { Kinds::all() };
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
