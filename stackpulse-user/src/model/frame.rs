//! Code addresses and their names.

use std::fmt;
use std::sync::Arc;

use super::coded::coded_enum;
use super::ids::{FrameId, ImageId};
use super::language::Tier;

/// The contents of an ELF file's `NT_GNU_BUILD_ID` note. It displays as hex.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BuildId(pub Arc<[u8]>);

impl fmt::Display for BuildId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

/// Something that holds code.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Image {
    /// A path as the target saw it, or in brackets: `[vdso]`, `[kernel]`, `[jit]`, a module's name.
    pub path: Arc<str>,
    pub build_id: Option<BuildId>,
}

impl Image {
    /// The last component of the path.
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}

coded_enum! {
    /// Where a frame's code comes from.
    FrameKind("kind") {
        /// An executable or a library.
        Native = 0, "native";
        /// The kernel, a module or a BPF program.
        Kernel = 1, "kernel";
        /// Machine code made at run time.
        Jit = 2, "jit";
        /// A function of a [`Language`](super::Language), in any tier.
        Interpreted = 3, "interpreted";
        /// An interpreter's own native code, shown only on request.
        Evaluator = 4, "evaluator";
    }
}

coded_enum! {
    /// Why a stack does not reach its root.
    Truncation("reason") {
        /// The stack is deeper than what was copied.
        StackLimit = 0, "stack-limit";
        /// Unwinding needed memory that was not copied.
        Unreadable = 1, "unreadable";
        /// Nothing says how to leave a frame.
        NoRule = 2, "no-unwind-info";
        /// A frame's unwind information is corrupt or leads nowhere.
        BadRule = 3, "bad-unwind-info";
        /// A return address is in no known code.
        Unmapped = 4, "unmapped";
        /// A mapped file could not be opened or parsed.
        NoFile = 5, "no-file";
        /// The process is of an architecture that cannot be unwound.
        Unsupported = 6, "unsupported";
        /// The sample came without its callers.
        NotRecorded = 7, "not-recorded";
        /// The stack's outer part was in a damaged block of the spool.
        Damaged = 8, "damaged";
        /// A file or the process did not answer in time, as on a hung mount.
        Stalled = 9, "stalled";
        /// Too many samples were waiting for their files.
        Backlog = 10, "backlog";
        /// The thread's clock has measured this time, and no stack was taken in it.
        Unattributed = 11, "unattributed";
        /// Generated code was freed or replaced between the sample and its reading.
        CodeChanged = 12, "code-changed";
        /// The process ended before its generated code could be read.
        ProcessGone = 13, "process-gone";
        /// The runtime was rewriting the frames.
        InTransition = 14, "in-transition";
        /// The frames of an interpreter, or a goroutine's other stack, which only BPF collects.
        NeedsBpf = 20, "needs-bpf";
    }
}

impl Truncation {
    /// The reason, and its cure if there is one.
    #[must_use]
    pub fn explanation(self) -> &'static str {
        match self {
            Self::StackLimit => {
                "the stack is deeper than the copy; raise --max-stack (past 64K with BPF only), or the size in perf's --call-graph"
            }
            Self::Unreadable => "a part of the stack was swapped out or could not be found",
            Self::NoRule => "code without unwind tables or a frame pointer",
            Self::BadRule => "corrupt or inconsistent unwind tables",
            Self::Unmapped => "a return address outside all known code",
            Self::NoFile => "a mapped file could not be read",
            Self::Unsupported => "a process of an unsupported architecture",
            Self::NotRecorded => "the callers were not recorded",
            Self::Damaged => "the spool is damaged",
            Self::Stalled => "a file or the process did not answer in time; look for a hung mount",
            Self::Backlog => "too many samples were waiting for their files; lower the frequency",
            Self::Unattributed => "time that was measured, and in which no stack was taken",
            Self::CodeChanged => "the runtime freed the code before it could be read",
            Self::ProcessGone => "the process ended before its generated code could be read",
            Self::NeedsBpf => "frames of a runtime that only BPF can collect; see `doctor`",
            Self::InTransition => {
                "the runtime was rewriting the frames, as when it deoptimises or switches fibers"
            }
            Self::Unknown(_) => "a reason that a later stackpulse knows; upgrade to read it",
        }
    }
}

/// One entry of a stack. Its names, with the functions inlined there, come apart in a [`Naming`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Frame {
    Code {
        kind: FrameKind,
        image: ImageId,
        /// The ELF address in a file, and the run-time address in JIT code. In the kernel, the
        /// offset from the image's start: the kernel's text, a module's base or a BPF program.
        address: u64,
        /// The address follows a call, so the call itself is at `address - 1`.
        is_return: bool,
        tier: Option<Tier>,
    },
    /// Stands first in a stack that did not reach its root.
    Truncated(Truncation),
}

/// A function, and the place in it. The function's identity is its name, its linkage name and its
/// [own file](Self::function_file), within the frame's image.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Symbol {
    /// Demangled. It has its parameters or its file where they tell it from a namesake.
    pub function: Arc<str>,
    /// The file of `line`.
    pub file: Option<Arc<str>>,
    /// 0 if unknown.
    pub line: u32,
    /// The mangled name in full, without a clone's suffix such as `.cold`. A spool stores it once
    /// for each function, at about the cost of the name itself. So leave it out where it tells no
    /// more than `function`, and where it changes with each build, as Rust's hashes do.
    pub linkage_name: Option<Arc<str>>,
    /// The file that the function is declared in, if that is not `file`.
    pub declared_in: Option<Arc<str>>,
    /// The line at which the function is declared. 0 if unknown.
    pub start_line: u32,
}

impl Symbol {
    /// A function of which only the name is known.
    pub fn named(function: impl Into<Arc<str>>) -> Self {
        let (file, line, linkage_name, declared_in, start_line) = Default::default();
        Self { function: function.into(), file, line, linkage_name, declared_in, start_line }
    }

    /// The file that the function is declared in. If nothing is known of the declaration, `file`
    /// is not taken for it: the line may come from an included file.
    pub fn function_file(&self) -> Option<&Arc<str>> {
        self.declared_in.as_ref().or(self.file.as_ref().filter(|_| self.start_line != 0))
    }

    pub fn distinct_linkage_name(&self) -> Option<&Arc<str>> {
        self.linkage_name.as_ref().filter(|name| **name != self.function)
    }
}

/// The names of a frame. A later naming replaces an earlier one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Naming {
    pub frame: FrameId,
    /// The frame's distance from the start of its function, if known.
    pub offset: Option<u32>,
    /// The real function first, then those inlined into it, the innermost last. Empty if
    /// only `offset` is known.
    pub symbols: Vec<Symbol>,
}
