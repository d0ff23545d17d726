//! Loops without `bpf_loop`, which came in Linux 5.17.
//!
//! The verifier checks a global function once, whatever its callers pass to it
//! (<https://git.kernel.org/linus/51c39bb1d5d1>). So a step is one, and a second calls it for a batch
//! of turns, which leaves few turns for the verifier to follow. Before 5.12 they take only integers.
//!
//! Rust cannot export a generic function, so the loader makes those global whose names start with
//! [`GLOBAL`](stackpulse_common::legacy::GLOBAL). Their arguments and results are `opaque`, or the
//! compiler would drop some and no longer match the BTF.

use stackpulse_common::runtime::Runtime;
use stackpulse_common::sparse_stack::{SparseStack, slot};

use super::other_memory::Other;
use crate::instruction::opaque;
use crate::maps::{RUNTIMES, SPARSE_STACKS, config};
use crate::memory::{Current, Memory};
use crate::repeat::Step;
use crate::ring::Ring;
use crate::task::{Kernel, Task};

const BATCH: u64 = 64;

/// What a step is given, and finds again by a key.
pub trait Data: 'static {
    fn key(&self, memory: impl Memory) -> u64;
    fn find(key: u64) -> Option<&'static Self>;
}

impl Data for () {
    #[inline(always)]
    fn key(&self, _memory: impl Memory) -> u64 {
        0
    }

    #[inline(always)]
    fn find(_key: u64) -> Option<&'static Self> {
        Some(&())
    }
}

impl Data for Runtime {
    #[inline(always)]
    fn key(&self, memory: impl Memory) -> u64 {
        memory.task().pid().into()
    }

    #[inline(always)]
    fn find(pid: u64) -> Option<&'static Self> {
        // SAFETY: if the value is replaced while we read it, it is still a `Runtime`.
        unsafe { RUNTIMES.get(pid as u32) }
    }
}

impl Data for SparseStack {
    #[inline(always)]
    fn key(&self, _memory: impl Memory) -> u64 {
        slot(self.key).into()
    }

    #[inline(always)]
    fn find(slot: u64) -> Option<&'static Self> {
        SPARSE_STACKS.get(slot as u32)
    }
}

/// A [`Memory`] as an integer.
pub trait Handle {
    fn handle(self) -> u64;
    fn from_handle(handle: u64) -> Self;
}

impl Handle for Current {
    #[inline(always)]
    fn handle(self) -> u64 {
        0
    }

    #[inline(always)]
    fn from_handle(_handle: u64) -> Self {
        Self
    }
}

impl Handle for Other {
    #[inline(always)]
    fn handle(self) -> u64 {
        self.0.0.0 as u64
    }

    #[inline(always)]
    fn from_handle(task: u64) -> Self {
        Self(Task(Kernel(task as *const u8)))
    }
}

#[inline(always)]
pub fn repeat<S: Step<D>, M: Memory, D: Data>(turns: u32, ring: Ring, memory: M, data: &D) {
    let (turns, ring, key, memory) =
        (u64::from(turns), ring.index(), data.key(memory), memory.handle());
    if S::IS_INNER || turns == 1 {
        for turn in 0..turns {
            let (turn, ring, memory, key) =
                (opaque(turn), opaque(ring), opaque(memory), opaque(key));
            if opaque(global_step::<S, M, D>(turn, ring, memory, key)) == 0 {
                break;
            }
        }
        return;
    }
    let mut first = 0;
    while first < turns {
        let (from, end) = (opaque(first), opaque(turns));
        let goes_on = global_batch::<S, M, D>(from, opaque(ring), opaque(memory), opaque(key), end);
        if opaque(goes_on) == 0 {
            break;
        }
        first += BATCH;
    }
}

/// Runs the turns of a batch that come before `end`. Returns whether the loop goes on.
#[inline(never)]
extern "C" fn global_batch<S: Step<D>, M: Memory, D: Data>(
    first: u64,
    ring: u64,
    memory: u64,
    key: u64,
    end: u64,
) -> u64 {
    if !is_loaded::<S, D>() {
        return opaque(0);
    }
    // The count is opaque, or the compiler would compare turns, of which the verifier knows nothing.
    let (mut turn, end, mut left) = (opaque(first), opaque(end), BATCH);
    while left != 0 && turn < end {
        if global_step::<S, M, D>(turn, ring, memory, key) == 0 {
            return opaque(0);
        }
        (turn, left) = (turn + 1, opaque(left - 1));
    }
    opaque(1)
}

/// Returns whether the loop goes on.
#[inline(never)]
extern "C" fn global_step<S: Step<D>, M: Memory, D: Data>(
    turn: u64,
    ring: u64,
    memory: u64,
    key: u64,
) -> u64 {
    let (turn, ring, memory, key) = (opaque(turn), opaque(ring), opaque(memory), opaque(key));
    if is_loaded::<S, D>()
        && let Some(ring) = Ring::get(ring as u32)
        && let Some(data) = D::find(key)
        && S::run(turn, ring, M::from_handle(memory), data).is_some()
    {
        return opaque(1);
    }
    opaque(0)
}

/// Before Linux 6.8 a global function is verified even if only dead code calls it.
#[inline(always)]
fn is_loaded<S: Step<D>, D: Data>() -> bool {
    config!(runtimes).contains(S::RUNTIME)
}
