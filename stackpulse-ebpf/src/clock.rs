//! Each target thread's clock, and the record that reports it.

use aya_ebpf::bindings::BPF_NOEXIST;
use aya_ebpf::helpers::generated::bpf_get_task_stack;
use stackpulse_common::wait::{Clock, Report, state};

use crate::maps::{CLOCKS, config};
use crate::ring::Ring;
use crate::sample::KernelStack;
use crate::task::Task;

#[inline(always)]
pub fn find<'a>(task: Task) -> Option<&'a mut Clock> {
    // SAFETY: the hooks hold the lock of the task's run queue. A visit writes a field of its own,
    // and checks what it has read.
    CLOCKS.get_ptr_mut(task.0.0 as u64).map(|clock| unsafe { &mut *clock })
}

/// If there are too many threads, `ring` counts a loss.
#[inline(always)]
pub fn open<'a>(ring: Ring, task: Task, state: u32, now_ns: u64) -> Option<&'a mut Clock> {
    let clock =
        Clock { opened_ns: now_ns, since_ns: now_ns, tid: task.tid(), state, ..Clock::default() };
    let _ = CLOCKS.insert(task.0.0 as u64, clock, BPF_NOEXIST.into());
    let opened = find(task);
    if opened.is_none() {
        ring.count_loss();
    }
    opened
}

#[inline(always)]
pub fn close(task: Task) {
    let _ = CLOCKS.remove(task.0.0 as u64);
}

/// The state of a task that is off the CPU, from the kernel's own.
#[inline(always)]
pub fn state_of(task_state: u32) -> u32 {
    const UNINTERRUPTIBLE: u32 = 2;
    /// Idle kernel threads sleep uninterruptibly, with this.
    const NO_LOAD: u32 = 0x400;
    match task_state {
        0 => state::RUNNABLE,
        _ if task_state & (UNINTERRUPTIBLE | NO_LOAD) == UNINTERRUPTIBLE => state::DISK_WAIT,
        _ => state::SLEEPING,
    }
}

/// Fills a record, which the caller commits. With `has_stack`, the task must be off the CPU.
#[inline(always)]
pub fn report(ring: Ring, task: Task, clock: &Clock, occasion: u32, has_stack: bool) -> Option<()> {
    ring.begin(size_of::<(Report, KernelStack)>() as u64)?;
    *ring.push()? =
        Report { clock: *clock, occasion, cpu: task.cpu(), has_stack: has_stack.into() };
    if has_stack && config!(kernel_stacks) != 0 {
        let stack = ring.at::<KernelStack>(ring.scratch().cursor)?;
        let (to, room) = (stack.as_mut_ptr().cast(), size_of::<KernelStack>() as u32);
        // SAFETY: the length is the buffer's.
        let len = unsafe { bpf_get_task_stack(task.0.0.cast_mut().cast(), to, room, 0) };
        ring.scratch().cursor += len.max(0) as u64;
    }
    Some(())
}
