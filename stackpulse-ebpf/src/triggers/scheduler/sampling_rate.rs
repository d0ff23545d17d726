//! Which waits have their stacks copied as they begin.
//!
//! While a CPU is within its budget, all. Beyond it, the chance follows the length that waits have
//! had at that place. The reader divides a wait by its chance, so any choice here is unbiased, and
//! a good one only lowers the noise.

use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::helpers::bpf_get_prandom_u32;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, PerCpuArray};
use stackpulse_common::ring::Wakeup;
use stackpulse_common::wait::{ScanRequest, state};

use crate::arch;
use crate::maps::config;
use crate::ring::wake_reader;
use crate::task::Task;

const SITES: u32 = 1 << 12;
/// No wait has a lower chance than one in this many.
const MAX_ONE_IN: u64 = 1 << 14;
/// What is expected of a place where nothing has waited yet.
const UNKNOWN_NS: u64 = 1_000_000;

/// How long waits have been, by [`site`].
#[map]
static WAIT_LENGTHS: Array<u64> = Array::with_max_entries(SITES, 0);

/// Until when a CPU has spent its budget for the stacks of waits.
#[map]
static WAIT_BUDGET: PerCpuArray<u64> = PerCpuArray::with_max_entries(1, 0);

#[map]
pub static SCAN_REQUEST: Array<ScanRequest> = Array::with_max_entries(1, BPF_F_MMAPABLE);

/// A hash of where a wait begins. The user stack pointer and
/// the kind of wait tell most places apart, at no cost.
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
    if let Some(expected) = WAIT_LENGTHS.get_ptr_mut(site) {
        // SAFETY: it is a map's value. An update that another CPU overwrites does no harm.
        unsafe { *expected = (*expected - *expected / 32).max(wait_ns) };
    }
}

/// Decides whether to copy the stack of this wait. If so, the chance was one in the result.
#[inline(always)]
pub fn choose(site: u32, now_ns: u64) -> Option<u32> {
    let gap_ns: u64 = config!(wait_gap_ns).into();
    // SAFETY: the value is this CPU's, and interrupts are off.
    let busy_until = unsafe { &mut *WAIT_BUDGET.get_ptr_mut(0)? };
    // A wait of this length is always chosen. It doubles with every four copies beyond the budget.
    let sure_ns = 1_u64 << busy_until.saturating_sub(now_ns).checked_div(4 * gap_ns)?.min(40);
    let expected = *WAIT_LENGTHS.get(site)?;
    let one_in =
        (sure_ns / if expected == 0 { UNKNOWN_NS } else { expected }).clamp(1, MAX_ONE_IN) as u32;
    if one_in > 1 {
        request_scan();
        // SAFETY: the helper has no preconditions.
        if unsafe { bpf_get_prandom_u32() } % one_in != 0 {
            return None;
        }
    }
    *busy_until = now_ns.max(*busy_until) + gap_ns;
    Some(one_in)
}

/// Asks the reader for a thread scan, in case a wait that was not sure to be chosen becomes long.
#[inline(always)]
pub fn request_scan() {
    // SAFETY: it is a map's value. Two CPUs that both find 0 only wake the reader twice.
    if let Some(request) = SCAN_REQUEST.get_ptr_mut(0).map(|request| unsafe { &mut *request })
        && request.is_wanted == 0
    {
        request.is_wanted = 1;
        wake_reader(Wakeup::default());
    }
}
