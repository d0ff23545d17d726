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
use stackpulse_common::wait::{Clock, ScanRequest, THREAD_GAP_NS, stack, state};

use crate::arch;
use crate::maps::config;
use crate::ring::{Ring, wake_reader};
use crate::task::Task;

const SITES: u32 = 1 << 12;
/// No wait has a lower chance than one in this many.
const MAX_ONE_IN: u64 = 1 << 14;
const MAX_DOUBLINGS: u64 = 40;
/// What is expected of a place where nothing has waited yet.
const UNKNOWN_NS: u64 = THREAD_GAP_NS;
/// A wait is an outlier from this length on, if it is also this many times as long as expected.
pub const OUTLIER_NS: u64 = 10_000_000;
const OUTLIER_FACTOR: u64 = 4;
/// From its reserve a CPU copies one stack in this time, on average over [`RESERVE_BURST_NS`].
const RESERVE_GAP_NS: u64 = 50_000;
const RESERVE_BURST_NS: u64 = 500_000_000;

/// Until when a CPU has spent what it may on the stacks of waits and their wakers.
#[repr(C)]
struct Budget {
    spent_until_ns: u64,
    /// The reserve is for so many threads that each would get less than a stack in [`THREAD_GAP_NS`].
    reserve_until_ns: u64,
}

/// How long waits have been, by [`site`].
#[map]
static WAIT_LENGTHS: Array<u64> = Array::with_max_entries(SITES, 0);

#[map]
static WAIT_BUDGET: PerCpuArray<Budget> = PerCpuArray::with_max_entries(1, 0);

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
    // SAFETY: it is a map's value. An update that another CPU overwrites does no harm.
    if let Some(expected) = WAIT_LENGTHS.get_ptr_mut(site).map(|it| unsafe { &mut *it }) {
        *expected = (*expected - *expected / 32).max(wait_ns);
    }
}

/// Whether the chance of a wait was far too low for its length.
#[inline(always)]
pub fn is_outlier(site: u32, wait_ns: u64) -> bool {
    wait_ns >= OUTLIER_NS
        && WAIT_LENGTHS.get(site).is_some_and(|&expected| wait_ns / OUTLIER_FACTOR > expected)
}

/// What this CPU can afford now.
pub struct Allowance {
    /// A wait of this length is always chosen.
    pub sure_ns: u64,
    /// What a copy is charged to, and how much.
    account: &'static mut u64,
    price_ns: u64,
}

impl Allowance {
    #[inline(always)]
    pub fn at(now_ns: u64) -> Option<Self> {
        let stride = SCAN_REQUEST.get(0)?.stride;
        let (gap_ns, thread_gap_ns) =
            (u64::from(config!(waits.gap_ns)) * stride, THREAD_GAP_NS * stride);
        // SAFETY: the value is this CPU's, and interrupts are off.
        let budget = unsafe { &mut *WAIT_BUDGET.get_ptr_mut(0)? };
        // What was spent at a longer stride must not starve a shorter one.
        budget.spent_until_ns = budget.spent_until_ns.min(now_ns + 4 * MAX_DOUBLINGS * gap_ns);
        // It doubles with every four copies beyond the budget.
        let doublings = budget.spent_until_ns.saturating_sub(now_ns).checked_div(4 * gap_ns)?;
        let sure_ns = 1_u64 << doublings.min(MAX_DOUBLINGS);
        let uses_reserve = sure_ns > thread_gap_ns
            && budget.reserve_until_ns < now_ns + RESERVE_BURST_NS
            && Ring::is_half_empty();
        Some(if uses_reserve {
            let price_ns = RESERVE_GAP_NS * stride;
            Self { sure_ns: thread_gap_ns, account: &mut budget.reserve_until_ns, price_ns }
        } else {
            Self { sure_ns, account: &mut budget.spent_until_ns, price_ns: gap_ns }
        })
    }

    /// For one stack.
    #[inline(always)]
    pub fn spend(self, now_ns: u64) {
        *self.account = now_ns.max(*self.account) + self.price_ns;
    }
}

/// Decides whether to copy the stack of the wait that has just begun, and notes its chance.
#[inline(always)]
pub fn choose(clock: &mut Clock, now_ns: u64) -> Option<()> {
    let (allowance, expected) = (Allowance::at(now_ns)?, *WAIT_LENGTHS.get(clock.site)?);
    let expected = if expected == 0 { UNKNOWN_NS } else { expected };
    let one_in = (allowance.sure_ns / expected).clamp(1, MAX_ONE_IN) as u32;
    clock.one_in = one_in;
    if one_in > 1 {
        request_scan();
        // SAFETY: the helper has no preconditions.
        if unsafe { bpf_get_prandom_u32() } % one_in != 0 {
            return None;
        }
    }
    allowance.spend(now_ns);
    clock.stack = stack::CHOSEN;
    Some(())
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
