//! Tells of a target that the kernel kills for lack of memory.
//!
//! `__oom_kill_process` in `mm/oom_kill.c` sends the signal and then marks its victim, with preemption
//! off. Before Linux 6.9 only the first of the two events has the task, and so its id in our namespace.

use aya_ebpf::macros::{btf_tracepoint, map};
use aya_ebpf::maps::PerCpuArray;
use aya_ebpf::programs::BtfTracePointContext;
use stackpulse_common::record::kind;

use crate::ring::{Ring, now_ns};
use crate::target;
use crate::task::{Kernel, Task};

const SIGKILL: u32 = 9;
/// A task that is marked later than this after the signal was only dying already.
const MAX_DELAY_NS: u64 = 50_000_000;

/// The last process that was sent `SIGKILL`, or 0 if that was no target, and when.
#[map]
static LAST_KILL: PerCpuArray<[u64; 2]> = PerCpuArray::with_max_entries(1, 0);

#[btf_tracepoint(function = "signal_generate")]
fn on_signal(context: BtfTracePointContext) {
    if context.arg::<u32>(0) == SIGKILL
        && let Some(last) = LAST_KILL.get_ptr_mut(0)
    {
        let task = Task(Kernel(context.arg(2)));
        let pid = if target::includes(task, task.pid()) { task.pid() } else { 0 };
        // SAFETY: it is a map's value, and this CPU's.
        unsafe { *last = [pid.into(), now_ns()] };
    }
}

#[btf_tracepoint(function = "mark_victim")]
fn on_victim(_context: BtfTracePointContext) {
    let Some(last) = LAST_KILL.get_ptr_mut(0) else { return };
    // SAFETY: it is a map's value, and this CPU's.
    let [pid, time_ns] = unsafe { last.replace([0; 2]) };
    if pid != 0 && now_ns() - time_ns < MAX_DELAY_NS {
        Ring::with(|ring| {
            ring.begin(size_of::<u64>() as u64)?;
            *ring.push()? = pid;
            ring.commit(kind::KILLED, time_ns)
        });
    }
}
