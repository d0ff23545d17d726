//! Samples some of the events of a tracepoint, a probe or a perf event, with weights that keep the
//! totals true. [`stackpulse_common::choice`] has the method.
//!
//! The two programs can be loaded for any of those. A trigger that needs more of its context
//! builds its own from [`filter`] and [`sample`].

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::generated::{bpf_jiffies64, bpf_probe_read_kernel};
use aya_ebpf::helpers::{bpf_get_prandom_u32, bpf_get_stack};
use aya_ebpf::macros::{map, perf_event};
use aya_ebpf::maps::PerCpuArray;
use aya_ebpf::programs::PerfEventContext;
use stackpulse_common::choice::{Chooser, Conditions, MAX_TRIGGERS, Taken, context};
use stackpulse_common::record::kind;

use super::sampler;
use crate::maps::config;
use crate::memory::Current;
use crate::ring::{Ring, now_ns};
use crate::sample::KernelStack;
use crate::task::{Kernel, Task};
use crate::{arch, target};

/// By trigger.
#[map]
static CHOOSERS: PerCpuArray<Chooser> = PerCpuArray::with_max_entries(MAX_TRIGGERS, 0);

#[perf_event]
fn on_counted(context: PerfEventContext) -> u32 {
    filter(&context, || value(&context));
    verdict()
}

#[perf_event]
fn sample_counted(context: PerfEventContext) -> u32 {
    sample(&context, value(&context), |_| Some(()));
    verdict()
}

/// With 0 the kernel makes no sample of its own. But a tracepoint would then be hidden from every
/// other listener: see `perf_trace_run_bpf_submit` in `kernel/events/core.c`.
#[inline(always)]
fn verdict() -> u32 {
    (config!(counting.context) == context::TRACEPOINT).into()
}

#[inline(always)]
fn value(context: &impl EbpfContext) -> u64 {
    if config!(counting.context) == context::COUNTER {
        return arch::sample_period(Kernel(context.as_ptr().cast()));
    }
    let (offset, size) = (config!(counting.field.offset), config!(counting.field.size));
    if size == 0 {
        return 1;
    }
    // A plain load from the context needs its offset in the instruction.
    let (mut word, from) = (0_u64, context.as_ptr().wrapping_byte_add(offset as usize));
    // SAFETY: the size is at most the word's, which the verifier checks.
    unsafe { bpf_probe_read_kernel((&raw mut word).cast(), size, from) };
    let is_negative = config!(counting.field.is_signed) != 0 && word >> (8 * size - 1) != 0;
    if is_negative { 0 } else { word }
}

#[inline(always)]
fn chooser<'a>() -> Option<&'a mut Chooser> {
    // SAFETY: the value is this CPU's. A probe that preempts another can lose an update of it, which
    // moves one point, and has no effect while all events are taken.
    CHOOSERS.get_ptr_mut(config!(trigger)).map(|chooser| unsafe { &mut *chooser })
}

/// In flood control it changes every 64 to 640 ms. The verifier turns the helper into one load.
#[inline(always)]
fn epoch() -> u64 {
    // SAFETY: the helper has no preconditions.
    if config!(counting.one_in) == 0 { (unsafe { bpf_jiffies64() }) >> 6 } else { 0 }
}

/// Goes on in the trigger's sampler if the current task is a target, and the event is chosen.
#[inline(always)]
pub fn filter(context: &impl EbpfContext, value: impl FnOnce() -> u64) {
    let task = Task::current();
    if !target::includes(task, task.pid()) {
        return;
    }
    let value = value();
    let is_skipped = value == 0
        || config!(counting.context) != context::COUNTER
            && chooser().is_none_or(|chooser| chooser.skips(value, epoch()));
    if !is_skipped {
        sampler::tail_call(context);
    }
}

/// Writes the record of an event that [`filter`] has chosen: the sample, what `extend` pushes, and a
/// [`Taken`]. The last two may have [`MAX_TRAILER`](crate::sample::MAX_TRAILER) bytes.
#[inline(always)]
pub fn sample(
    context: &impl EbpfContext,
    value: u64,
    extend: impl FnOnce(Ring) -> Option<()>,
) -> Option<()> {
    Ring::with(|ring| {
        let time_ns = now_ns();
        ring.scratch().taken = Taken { weight: weigh(ring, value, time_ns)?, value };
        let pid = Task::current().pid();
        // Callers alternate, so a sparse stack would often be cut short, and a sample may weigh much.
        crate::sample::write(ring, Current, pid, false, |stack| kernel_stack(context, stack))?;
        extend(ring)?;
        *ring.push()? = ring.scratch().taken;
        ring.note_len();
        ring.charge_wait(time_ns);
        ring.commit(kind::SAMPLE, time_ns)
    })
}

#[inline(always)]
pub fn weigh(ring: Ring, value: u64, now_ns: u64) -> Option<u64> {
    if config!(counting.context) == context::COUNTER {
        return Some(value);
    }
    let one_in = config!(counting.one_in).into();
    let (stride, fill, record_bytes) = (ring.stride(), ring.fill(), ring.scratch().mean_len);
    let conditions = Conditions { one_in, stride, fill, record_bytes, now_ns };
    // SAFETY: the helper has no preconditions.
    let half = || u64::from(unsafe { bpf_get_prandom_u32() });
    Some(chooser()?.take(value, epoch(), conditions, || half() << 32 | half()))
}

#[inline(always)]
pub fn kernel_stack(context: &impl EbpfContext, stack: &mut KernelStack) -> i64 {
    if config!(counting.context) != context::TRACEPOINT
        && !arch::is_in_kernel(Kernel(context.as_ptr().cast()))
    {
        return 0;
    }
    let (to, len) = (stack.as_mut_ptr().cast(), size_of::<KernelStack>() as u32);
    // SAFETY: the length is the buffer's.
    unsafe { bpf_get_stack(context.as_ptr(), to, len, 0) }
}
