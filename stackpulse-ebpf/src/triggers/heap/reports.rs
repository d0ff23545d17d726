//! The probes on places where a process reports the allocations that it has sampled itself.

use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::macros::{map, uprobe};
use aya_ebpf::maps::Array;
use aya_ebpf::programs::ProbeContext;
use stackpulse_common::heap::{Allocation, Block, MAX_OPERANDS, Operands, source};

use super::sampler::report_free;
use super::thread::Thread;
use crate::probe::Registers;
use crate::target;
use crate::task::Task;
use crate::triggers::sampler;

/// By a probe's cookie.
#[map]
static OPERANDS: Array<Operands> = Array::with_max_entries(MAX_OPERANDS, BPF_F_MMAPABLE);

/// `otel_memory:alloc` in the library that we preload.
#[uprobe]
fn on_preload_alloc(context: ProbeContext) -> u32 {
    let it = Registers::of(&context);
    let [address, size, weight] = [it.argument::<0>(), it.argument::<1>(), it.argument::<2>()];
    // A program with a `malloc` of its own has probes on that, and `operator new` leads there.
    if let Some(thread) = Thread::current()
        && thread.last_block != address
        && !thread.is_within_call(it.sp())
    {
        sample(&context, thread, [address, size, weight], source::PRELOAD);
    }
    0
}

#[uprobe]
fn on_preload_free(context: ProbeContext) -> u32 {
    free(|| Some(Registers::of(&context).argument::<0>()));
    0
}

/// The same probe anywhere else.
#[uprobe]
fn on_program_alloc(context: ProbeContext) -> u32 {
    if let Some(thread) = Thread::current()
        && let Some([address, size, weight]) = operands(&context)
    {
        let it = Registers::of(&context);
        let values = [it.read(*address), it.read(*size), it.read(*weight)];
        sample(&context, thread, values, source::PROGRAM);
    }
    0
}

#[uprobe]
fn on_program_free(context: ProbeContext) -> u32 {
    free(|| Some(Registers::of(&context).read(operands(&context)?[0])));
    0
}

/// `AllocTracer::send_allocation_in_new_tlab(klass, object, tlab_size, size, thread)`. The object
/// that did not fit into a thread's buffer stands for all of the next one.
#[uprobe]
fn on_new_tlab(context: ProbeContext) -> u32 {
    let it = Registers::of(&context);
    let values = [it.argument::<0>(), it.argument::<3>(), it.argument::<2>()];
    if let Some(thread) = Thread::current() {
        sample(&context, thread, values, source::JAVA);
    }
    0
}

/// `AllocTracer::send_allocation_outside_tlab(klass, object, size, thread)`.
#[uprobe]
fn on_outside_tlab(context: ProbeContext) -> u32 {
    let it = Registers::of(&context);
    let (class, size) = (it.argument::<0>(), it.argument::<2>());
    if let Some(thread) = Thread::current() {
        sample(&context, thread, [class, size, size], source::JAVA);
    }
    0
}

#[inline(always)]
fn sample(context: &ProbeContext, thread: &mut Thread, values: [u64; 3], source: u32) {
    let [address, size, weight] = values;
    thread.chosen = Allocation { address, size, weight, call: 0, source, is_untracked: 0 };
    sampler::tail_call(context);
}

#[inline(always)]
fn free(address: impl FnOnce() -> Option<u64>) {
    let task = Task::current();
    let pid = task.pid();
    if target::includes(task, pid)
        && let Some(address) = address()
    {
        report_free(Block { pid: pid.into(), address });
    }
}

/// Cookies came with Linux 5.15, so the legacy objects have only the first.
#[inline(always)]
fn operands<'a>(context: &ProbeContext) -> Option<&'a Operands> {
    let cookie = if cfg!(feature = "legacy") {
        0
    } else {
        // SAFETY: it is this program's context.
        unsafe { aya_ebpf::helpers::bpf_get_attach_cookie(context.regs.cast()) }
    };
    OPERANDS.get(cookie as u32)
}
