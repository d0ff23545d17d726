//! The waits that are recorded because of their length, which is known only as they end.
//!
//! The switch to a thread runs with the memory of the one before. So its stack is copied at the next
//! tracepoint in the thread itself, before it is back in its own code.

use aya_ebpf::macros::{btf_tracepoint, map};
use aya_ebpf::maps::PerCpuArray;
use aya_ebpf::programs::BtfTracePointContext;
use stackpulse_common::runtime::Kinds;
use stackpulse_common::wait::{Clock, flag, late_copy, state};

use super::{futexes, sampling_rate};
use crate::arch;
use crate::maps::{RUNTIMES, config};
use crate::task::Task;
use crate::triggers::sampler;

/// A wait for Python's global lock comes in turns of 5 ms, which the reader adds up. The last
/// one can be as short as any, and only its waker tells who held the lock.
const LEAST_TURN_NS: u64 = 1_000_000;

/// Not 0 if the stack of the thread on this CPU is still to be copied.
#[map]
static LATE_COPY: PerCpuArray<u64> = PerCpuArray::with_max_entries(1, 0);

/// The loader attaches it as [`late_copy`] says. Preemption is off in both places.
#[btf_tracepoint(function = "sched_exit_tp")]
fn on_resume(context: BtfTracePointContext) {
    if set_late_copy(false) {
        sampler::tail_call(&context);
    }
}

/// Returns what it was before.
#[inline(always)]
pub fn set_late_copy(is_due: bool) -> bool {
    // SAFETY: the value is this CPU's, and no interrupt uses it.
    LATE_COPY.get_ptr_mut(0).is_some_and(|value| unsafe { value.replace(is_due.into()) } != 0)
}

/// Whether the task's stack will still be that of its wait when [`on_resume`] runs.
#[inline(always)]
pub fn can_copy_late(task: Task, clock: &Clock) -> bool {
    match config!(waits.late_copy) {
        late_copy::NEVER => false,
        // A task can be preempted on its way out of a call, past that tracepoint.
        late_copy::AT_SYSCALL_EXIT => {
            clock.state != state::RUNNABLE && arch::syscall_number(task.user_registers()) >= 0
        }
        _ => true,
    }
}

/// Whether no other waits are recorded.
#[inline(always)]
pub fn are_alone() -> bool {
    config!(waits.min_wait_us) != 0
}

/// No shorter wait is long.
#[inline(always)]
pub fn least_ns() -> u64 {
    match config!(waits.min_wait_us) {
        0 => sampling_rate::OUTLIER_NS,
        microseconds => u64::from(microseconds) * 1000,
    }
}

/// The flags that a long wait leaves for the thread's next one.
#[inline(always)]
pub fn flags_after(clock: &Clock, now_ns: u64) -> u16 {
    let is_turn = are_alone() && now_ns.saturating_sub(clock.since_ns) >= LEAST_TURN_NS;
    if is_turn { flag::AFTER_TURN } else { 0 }
}

#[inline(always)]
pub fn is_long(task: Task, clock: &Clock, now_ns: u64) -> bool {
    let wait_ns = now_ns.saturating_sub(clock.since_ns);
    if !are_alone() {
        return sampling_rate::is_outlier(clock.site, wait_ns);
    }
    // SAFETY: if the value is replaced while we read it, it is still a `Runtime`.
    let runtimes = || unsafe { RUNTIMES.get(clock.pid) };
    wait_ns >= least_ns()
        || (wait_ns >= LEAST_TURN_NS || clock.flags & flag::AFTER_TURN != 0)
            && futexes::is_in_call(task)
            && runtimes().is_some_and(|process| process.kinds.contains(Kinds::PYTHON))
}
