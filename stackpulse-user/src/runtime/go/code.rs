//! What the addresses in a parked goroutine mean: its frames, and where it came from.
//!
//! The rules are those of <https://github.com/golang/go/blob/go1.24.0/src/runtime/traceback.go>.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::elf::go::Function;
use crate::elf::{Elf, number};
use crate::model::{Abi, LoadBias, RuntimeAddress, Truncation, task};
use crate::runtime::watcher::StackFrame;

const MAX_FRAMES: usize = 4096;
/// Beyond this many of a kind we start afresh.
const MAX_CACHED: usize = 1 << 14;

/// Whose goroutine it is. Go's own profile leaves out the runtime's: see `isSystemGoroutine`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Program,
    /// The program's while it runs a finalizer or a cleanup.
    Finalizers,
    Runtime,
}

#[derive(Clone)]
pub struct Birth {
    pub purpose: Purpose,
    pub thread: Arc<str>,
    /// The function, file and line of the `go` statement.
    pub place: Option<Arc<str>>,
}

/// Where a goroutine has stopped.
#[derive(Clone, Copy)]
pub struct Saved {
    pub pc: u64,
    pub lr: u64,
}

#[derive(Clone, Copy)]
struct Step {
    frame_size: usize,
    is_root: bool,
    /// A signal's handler has made it look as if an instruction had called it.
    is_injected: bool,
}

pub struct Code {
    elf: Arc<Elf>,
    bias: LoadBias,
    /// By the address of an instruction.
    steps: FxHashMap<RuntimeAddress, Option<Step>>,
    births: FxHashMap<[u64; 2], Birth>,
}

impl Code {
    pub fn new(elf: Arc<Elf>, bias: LoadBias) -> Self {
        Self { elf, bias, steps: FxHashMap::default(), births: FxHashMap::default() }
    }

    fn function(&self, instruction: RuntimeAddress) -> Option<Function<'_>> {
        self.elf.go()?.function(self.bias.to_elf(instruction))
    }

    fn step(&mut self, instruction: RuntimeAddress) -> Option<Step> {
        if let Some(&known) = self.steps.get(&instruction) {
            return known;
        }
        let step = self.function(instruction).and_then(|function| {
            let injected = ["runtime.asyncPreempt", "runtime.sigpanic", "runtime.sigpanic0"];
            Some(Step {
                frame_size: function.frame_size(self.bias.to_elf(instruction))? as usize,
                is_root: function.is_top_frame(),
                is_injected: injected.iter().any(|name| name.as_bytes() == function.name()),
            })
        });
        if self.steps.len() >= MAX_CACHED {
            self.steps.clear();
        }
        *self.steps.entry(instruction).or_insert(step)
    }

    /// The frames of a goroutine whose `stack` starts at its stack pointer, and which has not run
    /// yet if it `is_new`.
    pub fn unwind(
        &mut self,
        Saved { mut pc, mut lr }: Saved,
        is_new: bool,
        stack: &[u8],
        frames: &mut Vec<StackFrame>,
    ) -> Result<(), Truncation> {
        let word = |offset: usize| number(stack, offset, 8).ok_or(Truncation::Unreadable);
        let (mut sp, mut is_return) = (0, !is_new);
        while frames.len() < MAX_FRAMES {
            frames.push(StackFrame::Native { pc: RuntimeAddress(pc), is_return });
            let step = self.step(RuntimeAddress(pc).instruction(is_return));
            let Step { frame_size, is_root, is_injected } = step.ok_or(Truncation::NoRule)?;
            if is_root {
                return Ok(());
            }
            if self.elf.abi == Some(Abi::Aarch64) {
                pc = if frame_size == 0 { std::mem::take(&mut lr) } else { word(sp)? };
                sp += frame_size;
                if is_injected {
                    (lr, sp) = (word(sp)?, sp + 16);
                }
            } else {
                (pc, sp) = (word(sp + frame_size)?, sp + frame_size + 8);
            }
            is_return = !is_injected;
        }
        Err(Truncation::StackLimit)
    }

    /// Of a goroutine that the statement before `creator` has started at `start`.
    pub fn birth(&mut self, creator: u64, start: u64) -> &Birth {
        if !self.births.contains_key(&[creator, start]) {
            let birth = self.read_birth(RuntimeAddress(creator), RuntimeAddress(start));
            if self.births.len() >= MAX_CACHED {
                self.births.clear();
            }
            self.births.insert([creator, start], birth);
        }
        &self.births[&[creator, start]]
    }

    fn read_birth(&self, creator: RuntimeAddress, start: RuntimeAddress) -> Birth {
        let name = self.function(start).map(|function| function.name()).unwrap_or_default();
        let purpose = match name.strip_prefix(b"runtime.") {
            Some(b"main") => {
                let thread = task::MAIN_GOROUTINE.into();
                return Birth { purpose: Purpose::Program, thread, place: None };
            }
            None | Some(b"corostart") => Purpose::Program,
            Some(b"runfinq" | b"runFinalizers" | b"runCleanups") => Purpose::Finalizers,
            Some(_) => Purpose::Runtime,
        };
        let call = creator.instruction(true);
        let locations =
            self.function(call).map(|it| it.locations(&self.elf, self.bias.to_elf(call)));
        let Some(location) = locations.and_then(|mut all| all.pop()) else {
            return Birth { purpose, thread: "goroutines".into(), place: None };
        };
        let file = location.file.as_deref().and_then(|path| path.rsplit('/').next());
        let place = format!("{} ({}:{})", location.function, file.unwrap_or("?"), location.line);
        let thread = format!("goroutines created by {}", location.function).into();
        Birth { purpose, thread, place: Some(place.into()) }
    }
}
