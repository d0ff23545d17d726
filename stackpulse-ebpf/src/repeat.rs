//! The one way to write a loop, so that the verifier checks its body once and not once for each turn.
//!
//! ```ignore
//! struct AddFrame;
//!
//! impl Step for AddFrame {
//!     const RUNTIME: Kinds = Kinds::PYTHON;
//!
//!     #[inline(always)]
//!     fn run(_turn: u64, ring: Ring, memory: impl Memory, process: &Runtime) -> Option<()> { … }
//! }
//!
//! AddFrame::repeat(max_frames(), ring, memory, process);
//! ```
//!
//! # Rules for collectors
//!
//! They keep a collector loadable on Linux 5.10, together with all the others.
//!
//! - A step has only its arguments. All other state, and its result, go in `Ring::runtime_scratch`.
//!   The verifier knows nothing of a value from there, so check it again before it is an offset.
//! - `turns` is a constant, comes from `config!`, or is cut to one by `min`. The step ends the loop.
//! - A step may repeat one other step, but that one no third. A `match` on a phase in the scratch
//!   area makes one loop of several, and costs no stack.
//! - A step, with the one that it repeats, has 224 bytes of stack; each frame is rounded up to 32.
//!   `cargo xtask build-ebpf` checks the whole chain.
//!   Read more than four words into the ring (`Ring::at` the cursor), not into a local array.
//! - Code outside steps is inlined into every sampler, where its branches multiply with those of the
//!   other runtimes. Keep it short: a step that is repeated once is checked apart from its caller.
//! - Every other function is `#[inline(always)]`. A plain `for` has at most 8 turns, a constant.
//! - Check an offset or a length as a `u64` that has passed through `opaque`, right before its use.
//!   Index no local array by a variable, and read no local that may be unset, padding included.
//! - Use only `Memory::{copy, word, words}`, `Task`, `arch::register`, `Ring` and `Array` maps: no
//!   other helper, no atomic operation, no signed division. On old kernels each read of a `Task` or
//!   a register is a call, so do it once.

use stackpulse_common::runtime::{Kinds, Runtime};

#[cfg(feature = "legacy")]
use crate::legacy::repeat::{Data, repeat};
use crate::memory::Memory;
use crate::ring::Ring;

/// The body of a loop over a `D`, which is a map's value.
pub trait Step<D: Data = Runtime>: Sized {
    /// The runtime that it belongs to, if any. It is verified only when that one is loaded.
    #[cfg_attr(not(feature = "legacy"), expect(dead_code, reason = "its callers are dead code"))]
    const RUNTIME: Kinds;
    /// Whether another step repeats it, 1,024 times at most. That then takes a frame less.
    #[cfg_attr(not(feature = "legacy"), expect(dead_code, reason = "`bpf_loop` takes no frame"))]
    const IS_INNER: bool = false;

    /// One turn, counted from 0. `None` ends the loop.
    fn run(turn: u64, ring: Ring, memory: impl Memory, data: &D) -> Option<()>;

    /// Calls [`Self::run`] until it ends the loop, `turns` times at most.
    #[inline(always)]
    fn repeat<M: Memory>(turns: u32, ring: Ring, memory: M, data: &D) {
        repeat::<Self, M, D>(turns, ring, memory, data);
    }
}

/// Only the legacy objects ask more of it.
#[cfg(not(feature = "legacy"))]
pub trait Data {}
#[cfg(not(feature = "legacy"))]
impl<T> Data for T {}

#[cfg(not(feature = "legacy"))]
#[inline(always)]
fn repeat<S: Step<D>, M: Memory, D>(turns: u32, ring: Ring, memory: M, data: &D) {
    use aya_ebpf::helpers::bpf_loop;
    extern "C" fn step<S: Step<D>, M: Memory, D>(
        turn: u64,
        &(ring, memory, data): &(Ring, M, &D),
    ) -> i64 {
        i64::from(S::run(turn, ring, memory, data).is_none())
    }
    let mut context = (ring, memory, data);
    // SAFETY: `step` has the signature that the helper calls, and `context` outlives the call.
    unsafe { bpf_loop(turns, step::<S, M, D> as *mut _, (&raw mut context).cast(), 0) };
}
