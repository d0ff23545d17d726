//! The futexes that targets sleep on, and which of their releases to copy.
//!
//! The time between two releases is that of the second one's thread, which held the lock. A release is
//! copied with a chance in proportion to that time, and the reader divides by the chance.

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use stackpulse_common::wait::{Clock, flag, stack, state};
use stackpulse_common::wake::Futex;

use crate::arch;
use crate::instruction::add;
use crate::task::Task;

const SLOTS: u32 = 1 << 12;
/// While a chosen wait lasts, a hold of this part of its length so far is sure to be copied. So a wait
/// among `n` releases costs about `RESOLUTION * ln(n)` copies.
pub const RESOLUTION: u64 = 4;
const FUTEX_PRIVATE_FLAG: u64 = 128;

/// Futexes that share a slot make each other's holds look shorter, and have more of them copied.
#[repr(C)]
struct Slot {
    sleepers: u64,
    /// Those of them whose waits were chosen, and when the last of these began.
    watchers: u64,
    watched_ns: u64,
    released_ns: u64,
}

#[map]
static FUTEXES: Array<Slot> = Array::with_max_entries(SLOTS, 0);

#[inline(always)]
fn slot<'a>(futex: Futex) -> Option<&'a mut Slot> {
    let hash = (futex.pair().address ^ futex.pid << 42).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    // SAFETY: it is a map's value. The counts are changed in one step, and a time that another CPU
    // overwrites is as good as ours.
    FUTEXES.get_ptr_mut((hash >> (64 - SLOTS.ilog2())) as u32).map(|slot| unsafe { &mut *slot })
}

#[inline(always)]
pub fn is_in_call(task: Task) -> bool {
    let number = arch::syscall_number(task.user_registers());
    number == arch::FUTEX_CALLS[0] || number == arch::FUTEX_CALLS[1]
}

/// The one that a waiting task sleeps on, if any. Its registers say so until it runs again.
#[inline(always)]
pub fn of(task: Task, clock: &Clock) -> Futex {
    let registers = task.user_registers();
    let number = arch::syscall_number(registers);
    let (address, operation) =
        (arch::syscall_argument::<0>(registers), arch::syscall_argument::<1>(registers));
    let is_first = number == arch::FUTEX_CALLS[0];
    if clock.state != state::SLEEPING || !is_first && number != arch::FUTEX_CALLS[1] {
        return Futex::default();
    }
    let is_shared = is_first && operation & FUTEX_PRIVATE_FLAG == 0;
    Futex { address, pid: if is_shared { 0 } else { clock.pid.into() } }
}

/// A wait has begun, and it is settled whether it is chosen.
#[inline(always)]
pub fn begin_wait(task: Task, clock: &mut Clock) {
    let futex = of(task, clock);
    if futex.address != 0
        && let Some(slot) = slot(futex)
    {
        clock.flags |= flag::ON_FUTEX;
        if clock.stack != stack::PASSED_OVER {
            clock.flags |= flag::WATCHES_FUTEX;
            slot.watched_ns = clock.since_ns;
        }
        count(slot, clock, 1);
    }
}

#[inline(always)]
pub fn end_wait(task: Task, clock: &Clock) {
    if clock.flags & flag::ON_FUTEX != 0
        && let Some(slot) = slot(of(task, clock))
    {
        count(slot, clock, -1);
    }
}

#[inline(always)]
fn count(slot: &mut Slot, clock: &Clock, step: i64) {
    // SAFETY: the slot is a map's value.
    unsafe {
        add(&raw mut slot.sleepers, step as u64);
        if clock.flags & flag::WATCHES_FUTEX != 0 {
            add(&raw mut slot.watchers, step as u64);
        }
    }
}

/// A release that wakes the sleeper with this `clock`.
#[derive(Clone, Copy, Default)]
pub struct Release {
    pub held_ns: u64,
    /// Whether any other thread sleeps on.
    pub leaves_sleepers: bool,
    /// How long a hold must be to be sure to be copied for the sake of chosen waits.
    pub watched_gap_ns: u64,
}

#[inline(always)]
pub fn release(futex: Futex, clock: &Clock, now_ns: u64) -> Release {
    let Some(slot) = slot(futex) else { return Release::default() };
    let age_ns = now_ns.saturating_sub(slot.watched_ns);
    Release {
        held_ns: now_ns.saturating_sub(core::mem::replace(&mut slot.released_ns, now_ns)),
        leaves_sleepers: slot.sleepers > u64::from(clock.flags & flag::ON_FUTEX != 0),
        watched_gap_ns: if slot.watchers == 0 { u64::MAX } else { age_ns / RESOLUTION },
    }
}
