//! Samples the current task whenever a perf event fires, as the timer's do.
//!
//! The context is used only as the `struct pt_regs` that it starts with (`bpf_perf_event_data` in
//! `linux/bpf_perf_event.h`), so both programs can also be loaded for a kprobe or a uprobe.

use aya_ebpf::helpers::bpf_get_stack;
use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;
use aya_log_ebpf::warn;
use stackpulse_common::config::scope;
use stackpulse_common::record::kind;

use super::sampler;
use crate::maps::config;
use crate::memory::Current;
use crate::ring::{Ring, now_ns};
use crate::sample::{self, KernelStack};
use crate::task::{Kernel, Task};
use crate::{arch, target};

/// Both return 0, so that the kernel makes no sample of its own.
#[perf_event]
fn on_event(context: PerfEventContext) -> u32 {
    sampler::tail_call(&context);
    0
}

#[perf_event]
fn sample_event(context: PerfEventContext) -> u32 {
    let task = Task::current();
    let pid = task.pid();
    let sp = || arch::interrupted_sp(Kernel(context.ctx.cast()));
    let is_wanted = target::includes(task, pid)
        || config!(scope) == scope::ALL
            && config!(pid_level) == 0
            && task.is_idle_in_interrupt(sp());
    if is_wanted && Ring::with(|ring| record(ring, &context, pid)).is_none() {
        warn!(&context, "no room for a sample of process {}", pid);
    }
    0
}

#[inline(always)]
fn record(ring: Ring, context: &PerfEventContext, pid: u32) -> Option<()> {
    let time_ns = now_ns();
    sample::write(ring, Current, pid, true, |stack: &mut KernelStack| {
        if !arch::is_in_kernel(Kernel(context.ctx.cast())) {
            return 0;
        }
        let (to, len) = (stack.as_mut_ptr().cast(), size_of::<KernelStack>() as u32);
        // SAFETY: the length is the buffer's.
        unsafe { bpf_get_stack(context.ctx.cast(), to, len, 0) }
    })?;
    ring.charge(time_ns);
    ring.commit(kind::SAMPLE, time_ns)
}
