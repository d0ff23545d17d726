//! Frames that no ELF file describes: generated code, and functions that an interpreter runs.
//!
//! Each kind of runtime implements [`Runtime`], with one value for each process that has it. The
//! [`Registry`] recognises them by what a process maps. A native process has none.

mod go;
mod jit;
mod per_file;
mod python;
mod registry;

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use stackpulse_common::runtime::Runtime as Probe;

pub use jit::naming_environment;
pub use registry::{Mapper, Registry, Runtimes};

use crate::model::{Abi, FrameId, FrameKind, LoadBias, RuntimeAddress, Symbol, Truncation};
use crate::symbolize::{CodeFile, Query};
use crate::unwind::Step;

/// A language runtime in one process. Times are on the events' clock.
trait Runtime {
    /// The same runtime in a new child.
    fn fork(&mut self, pid: u32, time_ns: u64) -> Box<dyn Runtime>;

    /// Sees each executable mapping of the process, maybe more than once.
    fn mapped(&mut self, _mapped: Mapped<'_>) {}

    /// Says what BPF must collect at each sample.
    fn instruct(&self, _probe: &mut Probe) {}

    /// The frame at an address outside all files, and the way to its caller.
    fn generated(&mut self, _at: Address, _frames: &mut dyn Frames) -> Option<(FrameId, Rc<Step>)> {
        None
    }

    /// Merges the frames that BPF `collected` with the native ones, from the leaf on. Both outcomes
    /// say whether the root was reached. `None` if they are not this runtime's.
    fn weave(
        &mut self,
        _collected: &[u8],
        _unwound: (&[Native], Outcome),
        _out: &mut Vec<Woven>,
        _frames: &mut dyn Frames,
    ) -> Option<Outcome> {
        None
    }

    /// Is called now and then, and a last time when the program or the recording has ended.
    fn flush(&mut self, _now_ns: u64, _is_last: bool, _frames: &mut dyn Frames) {}

    /// Whether samples should be handled soon, because what explains them does not last.
    fn is_urgent(&self) -> bool {
        false
    }
}

/// Where a runtime's frames and names go.
pub trait Frames {
    /// A new frame in the image `path`.
    fn add(&mut self, kind: FrameKind, path: &str, address: u64, is_return: bool) -> FrameId;

    /// Names a frame, in place of any earlier name.
    fn set_name(&mut self, frame: FrameId, symbol: Symbol, offset: Option<u32>);

    /// Has a frame named by the symbols of `file`.
    fn look_up(&mut self, file: &Arc<CodeFile>, query: Query);

    /// Tells the user, once.
    fn tell(&mut self, note: String);
}

/// An executable mapping.
#[derive(Clone, Copy)]
pub enum Mapped<'a> {
    File { file: &'a Arc<CodeFile>, bias: LoadBias },
    Generated,
    JitDump(&'a Path),
}

type Outcome = Result<(), Truncation>;

/// A frame that unwinding found.
#[derive(Clone, Copy)]
pub struct Native {
    pub frame: FrameId,
    pub pc: RuntimeAddress,
    pub is_return: bool,
    pub sp: u64,
}

/// A frame of a stack that has interpreted ones.
#[derive(Clone, Copy)]
pub enum Woven {
    Frame(FrameId),
    /// The interpreter's own, which views hide unless they are asked.
    Folded(Native),
}

/// Where a frame was, and when.
#[derive(Clone, Copy)]
pub struct Address {
    pub abi: Abi,
    pub pc: RuntimeAddress,
    pub is_return: bool,
    pub time_ns: u64,
}
