//! Which waits have their stacks copied as they begin.
//!
//! While a CPU is within its budget, all. Beyond it, the chance follows the length that waits have
//! had at that place. The reader multiplies a wait by its odds, so any choice here is unbiased, and
//! a good one only lowers the noise.

use aya_ebpf::helpers::bpf_get_prandom_u32;
use stackpulse_common::ring::Bell;
use stackpulse_common::wait::state;

use crate::arch;
use crate::maps::{BACKLOG, EXPECTED, SITES, VISIT, config};
use crate::ring::ring_bell;
use crate::task::Task;

const MAX_ODDS: u64 = 1 << 14;
/// What is expected of a place where nothing has waited yet.
const UNKNOWN_NS: u64 = 1_000_000;

/// The user stack pointer and the kind of wait tell most places apart, at no cost.
#[inline(always)]
pub fn site(task: Task, state: u32) -> u32 {
    let place =
        if state == state::RUNNABLE { 0 } else { arch::register(task.user_registers(), arch::SP) };
    let key = place ^ u64::from(task.tid()) << 32 ^ u64::from(state);
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SITES.ilog2())) as u32
}

/// Keeps the longest recent wait: the rare long ones are those that the noise comes from.
#[inline(always)]
pub fn learn(site: u32, wait_ns: u64) {
    if let Some(expected) = EXPECTED.get_ptr_mut(site) {
        // SAFETY: it is a map's value. An update that another CPU overwrites does no harm.
        unsafe { *expected = (*expected - *expected / 32).max(wait_ns) };
    }
}

/// The odds of this wait, if it is chosen.
#[inline(always)]
pub fn draw(site: u32, now_ns: u64) -> Option<u32> {
    let gap_ns: u64 = config!(wait_gap_ns).into();
    // SAFETY: the value is this CPU's, and interrupts are off.
    let busy_until = unsafe { &mut *BACKLOG.get_ptr_mut(0)? };
    // A wait of this length is always chosen. It doubles with every four copies beyond the budget.
    let sure_ns = 1_u64 << busy_until.saturating_sub(now_ns).checked_div(4 * gap_ns)?.min(40);
    let expected = *EXPECTED.get(site)?;
    let odds =
        (sure_ns / if expected == 0 { UNKNOWN_NS } else { expected }).clamp(1, MAX_ODDS) as u32;
    if odds > 1 {
        want_visit();
        // SAFETY: the helper has no preconditions.
        if unsafe { bpf_get_prandom_u32() } % odds != 0 {
            return None;
        }
    }
    *busy_until = now_ns.max(*busy_until) + gap_ns;
    Some(odds)
}

/// Asks the reader to see whether a wait that was left to chance has become long.
#[inline(always)]
pub fn want_visit() {
    // SAFETY: it is a map's value. Two CPUs that both find 0 only ring twice.
    if let Some(visit) = VISIT.get_ptr_mut(0).map(|visit| unsafe { &mut *visit })
        && visit.is_wanted == 0
    {
        visit.is_wanted = 1;
        ring_bell(Bell { module_loaded_ns: 0 });
    }
}
