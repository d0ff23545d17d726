//! Go threads, which move between a goroutine's stack and their own system stack.

use stackpulse_common::runtime::{GoContext, Runtime};

use crate::arch::RED_ZONE;
use crate::memory::Memory;
use crate::window::{Home, Plan};

/// Offsets in the runtime's `g` and `m`, the same since Go 1.18. `g.stack` and `m.g0` are at 0.
const G_M: u64 = 48;
const G_SCHED: u64 = 56;
/// `m.curg` moves between versions. Of these words, it is the one that points back to `m`.
const M_CURG: u64 = 176;
/// How much of a stack is copied when the thread left it at an unknown place, as for a signal.
const UNKNOWN_DEPTH: u64 = 64 << 10;

/// Plans the windows and fills `context`. Returns flags, or `None` on a thread that Go does not own.
#[inline(always)]
pub fn plan(
    plan: Plan,
    memory: impl Memory,
    runtime: &Runtime,
    [sp, g_register]: [u64; 2],
    home: Home,
    context: &mut GoContext,
) -> Option<u32> {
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
    if goroutine != 0 {
        context.goroutine_stack = memory.words(goroutine);
        [context.goroutine_sp, context.goroutine_pc] = memory.words(goroutine + G_SCHED);
    }
    context.system_sp = memory.word(g0 + G_SCHED);

    let [low, high] = context.goroutine_stack;
    let [system_low, mut system_high] = memory.words(g0);
    // Go only estimates the top of a stack that C made. C's own frames may lie above it.
    if home.top.wrapping_sub(system_high) <= UNKNOWN_DEPTH {
        system_high = home.top;
    }
    let on_goroutine = low <= sp && sp < high;
    let on_system = system_low <= sp && sp < system_high;
    let top = match (on_goroutine, on_system) {
        (true, _) => high,
        (_, true) => system_high,
        // A signal's stack. At the start and the end of the handler, `g` is not yet or no longer its.
        _ => sp.wrapping_add(memory.words::<2>(g)[1].wrapping_sub(sp).min(UNKNOWN_DEPTH)),
    };
    let flags = plan.set::<0>(sp.wrapping_sub(RED_ZONE), top);
    if !on_goroutine {
        let left_at =
            if g == g0 { context.goroutine_sp } else { high.saturating_sub(UNKNOWN_DEPTH) };
        plan.set::<1>(left_at.max(low), high);
    }
    if !on_system {
        let left_at = if on_goroutine {
            context.system_sp
        } else {
            system_high.saturating_sub(UNKNOWN_DEPTH)
        };
        plan.set::<2>(left_at.max(system_low), system_high);
    }
    Some(flags)
}

/// `g`, its thread's `m` and that thread's `g0`, if `g` really is one.
#[inline(always)]
fn identify(memory: impl Memory, g: u64) -> Option<(u64, u64, u64)> {
    let m = (g != 0).then(|| memory.word(g + G_M)).filter(|&m| m != 0)?;
    let g0 = memory.word(m);
    (memory.word(g0 + G_M) == m).then_some((g, m, g0))
}
