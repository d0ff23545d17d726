//! Go threads, which move between a goroutine's stack and their own system stack.

mod labels;

use stackpulse_common::record::{ChunkHead, SampleFlags, chunk};
use stackpulse_common::runtime::go::{MAX_LABELS, Text};
use stackpulse_common::runtime::{GoContext, Kinds, Runtime};

use super::collector::Collector;
use crate::arch::{self, RED_ZONE};
use crate::memory::Memory;
use crate::repeat::Step;
use crate::ring::Ring;
use crate::window::{ThreadStack, Windows};
use labels::AddLabel;

/// Offsets in the runtime's `g` and `m`, the same since Go 1.18 (`src/runtime/runtime2.go`).
/// `g.stack` and `m.g0` are at 0.
const G_M: u64 = 48;
const G_SCHED: u64 = 56;
/// `m.curg` moves between versions. Of these words, it is the one that points back to `m`.
const M_CURG: u64 = 176;
/// How much of a stack is copied when the thread left it at an unknown place, as for a signal.
const UNKNOWN_DEPTH: u64 = 64 << 10;

pub struct Go;

impl Collector for Go {
    const KIND: Kinds = Kinds::GO;

    /// `None` on a thread that Go does not own.
    #[inline(always)]
    fn locate_stacks(
        ring: Ring,
        memory: impl Memory,
        runtime: &Runtime,
        windows: Windows,
        stack: ThreadStack,
    ) -> Option<SampleFlags> {
        let registers = memory.task().user_registers();
        let [sp, g_register] =
            [arch::SP, arch::GO_G].map(|number| arch::register(registers, number));
        let context = &mut ring.runtime_scratch().go;
        *context = GoContext::default();
        let slot = memory.task().thread_pointer().wrapping_add_signed(runtime.go.tls_offset.into());
        let (g, m, g0) =
            identify(memory, memory.word(slot)).or_else(|| identify(memory, g_register))?;
        let [first, second, third] = memory.words(m + M_CURG);
        let owns = |g: u64| g != 0 && memory.word(g + G_M) == m;
        let goroutine = if owns(third) {
            third
        } else if owns(second) {
            second
        } else if owns(first) {
            first
        } else {
            0
        };
        ring.runtime_scratch().go_labels.goroutine = goroutine;
        if goroutine != 0 {
            context.goroutine_stack = memory.words(goroutine);
            [context.goroutine_sp, context.goroutine_pc] = memory.words(goroutine + G_SCHED);
        }
        context.system_sp = memory.word(g0 + G_SCHED);

        let [low, high] = context.goroutine_stack;
        let [system_low, mut system_high] = memory.words(g0);
        // Go only estimates the top of a stack that C made. C's own frames may lie above it.
        if stack.top.wrapping_sub(system_high) <= UNKNOWN_DEPTH {
            system_high = stack.top;
        }
        let on_goroutine = low <= sp && sp < high;
        let on_system = system_low <= sp && sp < system_high;
        let top = match (on_goroutine, on_system) {
            (true, _) => high,
            (_, true) => system_high,
            // A signal's stack. At the start and the end of the handler, `g` is not yet or no longer its.
            _ => sp.wrapping_add(memory.words::<2>(g)[1].wrapping_sub(sp).min(UNKNOWN_DEPTH)),
        };
        let flags = windows.set::<0>(sp.wrapping_sub(RED_ZONE), top);
        if !on_goroutine {
            let left_at =
                if g == g0 { context.goroutine_sp } else { high.saturating_sub(UNKNOWN_DEPTH) };
            windows.set::<1>(left_at.max(low), high);
        }
        if !on_system {
            let left_at = if on_goroutine {
                context.system_sp
            } else {
                system_high.saturating_sub(UNKNOWN_DEPTH)
            };
            windows.set::<2>(left_at.max(system_low), system_high);
        }
        Some(flags)
    }

    #[inline(always)]
    fn max_len() -> u64 {
        size_of::<([ChunkHead; 2], GoContext, [[Text; 2]; MAX_LABELS as usize])>() as u64
    }

    #[inline(always)]
    fn write(ring: Ring, memory: impl Memory, runtime: &Runtime, _pid: u32) -> Option<()> {
        let context = &ring.runtime_scratch().go;
        if context.system_sp == 0 {
            return None;
        }
        ring.open_chunk(chunk::GO, 0)?;
        *ring.at(ring.scratch().cursor)? = *context;
        ring.grow_chunk(size_of::<GoContext>() as u64)?;
        if runtime.go.labels != 0 && ring.runtime_scratch().go_labels.goroutine != 0 {
            AddLabel::repeat(AddLabel::TURNS, ring, memory, runtime);
        }
        Some(())
    }
}

/// `g`, its thread's `m` and that thread's `g0`, if `g` really is one.
#[inline(always)]
fn identify(memory: impl Memory, g: u64) -> Option<(u64, u64, u64)> {
    let m = (g != 0).then(|| memory.word(g + G_M)).filter(|&m| m != 0)?;
    let g0 = memory.word(m);
    (memory.word(g0 + G_M) == m).then_some((g, m, g0))
}
