//! The program on each CPU's clock.

use aya_ebpf::helpers::{bpf_get_stack, bpf_ktime_get_ns};
use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;
use aya_log_ebpf::warn;
use stackpulse_common::record::kind;

use crate::memory::Current;
use crate::ring::Ring;
use crate::sample::{self, KernelStack};
use crate::task::Task;
use crate::{arch, target};

/// Returns 0, so that the kernel makes no sample of its own.
#[perf_event]
fn on_tick(context: PerfEventContext) -> u32 {
    let task = Task::current();
    let pid = task.pid();
    if target::includes(task, pid) && record(&context, pid).is_none() {
        warn!(&context, "no room for a sample of process {}", pid);
    }
    0
}

#[inline(always)]
fn record(context: &PerfEventContext, pid: u32) -> Option<()> {
    // SAFETY: the helper has no preconditions.
    let (time_ns, ring) = (unsafe { bpf_ktime_get_ns() }, Ring::of_cpu()?);
    sample::write(ring, Current, pid, true, |stack: &mut KernelStack| {
        if !arch::hit_in_kernel(context) {
            return 0;
        }
        let (to, len) = (stack.as_mut_ptr().cast(), size_of::<KernelStack>() as u32);
        // SAFETY: the length is the buffer's.
        unsafe { bpf_get_stack(context.ctx.cast(), to, len, 0) }
    })?;
    ring.charge(time_ns);
    ring.commit(kind::SAMPLE, time_ns)
}
